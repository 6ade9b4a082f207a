"""A real training run through `pawl train`, and a check of the converted adapter against peft."""
