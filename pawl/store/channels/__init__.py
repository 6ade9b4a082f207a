"""Chat channels: who may use each, and what has come in or is to go out."""
