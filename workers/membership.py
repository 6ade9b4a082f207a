"""A worker's place among the others: its line in the roster, and the settings on which they must agree."""

import os
import secrets
import socket
from collections.abc import Sequence
from pathlib import Path

import psutil

from evals.results import conditions
from runtime.context import Runtime
from substrate.encoding import canonical, digest
from substrate.errors import NotReady
from substrate.roster import Member, Queue, Roster
from workers.settings import Settings


class Membership:
    def __init__(self, settings: Settings, runtime: Runtime, queues: Sequence[Queue], *, shy: bool) -> None:
        """A `shy` one signs only once another has, so that a lone worker writes nothing while it is idle."""
        self._roster, self._shy = Roster(runtime.store.db), shy
        self.member = Member(
            id=secrets.token_hex(6),
            host=socket.gethostname(),
            pid=os.getpid(),
            pid_space=_pid_space(),
            queues=tuple(queues),
            lanes=settings.gate.parallel,
            terms=_terms(settings, runtime),
        )

    def beat(self) -> None:
        """Raises `NotReady` if this worker's results or spending would not be those of the one that leads."""
        others = [each for each in self._roster.live() if each.id != self.member.id]
        for dead in [each for each in others if self._has_died(each)]:
            self._roster.leave(dead.id)
            others.remove(dead)
        # The owner's settings are those of the workers that answer turns, so these never give way.
        leaders = [each for each in others if "turns" in each.queues]
        if "turns" not in self.member.queues and leaders and all(map(self._difference, leaders)):
            raise NotReady(
                f"This worker differs in {self._difference(leaders[0])} from the one that answers turns, on "
                f"{leaders[0].host}. Give all workers the same settings, and the same version of Pawl."
            )
        if others or not self._shy:
            self._roster.sign(self.member)

    def leave(self) -> None:
        self._roster.leave(self.member.id)

    def _has_died(self, other: Member) -> bool:
        """Its episodes are then free at once, and not only when its line lapses."""
        return (
            bool(other.pid_space)
            and other.pid_space == self.member.pid_space
            and not psutil.pid_exists(other.pid)
        )

    def _difference(self, other: Member) -> str:
        compared = self.member.terms.keys() - (set() if "evaluation" in self.member.queues else {_EPISODES})
        return " and ".join(
            sorted(name for name in compared if other.terms.get(name) != self.member.terms[name])
        )


_EPISODES = "its models, limits, tools or sandbox"


def _pid_space() -> str:
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()} {Path('/proc/self/ns/pid').readlink()}"
    except OSError:
        return ""


def _terms(settings: Settings, runtime: Runtime) -> dict[str, str]:
    sections = {
        "[spend]": settings.spend.model_dump(mode="json"),
        "[gate]": settings.gate.model_dump(mode="json", exclude={"parallel"}),
    }
    return {
        _EPISODES: conditions(runtime),
        **{name: digest(canonical(each)) for name, each in sections.items()},
    }
