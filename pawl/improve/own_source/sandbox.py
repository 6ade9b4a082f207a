"""Runs commands in a sandbox on a copy of Pawl's source: the proposer's, and the command that verifies it."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from pawl.agent.context import Runtime
from pawl.base.errors import BadInput
from pawl.settings.limits import overran
from pawl.settings.own_source import OwnSourcePolicy
from sandbox.protocol import Command, Mount, run

TAIL_CHARS = 1500

# The environment's own `python` and scripts name paths on the host, so the sandbox's Python takes its packages.
_SHELL = """exec 2>&1
for packages in /environment/lib/python3*/site-packages; do
    if [ -d "$packages" ]; then export PYTHONPATH="$packages" PATH="$PATH:/environment/bin"; fi
done
exec sh -c "$@"
"""


@dataclass(frozen=True)
class SourceSandbox:
    runtime: Runtime
    terms: OwnSourcePolicy
    copy: Path

    async def run(
        self, script: str, seconds: float, *arguments: str, stdin: bytes = b""
    ) -> tuple[str, str | None]:
        """The output, and if it failed, the end of a sentence that says how."""
        limits = dataclasses.replace(self.runtime.ceilings.limits(seconds), memory_mb=self.terms.memory_mb)
        mounts = (Mount(self.copy, "/workspace", writable=True), *self._environment())
        command = Command(("sh", "-c", _SHELL, "sh", script, "sh", *arguments), mounts, "/workspace", limits)
        outcome = await run(self.runtime.sandbox, command, stdin)
        output = (outcome.stdout + outcome.stderr).decode(errors="replace").rstrip()
        if outcome.exceeded:
            return output, overran(outcome.exceeded, limits)
        return output, f"exited with status {outcome.exit_code}" if outcome.exit_code else None

    async def verify(self) -> str | None:
        """Run the verification command. Returns what went wrong, if anything."""
        output, failure = await self.run(self.terms.command, self.terms.seconds)
        if failure is None:
            return None
        tail = f"Its output ends:\n{output[-TAIL_CHARS:]}" if output else "It printed nothing."
        return f"Verification failed: the command {failure}. {tail}"

    def _environment(self) -> list[Mount]:
        if (folder := self.terms.virtualenv) is None:
            return []
        real, home = folder.resolve(), self.runtime.store.home.path.resolve()
        if not (real / "pyvenv.cfg").is_file() or home.is_relative_to(real) or real.is_relative_to(home):
            raise BadInput(
                f"{folder} is not a virtual environment apart from PAWL_HOME, so no sandbox may see it. "
                "Correct `policy.own_source.environment`, and run `pawl up`."
            )
        # Not the whole folder, which may also hold an installer's settings with a password.
        return [
            Mount(real / part, f"/environment/{part}") for part in ("bin", "lib") if (real / part).is_dir()
        ]
