"""discord.py as a channel needs it: with an address of its own, events in order, and one attempt at a message."""

import asyncio
from contextvars import ContextVar
from typing import Any

import aiohttp
import discord
import yarl
from discord.gateway import DiscordWebSocket
from discord.http import Route

from pawl.channels.transport import NotSent, Unconfirmed

_EVENTS = ("connect", "message", "raw_reaction_add", "interaction")
_addressed: ContextVar["Client"] = ContextVar("discord_client")


class _Address:
    """Looks an address up for each client. The library keeps them in class attributes, which channels would share."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type) -> Any:
        return getattr(_addressed.get(), self._name)


class Client(discord.Client):
    def __init__(self, api: str) -> None:
        Route.BASE, DiscordWebSocket.DEFAULT_GATEWAY = _Address("api"), _Address("gateway")  # type: ignore[assignment]
        discord.VoiceClient.warn_nacl = discord.VoiceClient.warn_dave = False
        trace = aiohttp.TraceConfig()
        trace.on_request_end.append(_stop_retry_of_answer)
        trace.on_request_exception.append(_stop_retry_of_error)
        super().__init__(
            # None is privileged: without message_content, Discord shows just what is addressed to the agent.
            intents=discord.Intents(guilds=True, messages=True, reactions=True),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            max_ratelimit_timeout=30,
            http_trace=trace,
        )
        self.api = api
        self.events: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
        """Pairs of an id and an event. The event is None at the start of a session, before which events were lost."""

    def use(self) -> None:
        """Send the requests of this task, and of those that it starts, to this client's addresses."""
        _addressed.set(self)

    async def setup_hook(self) -> None:
        _, url, _ = await self.http.get_bot_gateway()
        self.gateway = yarl.URL(url)

    def dispatch(self, event: str, /, *args: Any, **kwargs: Any) -> None:
        if event in _EVENTS:
            self.events.put_nowait((f"{self.ws.session_id}:{self.ws.sequence}", args[0] if args else None))


# The library's retries have no switch. An exception of Pawl's, raised from a trace, passes through them.


def _is_send(request: aiohttp.TraceRequestEndParams | aiohttp.TraceRequestExceptionParams) -> bool:
    return request.method == "POST" and request.url.name == "messages"


async def _stop_retry_of_answer(
    session: object, context: object, ended: aiohttp.TraceRequestEndParams
) -> None:
    response = ended.response
    if _is_send(ended) and (response.status == 429 or response.status >= 500):
        response.close()
        if response.status >= 500:
            raise Unconfirmed(f"Discord answered {response.status}.")
        after = response.headers.get("Retry-After", "")
        raise NotSent(
            "Discord asks for a pause.", float(after) if after.replace(".", "", 1).isdecimal() else None
        )


async def _stop_retry_of_error(
    session: object, context: object, failed: aiohttp.TraceRequestExceptionParams
) -> None:
    error = failed.exception
    if _is_send(failed) and isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        raise NotSent(f"Cannot connect to Discord: {error}")
    if _is_send(failed) and isinstance(error, aiohttp.ClientError):
        raise Unconfirmed(f"Discord gave no answer: {error}")
