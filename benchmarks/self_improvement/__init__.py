"""The whole loop on a real model, with a final test and two controls. README.md gives the method."""
