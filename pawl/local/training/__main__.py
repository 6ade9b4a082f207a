"""`python -m pawl.local.training FOLDER`: do the job that lies there, and print the share done as it grows."""

import argparse
import fcntl
import functools
import os
import sys
import threading
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from pawl.base.encoding import digest
from pawl.base.errors import BadInput
from pawl.local.errors import LocalModelError
from pawl.local.training.job import JOB_FILE, OUTCOME_FILE, Job, Outcome
from pawl.local.training.launch import REFUSED
from pawl.settings.weights import Base

if TYPE_CHECKING:
    from pawl.local.training.rendering import Render


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m pawl.local.training", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--give-way", action="store_true", help="run at a low priority")
    options = parser.parse_args()
    threading.Thread(target=_end_with_the_worker, daemon=True).start()
    if options.give_way:
        os.nice(10)
    os.environ.setdefault(
        "GOMP_SPINCOUNT", "3000"
    )  # As for the embedded model, with which it shares the cores.
    with (options.folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # A worker that has lost the activity may not know it yet.
        try:
            _train(options.folder)
            return
        except (BadInput, LocalModelError) as error:
            said = str(error)
        except OSError as error:
            traceback.print_exc()
            said = f"Training could not read or write its files: {error} Check the network and the disk."
    print(" ".join(said.split())[:1000], flush=True)
    sys.exit(REFUSED)


def _end_with_the_worker() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os._exit(1)


def _train(folder: Path) -> None:
    written = (folder / JOB_FILE).read_bytes()
    job = Job.model_validate_json(written)
    rendered = enumerate(map(_renderer(job.base), job.examples))
    fitting_ones = {index: each for index, each in rendered if each and len(each) <= job.recipe.max_tokens}
    if len(fitting_ones) < job.min_examples:
        raise BadInput(
            f"Fewer than {job.min_examples} examples fit the chat template and {job.recipe.max_tokens:,} tokens. "
            "Raise `weights.max_tokens`, or rate replies in shorter conversations."
        )
    from pawl.local.training import fitting

    checkpoint, report = folder / f"{digest(written)}.safetensors", functools.partial(print, flush=True)
    with fitting.using(job.recipe.device):
        model = fitting.load(job.base.name, job.recipe)
        losses = fitting.fit(model, list(fitting_ones.values()), job.recipe, checkpoint, report)
        fitting.save(model, folder)
    outcome = Outcome(revision=fitting.revision(job.base.name), used=list(fitting_ones), losses=losses)
    (folder / OUTCOME_FILE).write_text(outcome.model_dump_json())


def _renderer(base: Base) -> "Render":
    from pawl.local.training import rendering

    if base.embedded:
        from pawl.local.prepare import prepare
        from pawl.local.vocabulary import Vocabulary

        path = prepare(base.name, functools.partial(print, file=sys.stderr))
        return functools.partial(rendering.for_embedded, Vocabulary.of(path))
    import transformers

    source = str(Path(base.name).expanduser())
    tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    return functools.partial(rendering.for_vllm, tokenizer)


if __name__ == "__main__":
    main()
