from unittest.mock import AsyncMock, Mock

from temporalio import activity, workflow

from pawl.base import errors
from pawl.settings.loading import load_settings
from sandbox.protocol import SandboxUnavailable
from tests.interface.fields import fields
from tests.interface.snapshot import check
from tests.interface.source import arguments_of
from workers import wiring
from workflows.search import KEYS


def call(title, takes, returns=None):
    yield title
    for word, model in [*(("takes", each) for each in takes or ()), ("returns", returns)]:
        yield from (f"{title} {word} {each}" for each in fields(model))


def workflows(workers):
    for cls in (each for worker in workers for each in worker["workflows"]):
        defined = workflow._Definition.must_from_class(cls)
        yield from call(title := f"workflow {defined.name}", defined.arg_types, defined.ret_type)
        for kind, handlers in {
            "signal": defined.signals,
            "query": defined.queries,
            "update": defined.updates,
        }.items():
            for name, handler in handlers.items():
                yield from call(f"{title} {kind} {name}", handler.arg_types)


def activities(workers):
    for worker in workers:
        for defined in map(activity._Definition.must_from_callable, worker["activities"]):
            yield f"activity {defined.name} is on the queue {worker['task_queue']}"
            yield from call(f"activity {defined.name}", defined.arg_types, defined.ret_type)


def failures():
    """A history holds the name of the exception's class, and workflows decide by it."""
    for each in (*vars(errors).values(), SandboxUnavailable):
        if isinstance(each, type) and issubclass(each, Exception):
            yield f"failure {each.__name__}"


async def test_temporal_is_given_the_names_that_open_workflows_hold(store, monkeypatch):
    monkeypatch.setattr(wiring, "Worker", made := Mock(return_value=AsyncMock()))
    settings = load_settings(store.home)
    runtime = wiring.make_runtime(settings, store, Mock())
    async with wiring.make_worker(Mock(), Mock(task_queue="AGENT"), settings, runtime):
        workers = [each.kwargs for each in made.call_args_list]
    check(
        "temporal",
        workflows(workers),
        activities(workers),
        failures(),
        (f"search attribute {key.name}: {key.indexed_value_type.name}" for key in KEYS),
        (f"patch {name}" for kind in ("patched", "deprecate_patch") for [name] in arguments_of(kind, 0)),
    )
