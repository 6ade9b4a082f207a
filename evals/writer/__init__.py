"""The case writer. It is the substrate's, runs no harness, and shares nothing with the proposer."""
