"""The harness, tools, prompts and date that a recording was made with. Replays use them, so today's can change."""

from pathlib import Path

from pydantic import AwareDatetime, BaseModel

from pawl.agent.prompts import Prompts
from pawl.base.messages import ToolSpec
from pawl.store.store import Store


class PinnedTool(BaseModel, frozen=True):
    spec: ToolSpec
    group: str
    indexed: bool


class Pins(BaseModel, frozen=True):
    harness: dict[str, str]
    tools: dict[str, list[PinnedTool]]
    """The tool descriptions, by the harness module that is offered them."""
    prompts: Prompts
    now: AwareDatetime
    """The date that every turn is told."""

    @classmethod
    def read(cls, recording: Path) -> "Pins | None":
        return _File.model_validate_json(recording.read_bytes()).pins

    def first_versions(self, store: Store) -> tuple[str, str]:
        """Commit the recorded harness as the seed, for `Store.create`."""
        seed = store.versions.commit(self.harness, None, "Seed harness")
        return seed, seed


class _File(BaseModel):
    pins: Pins | None = None
