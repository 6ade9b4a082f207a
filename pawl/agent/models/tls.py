"""The certificates that a model's server is checked against. Its import is slow."""

import functools
import ssl

import httpx2


@functools.cache
def trust() -> ssl.SSLContext:
    """One shared TLS context. Each client would otherwise spend 30 ms loading its own."""
    return httpx2.create_ssl_context()
