"""Whether a host is this machine, so that nobody else reads what is sent to it in the clear."""

import ipaddress
import re

LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|\[::1\]|([a-z0-9-]+\.)?localhost)(:\d{1,5})?")
"""A `Host` header that no stranger's DNS can answer for. Any port will do, so that it can be forwarded."""


def is_loopback(host: str | None) -> bool:
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"
