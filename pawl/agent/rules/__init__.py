"""The owner's rules: finding rules and complaints in what the owner types, and adding rules to model requests."""
