"""Chat channels: a transport for each service, and the code that connects them, receives and delivers."""
