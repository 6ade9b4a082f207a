"""The guest's shortcut around importing `json` reads and writes exactly what `json` would."""

import json
import subprocess
import sys
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pawl.agent.sandboxed import PYTHON, sandboxed_command
from pawl.agent.sandboxed.pawl_turn import _Json

TEXT = st.text(st.characters())
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | TEXT,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(TEXT | st.integers(), inner),
    max_leaves=10,
)


@pytest.mark.parametrize("missing", ["json", "_json"])
@given(VALUES)
def test_the_core_and_the_fallback_each_agree_with_json(missing, value):
    with patch.dict(sys.modules, {missing: None}):
        text = _Json.dumps(value)
        read = _Json.loads(text + "\n")
    assert text == json.dumps(value)
    assert repr(read) == repr(json.loads(text))


def test_a_value_that_cannot_be_sent_gets_jsons_own_error():
    with pytest.raises(TypeError, match="set is not JSON serializable"):
        _Json.dumps({"input": {1}})
    circle = []
    circle.append(circle)
    with pytest.raises(ValueError, match="Circular"):
        _Json.dumps(circle)


def test_a_round_of_the_seed_starts_without_the_slow_imports(store):
    harness = store.versions.checkout(store.incumbent())
    source = sandboxed_command("pawl_turn")[-1].replace('"/harness"', repr(str(harness)))
    hello = {"round": 0, "context_tokens": 1000, "summary_tokens": 1000, "small_model": False, "web": False}
    ran = subprocess.run(
        [sys.executable, *PYTHON[1:], "-X", "importtime", "-c", source + "main('agent', {})"],
        input=json.dumps({"result": hello}) + "\n",
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}
    assert "context" in imported
    assert imported.isdisjoint({"json", "re", "typing", "collections", "pathlib"})
