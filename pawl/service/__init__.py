"""The owner's operations. The command line, the client and the console all go through these."""
