"""HTTP requests on the agent's behalf: to checked addresses only, within limits, with the owner's secrets added."""

import asyncio
import functools
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from multidict import CIMultiDict
from yarl import URL

from pawl.agent.context import ToolContext
from pawl.agent.web import guard
from pawl.agent.web.guard import Guard, Refused, Unreachable
from pawl.base.addresses import Address
from pawl.store.access.network import Network, host_of, parse_url, port_of

MAX_BYTES = 10_000_000
"""The largest request or response body, once it is decompressed."""
MAX_REDIRECTS = 5
SECONDS = 30
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True)
class Request:
    url: URL
    method: str = "GET"
    headers: Sequence[tuple[str, str]] = ()
    body: bytes = b""


@dataclass(frozen=True)
class Response:
    url: URL
    status: int
    headers: CIMultiDict[str]
    body: bytes

    def scrubbed(self, scrub: Callable[[str], str]) -> "Response":
        """A copy with secrets masked. A server may echo one, and the sandbox could re-encode it past later masking."""
        body = scrub(self.body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
        headers = CIMultiDict((name, scrub(value)) for name, value in self.headers.items())
        return replace(self, headers=headers, body=body)


@dataclass(frozen=True)
class Client:
    guard: Guard
    scrub: Callable[[str], str]
    tool: str | None
    """The tool whose requests these are. None if they are to carry no secret."""

    @classmethod
    def at(cls, ctx: ToolContext, tool: str) -> "Client":
        # Anyone can write under an unverified name, and must not act with the owner's accounts.
        checks = Guard(Network(ctx.store), guard.resolve, ctx.runtime.service_hosts)
        return cls(checks, ctx.store.vault.scrub, tool if ctx.sender.verified else None)

    async def get(self, url: URL) -> Response:
        """Fetch a URL, following redirects. Each is checked anew, and carries only its own host's secret."""
        async with deadline(url):
            for _ in range(MAX_REDIRECTS + 1):
                response = await self.send(Request(url))
                if response.status not in _REDIRECTS or "Location" not in response.headers:
                    return response
                url = _redirect(response)
        raise Unreachable(f"It redirects more than {MAX_REDIRECTS} times. Try another address.")

    async def send(self, request: Request) -> Response:
        url, host, port = request.url, host_of(request.url), port_of(request.url)
        async with deadline(url):
            found = await self.guard.admit(host, port)
            if not (self.tool and (credential := self.guard.network.credential(host, port, self.tool))):
                return await exchange(request, found)
            if request.method == "TRACE":
                raise Refused("TRACE would send the host's secret back. Use another method.")
            # A secret never travels in the clear.
            secure = url.with_scheme("https").with_port(None if port == 80 else port)
            others = [each for each in request.headers if each[0].lower() != credential[0].lower()]
            response = await exchange(replace(request, url=secure, headers=[*others, credential]), found)
            return await asyncio.to_thread(response.scrubbed, self.scrub)


@asynccontextmanager
async def deadline(url: URL) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(SECONDS):
            yield
    except TimeoutError:
        raise Unreachable(f"{url.raw_host} did not answer in {SECONDS} seconds. Try again later.") from None


async def exchange(request: Request, found: Sequence[Address]) -> Response:
    """One request to one of the addresses in `found`, with no redirect, cookie or proxy."""
    connector = aiohttp.TCPConnector(resolver=_Pinned(found), ssl=_trust(), force_close=True)
    defaults = {"User-Agent": "Pawl", "Accept-Encoding": "gzip"}
    try:
        async with (
            aiohttp.ClientSession(connector=connector, headers=defaults) as session,
            session.request(
                request.method,
                request.url,
                headers=list(request.headers),
                data=request.body or None,
                allow_redirects=False,
            ) as response,
        ):
            body = b"" if request.method == "HEAD" else await _body(response)
            return Response(request.url, response.status, CIMultiDict(response.headers), body)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Not every error's own text is safe to show: some quote the request's headers.
        cause = error if isinstance(error, aiohttp.ClientConnectorError) else type(error).__name__
        raise Unreachable(
            f"The request to {request.url.raw_host} failed: {cause}. Try again later."
        ) from None


async def _body(response: aiohttp.ClientResponse) -> bytes:
    too_large = Refused(
        f"The answer has more than {MAX_BYTES:,} bytes. Download it with the shell, by https."
    )
    if (response.content_length or 0) > MAX_BYTES:
        raise too_large
    body = bytearray()
    async for piece in response.content.iter_chunked(65536):
        body += piece
        if len(body) > MAX_BYTES:
            raise too_large
    return bytes(body)


def _redirect(response: Response) -> URL:
    try:
        return parse_url(str(response.url.join(URL(response.headers["Location"]))))
    except (ValueError, IndexError):
        raise Unreachable("It redirects to something that is not an address. Try another.") from None


@functools.cache
def _trust() -> ssl.SSLContext:
    return ssl.create_default_context()


class _Pinned(AbstractResolver):
    def __init__(self, found: Sequence[Address]) -> None:
        self._found = found

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        families = {4: socket.AF_INET, 6: socket.AF_INET6}
        flags = socket.AI_NUMERICHOST
        return [
            ResolveResult(
                hostname=host, host=str(each), port=port, family=families[each.version], proto=0, flags=flags
            )
            for each in self._found
        ]

    async def close(self) -> None:
        """There is nothing to close."""
