"""The certificates that a model's server is checked against. Its import is slow."""

import functools
import ssl

import httpx2


@functools.cache
def trust() -> ssl.SSLContext:
    """What each client would otherwise load for itself, in 30 ms."""
    return httpx2.create_ssl_context()
