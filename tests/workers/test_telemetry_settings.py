import pytest

from pawl.base.errors import BadInput
from pawl.base.home import Home
from pawl.settings.loading import Settings, load_settings
from workers.guardian.supervised import spawn

OTLP, THEIRS, OWN = "OTEL_EXPORTER_OTLP_", "http://127.0.0.1:1", "http://127.0.0.1:2"
KEY = {f"{OTLP}HEADERS": "Authorization=Basic%20a2V5a2V5=, x-project=mine"}


@pytest.fixture
def read(monkeypatch, tmp_path):
    def read(variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        # As the worker gets them.
        return Settings.model_validate_json(load_settings(Home(tmp_path)).model_dump_json()).telemetry

    return read


@pytest.mark.parametrize(
    ("variables", "endpoint", "has_key"),
    [
        ({f"{OTLP}PROTOCOL": "grpc"}, None, False),
        ({f"{OTLP}ENDPOINT": f"{THEIRS}/otlp/"}, f"{THEIRS}/otlp/v1/traces", True),
        ({f"{OTLP}ENDPOINT": OWN, f"{OTLP}TRACES_ENDPOINT": f"{THEIRS}/in"}, f"{THEIRS}/in", True),
        ({f"{OTLP}ENDPOINT": THEIRS, "OTEL_SDK_DISABLED": "TRUE"}, None, False),
        ({f"{OTLP}ENDPOINT": THEIRS, "OTEL_TRACES_EXPORTER": "none"}, None, False),
        ({"PAWL_TELEMETRY__ENDPOINT": OWN}, f"{OWN}/v1/traces", True),
        ({"PAWL_TELEMETRY__ENDPOINT": OWN, f"{OTLP}ENDPOINT": THEIRS}, f"{OWN}/v1/traces", False),
    ],
)
def test_traces_go_where_the_owner_said_and_a_key_only_to_its_collector(read, variables, endpoint, has_key):
    telemetry = read(KEY | variables)
    assert (telemetry.endpoint, bool(telemetry.headers)) == (endpoint, has_key)


def test_the_standard_variables_become_settings_and_reach_no_environment(read, tmp_path):
    more = {f"{OTLP}TIMEOUT": "2500", "OTEL_SERVICE_NAME": "mine", "OTEL_RESOURCE_ATTRIBUTES": "a=b%2Cc"}
    telemetry = read({f"{OTLP}ENDPOINT": THEIRS, **KEY, **more})
    assert telemetry.headers == {"authorization": "Basic a2V5a2V5=", "x-project": "mine"}
    assert telemetry.keys == {"authorization": "a2V5a2V5="}
    assert (telemetry.timeout_seconds, telemetry.service_name, telemetry.resource) == (
        2.5,
        "mine",
        {"a": "b,c"},
    )
    spawn(Home(tmp_path), "child", ["env"], "", {}).wait()
    seen = (tmp_path / "logs" / "child.log").read_text()
    assert "PATH=" in seen and "OTEL_" not in seen


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ENDPOINT", "sesame:4318"),
        ("ENDPOINT", "http://me:sesame@127.0.0.1:1"),
        ("ENDPOINT", "http://127.0.0.1:sesame"),
        ("PROTOCOL", "grpc"),
        ("HEADERS", "sesame"),
        ("HEADERS", "key=sesame%0AHost: other"),
        ("TIMEOUT", "0"),
        ("CERTIFICATE", "/no/such/file"),
    ],
)
def test_a_bad_variable_is_named_and_its_value_is_not(read, name, value):
    with pytest.raises(BadInput, match=rf"^{OTLP}{name} .*OTEL_SDK_DISABLED") as raised:
        read({f"{OTLP}ENDPOINT": THEIRS, f"{OTLP}{name}": value})
    assert "sesame" not in str(raised.value)
