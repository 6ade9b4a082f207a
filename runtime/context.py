"""What a round runs with: the runtime that all rounds share, and the scope of this one."""

import functools
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from runtime.ceilings import Ceilings
from runtime.models import Model
from runtime.signatures import Signature
from sandbox.protocol import Sandbox
from substrate.events import Event
from substrate.store import Store

PYTHON = ("python3", "-I", "-S", "-B")


class Control(Protocol):
    """The little of Temporal that tools need."""

    async def enqueue_change(self, change_id: str) -> None: ...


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


@dataclass(frozen=True)
class ToolOutput:
    content: str
    is_error: bool = False
    broke_limit: bool = False
    ran: bool = True


@dataclass(frozen=True)
class Site:
    """Where a tool call happens."""

    runtime: Runtime
    version: str
    workspace: Path
    stream: str = ""
    turn: str = ""


@dataclass(frozen=True)
class Tool:
    signature: Signature
    run: Callable[[Site, dict[str, Any]], Awaitable[ToolOutput]]
    repeatable: bool = False
    """Running it twice is the same as once, so a call that a crash cut off is simply run again."""


@dataclass(frozen=True)
class Scope:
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
    forked_at: Event | None = None
    """The history goes on back from this event of another stream."""
    on_end: Callable[[], None] | None = None
    """Runs in the transaction that ends the turn, so that whoever sees the reply sees its consequences too."""


@functools.cache
def guest(program: str) -> tuple[str, ...]:
    """The command that runs a program from `guest/`. Passing its source spares a mount of Pawl itself."""
    return (*PYTHON, "-c", (Path(__file__).parent / "guest" / f"{program}.py").read_text())
