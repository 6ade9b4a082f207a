"""What a round runs with: the runtime that all rounds share, and the scope of this one."""

import fnmatch
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from pawl.agent.mcp.sessions import Sessions
from pawl.agent.models.model import Model
from pawl.agent.pins import Pins
from pawl.agent.prompts import Prompts
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.settings.limits import Ceilings
from pawl.settings.sections import SchedulerSettings
from pawl.store.changes.weaknesses import Weakness
from pawl.store.conversations.people import OWNER, Sender
from pawl.store.store import Store
from sandbox.protocol import Sandbox

PROMPTS = Prompts()


class Control(Protocol):
    """The little of Temporal that tools need."""

    async def enqueue_change(self, change_id: str) -> None: ...

    async def deliver_turn(self, conversation: str, turn: str) -> None: ...

    async def sync_schedules(self) -> None: ...


class Guardian(Protocol):
    """What `guardian_action` can see. What it asks for goes through the record."""

    def processes(self) -> dict[str, bool] | None:
        """Whether each supervised process is ready. None if no guardian is running."""

    def check(self, version: str) -> str | None:
        """What keeps the version from being whole and building, in words that the agent may read."""


@dataclass(frozen=True)
class Runtime:
    store: Store
    sandbox: Sandbox
    model: Model
    ceilings: Ceilings
    guardian: Guardian
    withheld: tuple[str, ...] = ()
    """Built-in tools that no turn is offered, live or under test."""
    scheduler: SchedulerSettings = field(default_factory=SchedulerSettings, kw_only=True)
    locale: str = field(default="en", kw_only=True)
    """The owner's, in which figures and dates are read."""
    weaknesses: Callable[[], Sequence[Weakness]] = field(default=list, kw_only=True)
    """Notice's ranking, which is made a layer above."""
    ask_before: tuple[str, ...] = ()
    further_models: Sequence[Model] = ()
    fallbacks: Sequence[str] = ()
    """The aliases of those that stand in for `model`, where the harness has no route of its own."""
    sessions: Sessions = field(default_factory=Sessions)
    service_hosts: tuple[str, ...] = ()
    """Where Temporal is, if it is not on this machine. No tool reaches these, whatever the owner allows."""
    clone: Callable[[str, str | None], object] | None = field(default=None, kw_only=True)
    """Makes a clone with this name, of this version or the live one, within the agent's limits. It blocks."""
    pins: Pins | None = field(default=None, kw_only=True)
    """Set while a recording is made or replayed."""

    @property
    def prompts(self) -> Prompts:
        return self.pins.prompts if self.pins else PROMPTS

    @property
    def models(self) -> dict[str, Model]:
        return {model.alias: model for model in (self.model, *self.further_models)}

    def needs_approval(self, tool: str) -> bool:
        return any(fnmatch.fnmatchcase(tool, pattern) for pattern in self.ask_before)


@dataclass(frozen=True)
class ToolContext:
    """Where a tool call happens."""

    runtime: Runtime
    version: str
    workspace: Path
    stream: str = ""
    turn: str = ""
    sender: Sender = OWNER
    call: str = ""
    """Names this call within its stream, and is the same when the call is run again."""
    control: Control | None = None
    """None unless the turn is live."""
    tools: Mapping[str, "Tool"] = field(default_factory=dict)
    """All that this turn may call."""

    @property
    def store(self) -> Store:
        return self.runtime.store

    @property
    def is_owners(self) -> bool:
        """Whether the call may use the folders and the network that the owner has granted."""
        return self.control is not None and not self.sender.is_guest

    @property
    def conversation(self) -> str:
        return self.stream.removeprefix("conversation/")


Run = Callable[[ToolContext, dict[str, Any]], Awaitable[ToolOutput]]
"""A `BadInput` that it raises becomes an error result."""
ActsAs = Callable[[dict[str, Any]], str | None]
"""The other tool whose work a call would do. A mark on that tool holds this call too."""


@dataclass(frozen=True)
class Tool:
    signature: Signature
    run: Run
    repeatable: bool = False
    """Running it twice is the same as once, so a call that a crash cut off is simply run again."""
    group: str = ""
    """A tool in a group stays out of the prompt until the model looks it up."""
    for_guests: bool = False
    acts_as: ActsAs | None = None
    indexed: bool = True
    """If not, `find_tools` does not name it, and finds it only for a query that holds the name of its group."""


@dataclass(frozen=True)
class Builtin:
    """One of Pawl's own tools. With one signature for both uses, a harness cannot tell a test by its tools."""

    signature: Signature
    live: Run
    tested: Run
    """In an episode or a shadow turn. It answers as `live` would for a new agent, and has no outside effect."""
    group: str = ""
    repeatable: bool = False
    for_guests: bool = False
    acts_as: ActsAs | None = None
    indexed: bool = True

    def tool(self, *, live: bool) -> Tool:
        run = self.live if live else self.tested
        return Tool(
            self.signature, run, self.repeatable, self.group, self.for_guests, self.acts_as, self.indexed
        )


@dataclass(frozen=True)
class RoundAccess:
    """All that a round can reach: one stream of the record, one workspace and these built-in tools.

    The harness is told none of it, so an episode and a live turn look the same from inside.
    """

    stream: str
    workspace: Path
    builtins: Sequence[Tool]
    entry: str = "agent"
    """The harness module whose `step` runs."""
    shares_with: str | None = None
    """A finished stream. A request that was also made there gets the response that it got there."""
    on_end: Callable[[], None] | None = None
    """Runs in the transaction that ends the turn, so that whoever sees the reply sees its consequences too."""
    control: Control | None = None
    on_text: Callable[[str], None] | None = None
    """Is given a model's text piece by piece, as it comes."""
