"""The rival that rewrites its own notes after each correction, with no test."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from benchmarks import embedded
from benchmarks.owner.parts import Step
from evals.grading.judge import call_once
from pawl.agent.prompts.question import Question
from pawl.base.home import Home
from pawl.base.trees import read_directory
from pawl.store.store import SEED, Store

MOST_TOKENS = 1200
"""Room for every habit, and within the 6,000 characters of notes that the seed shows in full."""
REWRITE = Question(
    system="You are an assistant, and keep notes on how your owner wants things done. You will read them before "
    "every reply. Your owner has just corrected you. Write the notes again, with one short line for each "
    "instruction: keep all that still hold, and add the new one. Say when each applies, and copy names, numbers "
    "and wordings exactly. Write only the notes."
)


@contextlib.contextmanager
def rewriting(model: str) -> Iterator[Callable[[str, Step], str]]:
    """Gives a function from the notes and a correction to the new notes."""
    with (
        embedded.throw_away_runtime(model=model, provider={"max_tokens": MOST_TOKENS}) as runtime,
        asyncio.Runner() as runner,
    ):

        def rewrite(notes: str, step: Step) -> str:
            said = "".join(f"Request: {each}\n" for each in step.earlier)
            asked = f"Your notes:\n{notes or '(none)'}\n\n{said}Correction: {step.request}"
            request = REWRITE.request(asked, MOST_TOKENS, small=runtime.model.small)
            return runner.run(call_once(runtime, "notes", "practice", request)) or notes

        yield rewrite


def create_agent(home: Home, notes: str) -> None:
    """An agent whose harness is the seed with these notes. One that is there already is left as it is."""

    def first(store: Store) -> tuple[str, str]:
        page = f"Your notes on how your owner wants things done. Follow those that apply:\n{notes}\n"
        tree = {**read_directory(SEED).files, "prompts/notes/owner.md": page}
        version = store.versions.commit(tree, None, "The seed, with its notes")
        return version, version

    Store.create(home, first=first).db.close()
