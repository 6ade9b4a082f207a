"""The `pawl` command as a user runs it: its own processes, its own embedded Temporal."""

import asyncio
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from typer.testing import CliRunner

from tests.support.forked import run_forked


async def in_process(app, group, command, *arguments):
    """A command's JSON, without the second that a new Python takes. Its errors are raised."""
    words = [group, command, "--json", *arguments]
    return json.loads(
        (await asyncio.to_thread(CliRunner().invoke, app, words, catch_exceptions=False)).stdout
    )


@dataclass
class CommandLine:
    home: Path
    environment: dict
    fresh: bool = False
    """Start a new Python for each command."""

    def run(self, *arguments, status=0, stdin="", **variables):
        words = list(map(str, arguments))
        env = {**os.environ, "PAWL_HOME": str(self.home), **self.environment, **variables}
        if self.fresh:
            command = [sys.executable, "-m", "pawl", *words]
            done = subprocess.run(command, env=env, input=stdin, capture_output=True, text=True, check=False)
        else:
            done = run_forked(words, env, stdin)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def __call__(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def error(self, *arguments, **variables):
        return self.run(*arguments, status=1, **variables).stderr
