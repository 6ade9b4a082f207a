"""The catalogue, the checks on a checkpoint and the command line, none of which needs the extra."""

import json
import os
import subprocess
import sys

import pytest

from pawl.local.checkpoint import Config, Tokenizer, read_json
from pawl.local.errors import LocalModelError
from pawl.settings import local_model


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(local_model, "cache_folder", lambda: tmp_path / "cache")


def test_the_catalogue_imports_nothing_heavy():
    code = "import sys, pawl.settings.local_model as c; c.missing_libraries(); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not set(loaded) & set(local_model.MODULES_BY_LIBRARY.values())


def test_a_model_is_prepared_once_its_file_exists():
    assert not local_model.is_prepared("one/model")
    local_model.cache_folder().mkdir()
    local_model.gguf_path("one/model").touch()
    assert local_model.is_prepared("one/model")
    assert not local_model.is_prepared("another/model")


def test_a_gguf_file_needs_no_preparation(tmp_path):
    (tmp_path / "model.gguf").touch()
    assert local_model.is_prepared(str(tmp_path / "model.gguf"))


def test_new_weights_in_a_folder_are_converted_again(tmp_path):
    (weights := tmp_path / "model.safetensors").touch()
    before = local_model.gguf_path(str(tmp_path))
    os.utime(weights, (0, 0))
    assert local_model.gguf_path(str(tmp_path)) != before


def test_the_notice_mentions_a_download_only_if_there_is_one(tmp_path):
    assert "6.2 GB" in local_model.preparation_notice(local_model.DEFAULT_MODEL)
    assert "downloads one/model" in local_model.preparation_notice("one/model")
    assert "downloads" not in local_model.preparation_notice(str(tmp_path))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "gpt2"}, "architecture 'gpt2'"),
        ({"model_type": "llama", "rope_scaling": {"rope_type": "yarn"}}, "scaling 'yarn'"),
        ({"model_type": "llama"}, "vocab_size"),
        ([], "not as expected"),
    ],
)
def test_an_unsupported_checkpoint_is_refused_by_name(tmp_path, config, cause):
    (path := tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(LocalModelError, match=cause):
        read_json(path, Config)


def test_an_unknown_tokenizer_is_refused_rather_than_guessed():
    tokenizer = Tokenizer(model={"vocab": {}, "merges": []}, added_tokens=[], pre_tokenizer=None)
    with pytest.raises(LocalModelError, match="tokenizer"):
        tokenizer.splitting_rule()
    with pytest.raises(LocalModelError, match="ChatML"):
        tokenizer.end_of_turn()


def test_a_missing_extra_ends_with_the_remedy():
    code = "import sys; sys.modules['llama_cpp'] = None; from pawl.local.__main__ import main; main()"
    ended = subprocess.run([sys.executable, "-c", code, "--port", "0"], capture_output=True, text=True)
    assert ended.returncode == 1
    [line] = ended.stderr.splitlines()
    assert "llama-cpp-python" in line
    assert "`local` extra" in line
