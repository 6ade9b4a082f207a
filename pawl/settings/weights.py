"""The `weights` section: how a LoRA adapter is trained, and for which model."""

from pathlib import Path

from pydantic import BaseModel, Field, PositiveInt


class Base(BaseModel, frozen=True):
    """A model that can be given an adapter."""

    name: str = Field(description="A Hugging Face name or a folder.")
    id: str = Field(description="For a folder, it changes with the files.")
    embedded: bool = Field(description="Otherwise vLLM serves it.")


class Recipe(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    rank: PositiveInt = Field(default=8, le=64)
    learning_rate: float = Field(default=5e-4, gt=0, le=0.01)
    epochs: PositiveInt = Field(default=3, le=50)
    batch: PositiveInt = Field(default=8, le=256)
    max_tokens: int = Field(default=2048, ge=64, le=32_768, description="A longer example is left out.")
    device: str = Field(default="cpu", pattern=r"^(cpu|mps|cuda(:\d+)?)$")


class WeightsSettings(Recipe, frozen=True):
    takes: PositiveInt = Field(default=2, le=16, description="Tries at each practice case.")
    min_examples: PositiveInt = 16
    max_examples: PositiveInt = Field(default=400, le=10_000)
    vllm: bool = Field(default=False, description="The main model's server has vLLM's adapter API.")
    base: str | None = Field(default=None, min_length=1, description="Its checkpoint, if not `model`.")
    folder: Path | None = Field(default=None, description="Where the server reads adapters from.")

    def folder_for(self, home: Path) -> Path:
        return home / (self.folder or Path("adapters")).expanduser()

    @property
    def recipe(self) -> Recipe:
        return Recipe(**self.model_dump(include=set(Recipe.model_fields)))


ADAPTER_PREFIX = "pawl-lora-"
"""A request for a model of any other name gets the base."""
