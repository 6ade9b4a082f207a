"""Deciding whether a connection may be made, and to which addresses."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from ipaddress import ip_address

import psutil

from pawl.base import addresses
from pawl.base.addresses import Address
from pawl.base.errors import BadInput
from pawl.store.access.network import Network, entry_for, is_private

Resolve = Callable[[str], Awaitable[list[Address]]]


class Refused(BadInput):
    """Pawl will not make the connection."""


class Unreachable(BadInput):
    """The connection was allowed, but failed."""


async def resolve(host: str) -> list[Address]:
    """The host's addresses, or none if the name is unknown."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return list(dict.fromkeys(ip_address(each[4][0]) for each in found))


def own_addresses() -> list[Address]:
    return [
        ip_address(each.address.partition("%")[0])
        for interface in psutil.net_if_addrs().values()
        for each in interface
        if each.family in (socket.AF_INET, socket.AF_INET6)
    ]


@dataclass(frozen=True)
class Guard:
    network: Network
    resolve: Resolve
    services: Sequence[str] = ()
    """The hosts of Pawl's own services, which may be public."""

    async def admit(self, host: str, port: int) -> list[Address]:
        """Check a host and return its addresses. Callers connect to these, as a second look-up could give others."""
        # First, since even a look-up tells a name server whatever is in the name.
        if self.network.rule_for(host, port) is None:
            raise not_allowed(host, port)
        return await self.public(host)

    async def public(self, host: str) -> list[Address]:
        found, own = await self.locate(host), own_addresses()
        for service in self.services:
            own += await self._addresses(service)
        if not all(addresses.is_public(each, own) for each in found):
            raise _private(host)
        return found

    async def locate(self, host: str) -> list[Address]:
        if not (found := await self._addresses(host)):
            raise Unreachable(f"The host {host} was not found. Check its spelling, or try again later.")
        return found

    async def _addresses(self, host: str) -> list[Address]:
        return [address] if (address := addresses.literal(host)) else await self.resolve(host)


def not_allowed(host: str, port: int) -> Refused:
    if is_private(host):
        return _private(host)
    entry = entry_for(host, port)
    return Refused(f"{entry} is not allowed. Only your owner can change that: `pawl network allow {entry}`.")


def _private(host: str) -> Refused:
    return Refused(f"{host} is a private address or one of Pawl's own, and those are never reached.")
