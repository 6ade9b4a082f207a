"""Tools to switch and inspect chat channels: `enable_adapter`, `disable_adapter` and `list_adapter_events`."""

from functools import partial
from typing import Any, Literal, get_args

from pawl.agent.context import Builtin, ToolContext
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.base.errors import BadInput
from pawl.base.wording import excerpt
from pawl.store.channels.registry import Channel, Channels, unknown
from pawl.store.record.events import Event
from pawl.store.record.events.channels import ChannelEvent, channel_stream

PAGE = 20
NOTHING_TO_RESTART = ToolOutput("No channel is enabled, so nothing was restarted.")
_NO_CHANNELS = ToolOutput("There are no channels. Your owner adds one with `pawl channel add`.")
_KINDS = [each.model_fields["kind"].default for each in get_args(ChannelEvent)]

ENABLE_ADAPTER = Signature("enable_adapter", "Turn on a chat channel that you turned off.", {"name": str})
DISABLE_ADAPTER = Signature("disable_adapter", "Turn off a chat channel.", {"name": str})
LIST_ADAPTER_EVENTS = Signature(
    "list_adapter_events",
    "List your chat channels. Give a name for that channel's events, newest first.",
    {"name": str, "before": int},
    optional=frozenset({"name", "before"}),
)


def restart(ctx: ToolContext) -> ToolOutput:
    """Reconnect every enabled channel, for `guardian_action`."""
    channels = Channels(ctx.store)
    if not (enabled := [name for name, each in channels.all().items() if not each.disabled_by]):
        return NOTHING_TO_RESTART
    _check_authority(ctx)
    with ctx.store.db.transaction():
        for name in enabled:
            channels.switch(name, "restart", ctx.turn, ctx.call)
    return ToolOutput(f"Reconnecting: {', '.join(enabled)}. list_adapter_events shows how that goes.")


def _check_authority(ctx: ToolContext) -> None:
    if not ctx.sender.has_authority:
        raise BadInput("Only a turn that answers your verified owner can do that. Wait until they ask.")


async def _switch(
    action: Literal["enable", "disable"], ctx: ToolContext, arguments: dict[str, Any]
) -> ToolOutput:
    name, channels = arguments["name"], Channels(ctx.store)
    _check_authority(ctx)
    reply_to = ctx.store.turns.message(ctx.turn).reply_to
    if action == "disable" and reply_to and reply_to.channel == name:
        raise BadInput(f"Your reply leaves through {name}. Your owner can run `pawl channel disable {name}`.")
    channels.switch(name, action, ctx.turn, ctx.call)
    return ToolOutput(f"The channel {name} is {action}d.")


async def _switch_nothing(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    _check_authority(ctx)
    raise unknown(arguments["name"], [])


async def _list(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    channels = Channels(ctx.store)
    if not (name := arguments.get("name")):
        lines = [_channel_line(channels, each) for each in channels.all().values()]
        return ToolOutput("\n".join(lines)) if lines else _NO_CHANNELS
    heading, before = _channel_line(channels, channels.get(name)), arguments.get("before")
    if before is not None and not 0 < before < 2**62:
        before = None
    events = ctx.store.record.latest(channel_stream(name), _KINDS, PAGE + 1, before)
    more = [f"For older events, give before={events[PAGE - 1].seq}."] if len(events) > PAGE else []
    return ToolOutput("\n".join([heading, *map(_event_line, events[:PAGE]), *more]))


async def _list_nothing(_ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    if name := arguments.get("name"):
        raise unknown(name, [])
    return _NO_CHANNELS


def _channel_line(channels: Channels, channel: Channel) -> str:
    state = (
        f"disabled by the {channel.disabled_by}"
        if channel.disabled_by
        else channels.state(channel.name).state
    )
    return f"{channel.name} ({channel.kind}): {state}. Adapter file: adapters/{channel.name}.py."


def _event_line(event: Event) -> str:
    facts = event.payload.model_dump_json(exclude={"kind"}, exclude_defaults=True)
    return f"{event.seq} {event.at:%F %T} UTC {event.payload.kind} {excerpt(facts, 300)}"


TOOLS = [
    Builtin(ENABLE_ADAPTER, partial(_switch, "enable"), _switch_nothing, "channels", repeatable=True),
    Builtin(DISABLE_ADAPTER, partial(_switch, "disable"), _switch_nothing, "channels", repeatable=True),
    Builtin(LIST_ADAPTER_EVENTS, _list, _list_nothing, "channels", repeatable=True),
]
