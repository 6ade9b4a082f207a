"""What a recording was made with, beside its model. It is replayed with the same, so today's can change freely."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import AwareDatetime, BaseModel

from runtime.prompts import Prompts
from runtime.signatures import Signature
from substrate.messages import ToolSpec
from substrate.store import SEED, Store
from substrate.trees import read_directory

if TYPE_CHECKING:
    from runtime.context import Tool


class PinnedTool(BaseModel, frozen=True):
    spec: ToolSpec
    group: str
    indexed: bool


class Pins(BaseModel, frozen=True):
    harness: dict[str, str]
    tools: dict[str, list[PinnedTool]]
    """By the module of the harness that is offered them."""
    prompts: Prompts
    now: AwareDatetime
    """The date that every turn is told."""

    @classmethod
    def of_today(cls, builtins: Mapping[str, Iterable["Tool"]]) -> Self:
        tools = {
            entry: [
                PinnedTool(spec=each.signature.spec, group=each.group, indexed=each.indexed)
                for each in listed
            ]
            for entry, listed in builtins.items()
        }
        return cls(harness=read_directory(SEED).files, tools=tools, prompts=Prompts(), now=datetime.now(UTC))

    @classmethod
    def read(cls, recording: Path) -> "Pins | None":
        return _File.model_validate_json(recording.read_bytes()).pins

    def first_versions(self, store: Store) -> tuple[str, str]:
        """For `Store.create`."""
        seed = store.versions.commit(self.harness, None, "Seed harness")
        return seed, seed

    def as_described(self, builtins: Iterable["Tool"], entry: str) -> list["Tool"]:
        """Today's code under the recorded descriptions, in their order. A tool that came later is left out."""
        today = {tool.signature.name: tool for tool in builtins}
        return [
            replace(
                tool, signature=_described(tool.signature, each.spec), group=each.group, indexed=each.indexed
            )
            for each in self.tools[entry]
            if (tool := today.get(each.spec.name))
        ]


class _File(BaseModel):
    pins: Pins | None = None


def _described(signature: Signature, spec: ToolSpec) -> Signature:
    return replace(signature, description=spec.description, schema=spec.input_schema)
