"""A home as some release left it, and what that release's commands printed about it."""

import json
import tarfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

FOLDER = Path(__file__).parent
HOME = "$PAWL_HOME"
"""Stands for the home's path in what was printed."""
BACKUP = "backup.tar.gz"
"""In the home, if the release could make one."""


@dataclass(frozen=True)
class Frozen:
    name: str

    @property
    def archive(self):
        return FOLDER / self.name / "home.tar.xz"

    @property
    def manifest(self):
        return FOLDER / self.name / "manifest.json"

    @property
    def histories(self):
        """Among the others, so that `test_replay.py` replays them."""
        return FOLDER.parent / "workflows" / "histories" / f"release-{self.name}"

    @cached_property
    def facts(self):
        """`schema`, the `ids` of what was left in each state, and what each command `printed`."""
        return json.loads(self.manifest.read_text())

    def thaw(self, home):
        home.mkdir(mode=0o700)
        with tarfile.open(self.archive) as archive:
            archive.extractall(home, filter="data")


def every_frozen():
    return [Frozen(path.parent.name) for path in sorted(FOLDER.glob("*/manifest.json"))]


def parse(command, output, home):
    """`pawl log` prints an object a line, and the others one value."""
    output = output.replace(str(home), HOME)
    return (
        [json.loads(line) for line in output.splitlines()]
        if command.startswith("log")
        else json.loads(output)
    )
