"""Correct it once: a scripted owner teaches habits in chat, and later requests are checked for them."""
