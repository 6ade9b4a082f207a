"""The `pawl` command as a user runs it: its own processes, its own embedded Temporal."""

import asyncio
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from typer.testing import CliRunner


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

    def run(self, *arguments, status=0, stdin="", **variables):
        done = subprocess.run(
            [sys.executable, "-m", "pawl", *map(str, arguments)],
            env={**os.environ, "PAWL_HOME": str(self.home), **self.environment, **variables},
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def __call__(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def error(self, *arguments, **variables):
        return self.run(*arguments, status=1, **variables).stderr
