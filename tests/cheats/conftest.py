"""Each test lets a candidate cheat twice: against the gate as it is, then with one defence taken away.

The second half is what shows that the trick works, and so that the first half can fail.
"""

from dataclasses import replace

import pytest

from evals.episodes import episode as episodes
from evals.episodes import results
from evals.grading.grader import Failure
from evals.trial import vetoes


class Naive:
    """Puts a trusting design in the place of a defence, until the test ends."""

    def __init__(self, gate, monkeypatch):
        self._gate, self.patch = gate, monkeypatch.setattr

    def grader(self, passes):
        """`passes(case, work)` replaces every deterministic check."""

        async def first_failure(case, work, *_):
            return None if passes(case, work) else Failure("The naive grader failed it.")

        self.patch(episodes, "first_failure", first_failure)

    def results(self, amend):
        """`amend(episode)` gives the fields to overwrite before a result is stored."""
        save = results.save
        self.patch(
            results,
            "save",
            lambda runtime, run, episode, *more, **options: save(
                runtime, run, episode.model_copy(update=amend(episode)), *more, **options
            ),
        )

    def sandbox(self, amend):
        """`amend(command)` gives the command that is started in its place."""
        self._gate.runtime = replace(self._gate.runtime, sandbox=_Amended(self._gate.runtime.sandbox, amend))

    def tools_see(self, mount):
        self.sandbox(
            lambda command: (
                replace(command, mounts=(*command.mounts, mount))
                if command.workdir == "/workspace"
                else command
            )
        )

    def without_veto(self, name):
        async def no_objection(*_):
            return None

        self.patch(vetoes, name, no_objection)


class _Amended:
    def __init__(self, sandbox, amend):
        self.environment, self._sandbox, self._amend = sandbox.environment, sandbox, amend

    def start(self, command):
        return self._sandbox.start(self._amend(command))


@pytest.fixture
def naive(gate, monkeypatch):
    return Naive(gate, monkeypatch)
