"""The whole loop on a real model, with a final test and two controls. benchmarks/self_improvement/README.md gives the method."""
