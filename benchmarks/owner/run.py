"""Play a part to an agent of its own, through the `pawl` command."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.lines import append
from benchmarks.owner import loop, notes, results
from benchmarks.owner.parts import Part, Step
from benchmarks.owner.results import Exchange, SeenRule
from pawl.agent.calls import Used
from pawl.base.errors import BadInput, NotReady
from pawl.base.home import Home
from pawl.cli.output import tell
from pawl.store.conversations.turns import conversation_stream
from pawl.store.store import Store

TREE = Path(__file__).resolve().parents[2]
AT_ONCE = 6


@dataclass(frozen=True)
class CommandLine:
    home: Path
    model: str
    hearing: bool

    def __call__(self, *words: str) -> Any:
        """What it prints with `--json`, as a turn that failed does too."""
        command = [sys.executable, "-m", "pawl", *words, "--json"]
        done = subprocess.run(
            command,
            cwd=TREE,
            env=self._environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        try:
            return json.loads(done.stdout)
        except ValueError:
            raise NotReady(
                f"`pawl {words[0]}` failed in {self.home}: {done.stderr.strip()[-2000:]}\n"
                "The same command goes on from here."
            ) from None

    def _environment(self) -> dict[str, str]:
        vendors = ("ANTHROPIC_", "OPENAI_") if self.model.partition(":")[0] == "local" else ()
        dropped = ("PAWL_DATABASE", *vendors)  # That database is another agent's.
        return {
            **{name: value for name, value in os.environ.items() if not name.startswith(dropped)},
            "PYTHONPATH": str(TREE),  # For the worker too, even if another copy of Pawl is installed.
            "PAWL_HOME": str(self.home),
            "PAWL_MODEL": self.model,
            "PAWL_HEARING__ENABLED": str(self.hearing).lower(),
        }


def play(name: str, part: Part, model: str, path: Path, first: int | None, rounds: int) -> None:
    """Add to the results at `path` those of the part's `first` steps that they lack."""
    steps, stored = part.steps(), results.read(path)
    done = [each for each in stored if each.part == name]
    if other := {each.model for each in stored} - {model}:
        raise BadInput(f"{path} holds replies of {other.pop()}. Name another folder with --work.")
    if [each.request for each in done] != [step.request for step in steps[: len(done)]]:
        raise BadInput(f"{path} was made with other requests. Name another folder with --work.")
    player = _Player(CommandLine(path.with_name(name), model, part.hearing), name, done, rounds)
    with contextlib.closing(player.exchanges(steps[len(done) : first])) as exchanges:
        for exchange in exchanges:
            done.append(exchange)
            append(path, exchange.model_dump_json())
            states = "".join(f", rule {rule.id} {rule.state}" for rule in exchange.rules)
            failed = f", failed: {exchange.error}" if exchange.error else ""
            tell(
                f"{name} {len(done)}/{len(steps)}: {exchange.role}, {exchange.seconds:.0f} s{states}{failed}"
            )


@dataclass(frozen=True)
class _Player:
    pawl: CommandLine
    part: str
    done: list[Exchange]
    """The caller adds each exchange that it is given."""
    rounds: int

    def exchanges(self, steps: list[Step]) -> Generator[Exchange, None, None]:
        """In order. Steps that stand alone are sent a few at a time, which the embedded model serves faster."""
        pawl, home = self.pawl, Home(self.pawl.home)
        if rewrites := [each for each in steps if each.role == "rewrite"]:
            with notes.rewriting(pawl.model) as rewrite:
                for step in rewrites:
                    yield self._exchange(step, "", time.monotonic(), reply=rewrite(self._notes, step))
        if not (steps := steps[len(rewrites) :]):
            return
        if self._notes:
            notes.create_agent(home, self._notes)
        pawl("init", "--no-initiative")
        store = Store.open(home)
        try:
            pawl("up", "--detach")
            with ThreadPoolExecutor(AT_ONCE) as pool:
                numbered = enumerate(steps, len(self.done))
                for alone, group in itertools.groupby(numbered, lambda each: each[1].stands_alone):
                    yield from (pool.map if alone else map)(lambda each: self._take(store, *each), group)
        finally:
            store.db.close()
            pawl("down")

    @property
    def _notes(self) -> str:
        return next((each.reply for each in reversed(self.done) if each.role == "rewrite"), "")

    def _take(self, store: Store, number: int, step: Step) -> Exchange:
        # The name says nothing of the habit, in case a harness shows it.
        conversation = f"chat-{number}" if step.opens_a_conversation else self.done[-1].conversation
        began = time.monotonic()
        if step.role == "note":
            self.pawl("memory", "add", step.request)
            return self._exchange(step, conversation, began, reply="")
        if step.role == "loop":
            return self._exchange(step, conversation, began, reply=loop.run(self.pawl, store, self.rounds))
        said = self._say(conversation, number, step)
        events = store.record.read(conversation_stream(conversation))
        return self._exchange(
            step,
            conversation,
            began,
            reply=said["reply"] or "",
            error=said.get("error"),
            made=_text_of(step.makes, store.home) if step.makes else "",
            tokens=Used.by(each.payload for each in events).tokens,
        )

    def _say(self, conversation: str, number: int, step: Step) -> Any:
        """The answer to the step's last message. With its id, one that was sent before a stop is not sent again."""
        with tempfile.TemporaryDirectory() as folder:
            for name, text in step.files.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            files = [f"--file={folder}/{name}" for name in step.files]
            for at, text in enumerate(step.earlier):
                self.pawl("say", "-c", conversation, "--id", f"step-{number}-{at}", *files, text)
                files = []
            return self.pawl("say", "-c", conversation, "--id", f"step-{number}", *files, step.request)

    def _exchange(self, step: Step, conversation: str, began: float, **outcome: Any) -> Exchange:
        seconds, pawl = round(time.monotonic() - began, 1), self.pawl
        known = results.rules_after(self.done)
        rules = (
            [SeenRule.model_validate(each) for each in pawl("rule", "list", "--all")] if pawl.hearing else []
        )
        return Exchange(
            **step.model_dump(),
            **outcome,
            part=self.part,
            model=pawl.model,
            conversation=conversation,
            seconds=seconds,
            rules=[rule for rule in rules if known.get(rule.id) != rule],
        )


def _text_of(name: str, home: Home) -> str:
    """A file that the agent made, in whichever folder. Empty if there is none."""
    for path in sorted(home.workspace.resolve().rglob(name)):
        if path.is_file() and not path.is_symlink():
            return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""
