import itertools

import pytest

from pawl.agent.context import RoundAccess
from pawl.agent.round import run_turn
from pawl.agent.tools.builtin import episode_builtins, live_builtins
from pawl.store.conversations.people import OWNER
from tests.support.caller import Caller
from tests.support.sites import Hands
from workers.wiring import make_runtime


@pytest.fixture
def runtime(settings, store, real_sandbox):
    return make_runtime(settings, store, real_sandbox)


@pytest.fixture
def scope(store):
    store.record.open_stream("test", "practice")
    return RoundAccess("test", store.home.workspace, episode_builtins(store))


@pytest.fixture
def start(store, scope):
    """Start a turn on the seed harness, with `files` laid over it."""
    numbers = itertools.count()

    def start(text, files=None):
        seed, turn = store.incumbent(), f"turn-{next(numbers)}"
        version = (
            store.versions.commit({**store.versions.tree(seed), **files}, seed, "Test") if files else seed
        )
        store.turns.start(scope.stream, turn, version, text)
        return turn

    return start


@pytest.fixture
def ask(runtime, scope, start):
    return lambda text, files=None: run_turn(runtime, scope, start(text, files))


@pytest.fixture
def hands(runtime):
    return Hands.live(runtime)


@pytest.fixture
def agent(runtime):
    return Caller(runtime)


@pytest.fixture
def say(runtime, store):
    async def say(text, conversation="main", sender=OWNER):
        turn, stream = store.turns.receive(conversation, text, sender=sender), f"conversation/{conversation}"
        store.turns.start_live(stream, turn)
        return (
            await run_turn(
                runtime, RoundAccess(stream, store.workspaces.of(sender), live_builtins(store)), turn
            )
        ).text

    return say
