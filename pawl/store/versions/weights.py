"""LoRA adapters as they are stored, and `weights.toml`, by which a version names one."""

import json
import re
import tomllib
from typing import Any

from pydantic import AwareDatetime, BaseModel, Field
from sqlalchemy import select

from pawl.base.encoding import canonical
from pawl.base.errors import BadInput
from pawl.base.trees import Tree
from pawl.settings.weights import Base, Recipe
from pawl.store.db.database import Database
from pawl.store.db.schema import events, payloads
from pawl.store.record.artifacts import Artifacts

PATH = "weights.toml"
CONFIG_FILE, TENSORS_FILE = "adapter_config.json", "adapter_model.safetensors"
MAX_BYTES = 256 * 2**20
# Only training files an artifact under this name. A harness can get any bytes stored, as a tool's output.
_TRAINED = "adapter"


class Adapter(BaseModel, frozen=True):
    """The provenance of a trained adapter's tensors. Its own digest is the adapter's id."""

    base: Base
    revision: str | None = Field(description="The base's commit at Hugging Face.")
    tensors: str = Field(description="Artifact: safetensors, as peft writes them.")
    bytes: int
    config: dict[str, Any] = Field(description="peft's.")
    recipe: Recipe
    change: str
    trained_at: AwareDatetime
    turns: list[str]
    episodes: list[str]
    losses: list[float] = Field(description="The mean for each epoch.")


class Adapters:
    def __init__(self, artifacts: Artifacts) -> None:
        self._artifacts = artifacts

    def add(self, tensors: bytes, **provenance: Any) -> str:
        """Raises `BadInput` unless `tensors` are LoRA matrices in safetensors."""
        _check(tensors)
        adapter = Adapter(tensors=self._artifacts.put(tensors), bytes=len(tensors), **provenance)
        return self._artifacts.put(canonical(adapter.model_dump(mode="json")), name=_TRAINED)

    def inherit(self, source: "Adapters", tree: Tree) -> None:
        """Take in another agent's adapter, under the same id, if `tree` names one."""
        adapter_id = named(tree)
        if adapter_id and adapter_id not in self.ids() and (adapter := source.get(adapter_id)):
            if not source.is_withdrawn(adapter):
                self._artifacts.put(source._artifacts.get(adapter.tensors))
            self._artifacts.put(source._artifacts.get(adapter_id), name=_TRAINED)

    def ids(self) -> list[str]:
        """Oldest first."""
        return self._artifacts.versions(_TRAINED)

    def get(self, adapter_id: str) -> Adapter | None:
        if adapter_id not in self.ids():
            return None
        return Adapter.model_validate_json(self._artifacts.get(adapter_id))

    def all(self) -> dict[str, Adapter]:
        return {key: Adapter.model_validate_json(self._artifacts.get(key)) for key in self.ids()}

    def withdraw(self, adapter: Adapter) -> None:
        """Delete an adapter's tensors, as weights cannot forget a part. The provenance stays, as versions name it."""
        self._artifacts.remove(adapter.tensors)

    def is_withdrawn(self, adapter: Adapter) -> bool:
        return not self._artifacts.has(adapter.tensors)

    def files(self, adapter_id: str) -> dict[str, bytes]:
        """The files of the adapter folder that peft and vLLM read, by name."""
        adapter = self.get(adapter_id)
        assert adapter is not None, f"{adapter_id} is not an adapter"
        return {CONFIG_FILE: canonical(adapter.config), TENSORS_FILE: self._artifacts.get(adapter.tensors)}

    def defect(self, tree: Tree, base: Base | None) -> str | None:
        """Why the adapter that `tree` names cannot be applied, if it cannot. `weights.toml` must be valid TOML."""
        if PATH not in tree or not (table := tomllib.loads(tree[PATH])):
            return None
        if table.keys() != {"adapter"} or (adapter_id := named(tree)) is None:
            return (
                f'{PATH} holds only `adapter = "ID"`, with all 64 digits of the id. `pawl train` writes it.'
            )
        if (adapter := self.get(adapter_id)) is None:
            return f"{PATH} names {adapter_id[:12]}, which is no adapter trained here. `pawl weights` lists them."
        if base is None or adapter.base.id != base.id:
            return (
                f"{PATH} names an adapter that was trained for {adapter.base.id}, which is not the model in use. "
                "Go back to that model, or run `pawl train` for this one."
            )
        return None


def learnt_what_was_erased(database: Database, adapter: Adapter) -> bool:
    gone = (
        select(events.c.id)
        .outerjoin(payloads)
        .where(events.c.id.in_(adapter.turns), payloads.c.body.is_(None))
    )
    return database.value(gone.limit(1)) is not None


def named(tree: Tree) -> str | None:
    """The adapter id in `tree`, or None. It never raises: an older version's file was not checked at its build."""
    try:
        found = tomllib.loads(tree.get(PATH, "")).get("adapter")
    except (tomllib.TOMLDecodeError, RecursionError):
        return None
    return found if isinstance(found, str) and re.fullmatch("[0-9a-f]{64}", found) else None


def naming(adapter_id: str) -> str:
    return f'# A LoRA adapter that Pawl trained for the main model.\nadapter = "{adapter_id}"\n'


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise BadInput(
            f"The adapter takes {size / 2**20:,.0f} MiB; the limit is {MAX_BYTES // 2**20}. Lower `weights.rank`."
        )


def _check(tensors: bytes) -> None:
    check_size(len(tensors))
    length = int.from_bytes(tensors[:8], "little")
    try:
        header = json.loads(tensors[8 : 8 + length])
        header.pop("__metadata__", None)
        whole = 8 + length + max(each["data_offsets"][1] for each in header.values()) == len(tensors)
    except (ValueError, TypeError, LookupError, AttributeError):
        whole = False
    if not (whole and all(name.endswith((".lora_A.weight", ".lora_B.weight")) for name in header)):
        raise BadInput("The adapter is not a whole safetensors file of LoRA matrices. Train it again.")
