"""Registers a worker in the roster, and checks that it agrees with the others on settings and on the workspace."""

import contextlib
import importlib.metadata
import os
import secrets
import socket
from pathlib import Path

import psutil

from evals.episodes.crew import any_on_offer
from evals.episodes.results import conditions
from pawl.agent.context import Runtime
from pawl.base.encoding import canonical, digest
from pawl.base.errors import NotReady
from pawl.local.training import why_unavailable
from pawl.settings.loading import Settings
from pawl.settings.temporal import QUEUES
from pawl.store.roster import Member, Roster, pid_space
from pawl.store.store import Store
from workers.temporal.binding import Binding

_EPISODES = "its models, limits, tools or sandbox"


class Membership:
    def __init__(self, settings: Settings, runtime: Runtime, address: str, *, guarded: bool) -> None:
        self._store, self._roster = runtime.store, Roster(runtime.store.db)
        self._temporal, self._binding = settings.temporal, Binding.of(runtime.store)
        shared = settings.temporal.address or runtime.store.db.is_postgresql
        # A plain `pawl up` joins the roster only once another worker has, so that it writes nothing while idle.
        self._is_shy = guarded and settings.worker.queues == QUEUES and not shared
        self.member = Member(
            id=secrets.token_hex(6),
            host=socket.gethostname(),
            pid=os.getpid(),
            pid_space=pid_space(),
            queues=settings.worker.queues,
            lanes=settings.gate.parallel,
            trains="training" in settings.worker.queues and why_unavailable(settings.base) is None,
            guarded=guarded,
            terms=_terms(settings, runtime),
            model=settings.local_model or settings.model,
            temporal_address=address,
            temporal_namespace=settings.temporal.namespace,
            temporal_ui=settings.temporal.ui,
            temporal_is_secured=settings.temporal.is_secured,
        )
        if self._is_shy:
            _card(self._store).parent.mkdir(mode=0o700, exist_ok=True)
            with contextlib.suppress(OSError):  # A full disk must not keep Pawl from starting.
                _card(self._store).write_text(self.member.model_dump_json())

    def beat(self) -> None:
        """Renew this worker's entry in the roster. Raises `PawlError` if it must not go on."""
        if "turns" in self.member.queues:
            self._store.hosting.check()
            with contextlib.suppress(OSError):  # On a full disk the last token stays good.
                self._store.hosting.renew()
        (binding := Binding.of(self._store)).check_key(self._temporal)
        if binding.prefix != self._binding.prefix:
            raise NotReady("`temporal.queue_prefix` was changed since this worker started. Start it again.")
        others = [each for each in self._roster.live() if each.id != self.member.id]
        leaders = self._leaders(others)
        if leaders and all(map(self._difference, leaders)):
            raise NotReady(
                f"This worker differs in {self._difference(leaders[0])} from the one that answers turns, on "
                f"{leaders[0].host}. Give all workers the same settings, and the same version of Pawl."
            )
        # A run that began on several workers goes on by its offer, which only those in the roster can take.
        if others or not self._is_shy or any_on_offer(self._store):
            self._roster.sign(self.member)

    def leave(self) -> None:
        self._roster.leave(self.member.id)

    def _leaders(self, others: list[Member]) -> list[Member]:
        """The workers whose settings this one must match: that of `pawl up`, or else those that answer turns."""
        if not self.member.guarded and (first := worker_of_pawl_up(self._store)):
            return [first]
        return [] if "turns" in self.member.queues else [each for each in others if "turns" in each.queues]

    def _difference(self, other: Member) -> str:
        own = self.member.terms
        compared = own.keys() - (set() if "evaluation" in self.member.queues else {_EPISODES})
        return " and ".join(sorted(name for name in compared if other.terms.get(name) != own[name]))


def worker_of_pawl_up(store: Store) -> Member | None:
    """The worker that `pawl up` started, if it runs and answers turns."""
    if signed := next((each for each in Roster(store.db).live("turns") if each.guarded), None):
        return signed
    with contextlib.suppress(OSError, ValueError):
        shy = Member.model_validate_json(_card(store).read_bytes())
        if shy.pid_space == pid_space() and psutil.pid_exists(shy.pid):
            return shy
    return None


def _card(store: Store) -> Path:
    """The file that describes a worker not yet in the roster, so that one that differs is refused before any work."""
    return store.home.run / "worker.json"


def _terms(settings: Settings, runtime: Runtime) -> dict[str, str]:
    shared = {
        "its version": importlib.metadata.version("pawl-agent"),
        "`temporal.namespace`": settings.temporal.namespace,
        "`model`": settings.model,
        "[spend]": settings.spend.model_dump(mode="json"),
        "[gate]": settings.gate.model_dump(mode="json", exclude={"parallel"}),
    }
    return {
        _EPISODES: conditions(runtime, rules=0),
        **{name: digest(canonical(each)) for name, each in shared.items()},
    }
