"""Running the trainer, which sees no key and cannot outlive the process that started it."""

import asyncio
import contextlib
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from pawl.base.environment import DOWNLOADS, inherited
from pawl.base.errors import NotReady
from pawl.local.training.job import JOB_FILE, Job

COMMAND = (sys.executable, "-P", "-m", "pawl.local.training")
REFUSED = 3
"""The trainer's exit status after a last line that gives a cause and a remedy."""


class TrainerKilled(Exception):
    """A signal ended the trainer. It is worth another try, which goes on from the checkpoint."""


class Trainer:
    def __init__(self, process: asyncio.subprocess.Process, log: Path) -> None:
        self._process, self._log, self._said = process, log, ""
        self.done = 0.0
        """The share of the training steps that are done."""

    async def has_finished(self, wait_seconds: float) -> bool:
        """Wait for progress, and say if it is over. Raises `NotReady` if the trainer gave up, or `TrainerKilled`."""
        assert self._process.stdout is not None
        try:
            line = await asyncio.wait_for(self._process.stdout.readline(), wait_seconds)
        except TimeoutError:
            return False
        if line:
            self._said = line.decode(errors="replace").strip()
            with contextlib.suppress(ValueError):
                self.done = float(self._said)
            return False
        if (status := await self._process.wait()) < 0:
            raise TrainerKilled(
                f"The trainer was ended by signal {-status}, perhaps for lack of memory. "
                "Lower `weights.max_tokens`, or choose a smaller model."
            )
        if status:
            raise NotReady(self._said if status == REFUSED else f"The trainer failed. Read {self._log}.")
        return True


@contextlib.asynccontextmanager
async def training(job: Job, folder: Path, log: Path, *, give_way: bool) -> AsyncIterator[Trainer]:
    """Run the trainer, which writes adapter, outcome and checkpoints to `folder`. `give_way` lowers its priority."""
    (folder / JOB_FILE).write_text(job.model_dump_json())
    log.parent.mkdir(mode=0o700, exist_ok=True)
    with log.open("wb") as errors:
        process = await asyncio.create_subprocess_exec(
            *COMMAND,
            str(folder),
            *(["--give-way"] if give_way else []),
            stdin=asyncio.subprocess.PIPE,  # It ends when this closes, as it does if we are killed.
            stdout=asyncio.subprocess.PIPE,
            stderr=errors,
            cwd=folder,
            env=inherited(*DOWNLOADS, "PYTHON*", "OMP_*", "GOMP_*", "CUDA_VISIBLE_DEVICES"),
        )
    try:
        yield Trainer(process, log)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await asyncio.shield(process.wait())
