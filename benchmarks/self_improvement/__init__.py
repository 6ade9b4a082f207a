"""The whole loop on a real model, with a final test and two controls. docs/results.md gives the method."""
