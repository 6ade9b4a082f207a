"""Gets from a model's name to a GGUF file, downloading and converting at most once."""

import os
from collections.abc import Callable
from pathlib import Path

import filelock
import httpx2
import huggingface_hub
from huggingface_hub import errors as hub_errors
from huggingface_hub.utils.tqdm import disable_progress_bars

from pawl.local.checkpoint import Config, read_json
from pawl.local.convert import convert
from pawl.local.errors import LocalModelError
from pawl.settings import local_model

CHECKPOINT_FILES = ["config.json", "generation_config.json", "tokenizer.json", "model*.safetensors"]


def prepare(name: str, report: Callable[[str], None]) -> Path:
    """Return the GGUF file for a Hugging Face name, a checkpoint folder or a .gguf path."""
    target = local_model.gguf_path(name)
    if target.is_file():
        return target
    if local_model.is_gguf(name):
        raise LocalModelError(f"There is no file {target}. Check the path.")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(target.with_suffix(".lock"))
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            report(f"Waiting for another process that is preparing {name}")
            lock.acquire()
        try:
            if not target.is_file():
                _build(name, target, report)
        finally:
            lock.release()
    except OSError as error:
        raise LocalModelError(
            f"Cannot write the model to disk: {error}. Free some disk space, or point XDG_CACHE_HOME "
            "(the converted model) and HF_HOME (the download) at a writable disk with more room."
        ) from error
    return target


def _build(name: str, target: Path, report: Callable[[str], None]) -> None:
    folder = Path(name).expanduser() if local_model.is_folder(name) else _download(name, report)
    # The name is fixed, so what a killed process left behind is overwritten by the next attempt.
    partial = target.with_suffix(".partial")
    try:
        convert(folder, partial, report)
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def _download(name: str, report: Callable[[str], None]) -> Path:
    disable_progress_bars()
    try:
        # The configuration comes first, so that an unsupported model is refused before gigabytes move.
        read_json(Path(huggingface_hub.hf_hub_download(name, "config.json")), Config)
        report(f"Downloading {name}")
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=CHECKPOINT_FILES))
    except hub_errors.HFValidationError as error:
        raise LocalModelError(
            f"{name!r} is not a folder, a .gguf file or a Hugging Face name. "
            f"Use a name such as {local_model.DEFAULT_MODEL}."
        ) from error
    except (hub_errors.LocalEntryNotFoundError, httpx2.HTTPError, ConnectionError) as error:
        raise _download_failure(name, error) from error


def _download_failure(name: str, error: Exception) -> LocalModelError:
    # The hub's client wraps some refusals in the error that it also uses for being offline.
    for cause in (error, error.__cause__):
        if isinstance(cause, hub_errors.HfHubHTTPError) and cause.response.status_code in (401, 403, 404):
            return LocalModelError(
                f"huggingface.co has no checkpoint {name!r} that you may read "
                f"(HTTP {cause.response.status_code}). Check the name, or set HF_TOKEN for a gated model."
            )
    return LocalModelError(
        f"Cannot download {name} from huggingface.co ({type(error.__cause__ or error).__name__}). "
        "Check the network and start again, or give the path of a local copy."
    )
