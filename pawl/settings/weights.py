"""The `weights` section: how a LoRA adapter is trained, and for which model."""

from pathlib import Path

from pydantic import BaseModel, Field, PositiveInt


class Base(BaseModel, frozen=True):
    """A model that can be given an adapter."""

    name: str = Field(description="A Hugging Face name or a folder.")
    id: str = Field(description="For a folder, it changes with the files.")
    embedded: bool = Field(description="Otherwise vLLM serves it.")


class Recipe(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    rank: PositiveInt = Field(default=8, le=64, description="The LoRA rank. Alpha is twice the rank.")
    learning_rate: float = Field(
        default=5e-4, gt=0, le=0.01, description="For AdamW, with a warm-up and a linear decay."
    )
    epochs: PositiveInt = Field(default=3, le=50, description="How many passes are made over the examples.")
    batch: PositiveInt = Field(default=8, le=256, description="How many examples go into one step.")
    max_tokens: int = Field(
        default=2048, ge=64, le=32_768, description="An example with more tokens is left out."
    )
    device: str = Field(
        default="cpu", pattern=r"^(cpu|mps|cuda(:\d+)?)$", description="`cpu`, `mps`, `cuda` or `cuda:N`."
    )


class WeightsSettings(Recipe, frozen=True):
    takes: PositiveInt = Field(
        default=2,
        le=16,
        description="How often each practice case is tried, to find a passing episode to learn from.",
    )
    min_examples: PositiveInt = Field(default=16, description="With fewer examples, nothing is trained.")
    max_examples: PositiveInt = Field(
        default=400, le=10_000, description="The most examples that an adapter learns from."
    )
    vllm: bool = Field(default=False, description="The main model's server has vLLM's adapter API.")
    base: str | None = Field(
        default=None,
        min_length=1,
        description="The model's checkpoint, if the server knows it by another name.",
    )
    folder: Path | None = Field(
        default=None,
        description="Where adapters are written for the server to read. By default `adapters` in the home.",
    )

    def folder_for(self, home: Path) -> Path:
        return home / (self.folder or Path("adapters")).expanduser()

    @property
    def recipe(self) -> Recipe:
        return Recipe(**self.model_dump(include=set(Recipe.model_fields)))


ADAPTER_PREFIX = "pawl-lora-"
"""The start of an adapter's model name. A request for any other name gets the base model."""
