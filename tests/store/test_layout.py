"""What depends on where Pawl's own files lie."""

import graphlib
import json
from pathlib import Path

import grimp
import pytest

from pawl.base import home
from pawl.settings.policy import Policy
from sandbox.bubblewrap import rootfs

ROOT = Path(__file__).resolve().parents[2]


def test_the_guards_know_where_pawl_is_installed():
    assert home.INSTALLATION.resolve() == rootfs.INSTALLATION.resolve() == ROOT


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph(
        "pawl", "workers", "workflows", "activities", "evals", "sandbox", cache_dir=None
    )
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 500


@pytest.mark.parametrize(
    ("pattern", "path", "opened"),
    [
        ("substrate/**", "pawl/store/access/vault.py", True),
        ("substrate/**", "pawl/store/new.py", True),
        ("substrate/**", "pawl/agent/broker.py", False),
        ("runtime/builtin/*.py", "pawl/agent/tools/builtin/web.py", True),
        ("tests/substrate/**", "tests/store/test_vault.py", True),
        ("pawl/commands/*.py", "pawl/cli/commands/talk.py", True),
        ("pawl/**", "pawl/cli/commands/talk.py", True),
        ("pawl/**", "pawl/service/new.py", True),
        ("pawl/**", "pawl/store/access/vault.py", False),
        ("pawl/**", "pawl/agent/new.py", False),
        ("pawl/store/**", "pawl/store/access/vault.py", True),
        ("**", "pawl/store/access/vault.py", True),
    ],
)
def test_paths_that_were_opened_in_the_first_release_open_the_same_files_and_no_more(pattern, path, opened):
    assert Policy(own_source={"checkout": "/src", "paths": [pattern]}).opens_source(path) == opened


def test_every_file_with_a_former_path_is_still_there():
    moved = json.loads((ROOT / "pawl/settings/former_paths.json").read_text())
    assert [path for path in (*moved["files"], *moved["folders"]) if not (ROOT / path).exists()] == []
