"""Tells public, private and loopback addresses apart, without opening a connection or querying DNS."""

import ipaddress
import re
import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

Address = IPv4Address | IPv6Address

_NAT64 = ip_network("64:ff9b::/96")
_UNICAST = ip_network("2000::/3")
# Some or all releases of Python call these global. The last is Azure's service for its own machines.
_SPECIAL = tuple(
    map(
        ip_network,
        ("2001::/23", "2002::/16", "3fff::/20", "192.0.0.0/24", "192.88.99.0/24", "168.63.129.16/32"),
    )
)


def literal(host: str) -> Address | None:
    """The address that `host` spells in any way that the C library reads, such as `0x7f.1`."""
    try:
        return ip_address(host) if ":" in host else IPv4Address(socket.inet_aton(host))
    except (OSError, ValueError):
        return None


def is_public(address: Address, own: Collection[Address] = ()) -> bool:
    """Whether `address` is on the public internet and not in `own`, those of this machine and Pawl's services."""
    if isinstance(address, IPv6Address):
        if address.ipv4_mapped or address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]), own)
        # The other devices of a home or office network have global addresses under the same 64 bits.
        neighbour = any(each.version == 6 and each.packed[:8] == address.packed[:8] for each in own)
        if address.scope_id or address not in _UNICAST or neighbour:
            return False
    special = address.is_multicast or any(address in network for network in _SPECIAL)
    return address.is_global and not special and address not in own


LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|\[::1\]|([a-z0-9-]+\.)?localhost)(:\d{1,5})?")
"""Matches a `Host` header that no outside DNS can answer for. Any port matches, to allow port forwarding."""


def is_loopback(host: str | None) -> bool:
    """Whether a host is this machine, so that nobody else reads what is sent to it in the clear."""
    try:
        return ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return host == "localhost"


def keeps_secrets(url: str) -> bool:
    """Whether what is sent to `url` is read by nobody on the way: it is https, or http on this machine."""
    parts = urlsplit(url)
    private = parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname))
    return private and bool(parts.hostname) and parts.port != 0 and "@" not in parts.netloc
