from prometheus_client.parser import text_string_to_metric_families

from pawl.base.errors import ModelError
from pawl.base.messages import ModelResponse, Usage
from pawl.settings.loading import load_settings
from pawl.store.channels.registry import Channels
from pawl.store.record.events import ModelCalled
from pawl.views.metrics import exposition
from tests.interface.snapshot import check
from tests.support.live import calling, serve

OPEN_LABELS = {"channel", "error", "model", "tool", "version"}
"""Their values come from the home."""


def one_call_of_each_kind(turn):
    response = ModelResponse(content=[], stop="done", usage=Usage(input_tokens=1, output_tokens=1))
    yield ModelCalled(
        turn=turn, round=0, model="m", request="", fingerprint="", response=response, cost_usd=1, seconds=1
    )
    yield from calling("shell")(turn)


def series(store):
    for family in text_string_to_metric_families(exposition(store, load_settings(store.home))):
        assert family.samples, (
            f"{family.name} shows no labels. Give this test's home something for it to count."
        )
        for sample in family.samples:
            yield f"{sample.name}{{{','.join(sorted(sample.labels))}}}: {family.type}"
            for label in sample.labels.keys() - OPEN_LABELS:
                yield f"{sample.name} {label}={sample.labels[label]}"


def model_errors(parent=ModelError):
    """The label is the name of the exception's class."""
    for error in parent.__subclasses__():
        yield f"pawl_model_errors_total error={error.__name__}"
        yield from model_errors(error)


def test_metrics_keep_their_names_and_labels(store):
    Channels(store).add("chat", "webhook", {})
    serve(store, events=one_call_of_each_kind)
    store.counters.model_failed("m", ModelError("No."))
    check("metrics", series(store), model_errors())
