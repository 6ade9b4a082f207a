"""The training loop. It is deterministic given its job, so a run resumed from a checkpoint ends the same."""

import contextlib
import json
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import huggingface_hub
import peft
import safetensors
import safetensors.torch
import torch
import transformers

from pawl.base.errors import BadInput
from pawl.local.training.packing import SHARED, Row, Tokens, pack
from pawl.settings.local_model import is_folder
from pawl.settings.weights import Recipe
from pawl.store.versions.weights import CONFIG_FILE, TENSORS_FILE, check_size

CHECKPOINT_SECONDS = 30
RECOMPUTE_FROM_PARAMETERS = 200_000_000
"""Gradient checkpointing is used from this size. Keeping the activations takes gigabytes even below it."""
HALF_PRECISION_FROM_PARAMETERS = 1_000_000_000
"""A smaller model is trained at 32 bits, which most CPUs are quicker at."""
PLAIN_ATTENTION = ("llama", "smollm3")
"""Architectures whose examples are packed. Others may have a mask, such as a window, that packing would replace."""
MOMENTS = ("step", "exp_avg", "exp_avg_sq")


@contextlib.contextmanager
def using(device: str) -> Iterator[None]:
    """Refuses a device that is not there, before gigabytes are read, and one that turns out too small."""
    try:
        torch.zeros(1, device=device)
    except (AssertionError, RuntimeError) as error:  # The first is PyTorch's way to say "built without it".
        cause = str(error).partition("\n")[0][:200].rstrip(".")
        raise BadInput(
            f"PyTorch {torch.__version__} cannot use {device}: {cause}. "
            "Change `weights.device`, or install a PyTorch and a driver for it."
        ) from error
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise BadInput(
            f"There is too little memory free on {device}. Lower `weights.max_tokens`, or make room there: "
            "vLLM takes most of a card unless it is given `--gpu-memory-utilization`."
        ) from error


def load(name: str, recipe: Recipe) -> Any:
    """Load the base model with a new, neutral LoRA adapter. No pickle is read and no model's code is run."""
    safely: dict[str, Any] = {"trust_remote_code": False}
    source = str(Path(name).expanduser())
    base: Any = transformers.AutoModelForCausalLM.from_pretrained(source, use_safetensors=True, **safely)
    if base.num_parameters() < HALF_PRECISION_FROM_PARAMETERS:
        base.float()
    if base.num_parameters() >= RECOMPUTE_FROM_PARAMETERS:
        base.gradient_checkpointing_enable({"use_reentrant": False})
    torch.manual_seed(0)
    config = peft.LoraConfig(
        task_type="CAUSAL_LM", r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules="all-linear"
    )
    model = peft.get_peft_model(base, config).to(recipe.device).train()
    check_size(2 * model.get_nb_trainable_parameters()[0])
    return model


def revision(name: str) -> str | None:
    """The commit that `load` has read. None for a folder."""
    if is_folder(name):
        return None
    cached = huggingface_hub.try_to_load_from_cache(name, "config.json")
    return Path(cached).parent.name if isinstance(cached, str) else None


def summed_loss(model: Any, row: Row) -> torch.Tensor:
    tokens, positions, owners, predicting, targets = (
        torch.tensor(each, device=model.device)
        for each in (row.tokens, row.positions, row.owners, row.predicting, row.targets)
    )
    mask = None
    if max(row.owners) > 1:
        sees = ((owners == SHARED) | (owners == owners[:, None])).tril()
        mask = torch.where(sees, 0, torch.finfo(model.dtype).min).to(model.dtype)[None, None]
    logits = model(
        input_ids=tokens[None],
        position_ids=positions[None],
        attention_mask=mask,
        logits_to_keep=predicting,
        use_cache=False,
    ).logits[0]
    return torch.nn.functional.cross_entropy(logits.float(), targets, reduction="sum")


def fit(
    model: Any, examples: Sequence[Tokens], recipe: Recipe, checkpoint: Path, report: Callable[[float], None]
) -> list[float]:
    """Train the adapter, resuming from `checkpoint` if there is one. Returns each epoch's mean loss."""
    trained = {name: each for name, each in model.named_parameters() if each.requires_grad}
    optimiser = torch.optim.AdamW(trained.values(), weight_decay=0)
    batches = []
    for epoch in range(recipe.epochs):
        order = random.Random(epoch).sample(examples, len(examples))
        batches += [order[start : start + recipe.batch] for start in range(0, len(order), recipe.batch)]
    row_tokens = recipe.max_tokens if model.config.model_type in PLAIN_ATTENTION else 0
    losses, saved = _restore(checkpoint, trained, optimiser), time.monotonic()
    for step in range(len(losses), len(batches)):
        report(step / len(batches))
        count, loss = sum(len(each.answer) for each in batches[step]), 0.0
        for row in pack(batches[step], row_tokens):
            part = summed_loss(model, row) / count
            torch.autograd.backward(part)
            loss += part.item()
        if not math.isfinite(loss):
            raise BadInput("The training diverged. Lower `weights.learning_rate`.")
        torch.nn.utils.clip_grad_norm_(trained.values(), 1)
        warmed, left = min(1, (step + 1) / (0.1 * len(batches))), 1 - step / len(batches)
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * warmed * left
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss)
        if time.monotonic() - saved >= CHECKPOINT_SECONDS:
            _keep(checkpoint, trained, optimiser, losses)
            saved = time.monotonic()
    steps = len(batches) // recipe.epochs
    return [sum(losses[start : start + steps]) / steps for start in range(0, len(losses), steps)]


def save(model: Any, folder: Path) -> None:
    """Write the adapter in peft's layout, at half precision."""
    tensors = peft.get_peft_model_state_dict(model, save_embedding_layers=False)
    halved = {name: each.half().cpu() for name, each in tensors.items()}
    safetensors.torch.save_file(halved, folder / TENSORS_FILE, {"format": "pt"})
    config = model.peft_config["default"].to_dict() | {"inference_mode": True}
    (folder / CONFIG_FILE).write_text(json.dumps(config, default=sorted))


def _keep(path: Path, trained: dict[str, Any], optimiser: torch.optim.AdamW, losses: list[float]) -> None:
    tensors = {name: each.detach() for name, each in trained.items()}
    tensors |= {
        f"{name}/{key}": optimiser.state[each][key] for name, each in trained.items() for key in MOMENTS
    }
    safetensors.torch.save_file(
        tensors, draft := path.with_suffix(".partial"), {"losses": json.dumps(losses)}
    )
    draft.replace(path)


def _restore(path: Path, trained: dict[str, Any], optimiser: torch.optim.AdamW) -> list[float]:
    """Load a checkpoint, and return its steps' losses. One that a power cut has spoilt counts as none."""
    try:
        with safetensors.safe_open(path, "pt") as file:  # type: ignore[no-untyped-call, unused-ignore]
            losses: list[float] = json.loads(file.metadata()["losses"])
        tensors = safetensors.torch.load_file(path)
    except (OSError, safetensors.SafetensorError):
        return []
    for name, each in trained.items():
        each.data.copy_(tensors[name])
    state = {at: {key: tensors[f"{name}/{key}"] for key in MOMENTS} for at, name in enumerate(trained)}
    optimiser.load_state_dict({**optimiser.state_dict(), "state": state})
    return losses
