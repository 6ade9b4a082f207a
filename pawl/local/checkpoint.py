"""The JSON files of a Hugging Face checkpoint, and which checkpoints can be converted."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, JsonValue, ValidationError, model_validator

from pawl.local.errors import LocalModelError

ARCHITECTURES = ("smollm3", "llama")
REMEDY = "Choose a SmolLM3 or SmolLM2 model, or give the path of a .gguf file."

File = TypeVar("File", bound=BaseModel)


class Rope(BaseModel, frozen=True):
    rope_theta: float


class Config(BaseModel, frozen=True):
    model_type: str
    vocab_size: int
    max_position_embeddings: int
    num_hidden_layers: int
    hidden_size: int
    intermediate_size: int
    num_attention_heads: int
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    rms_norm_eps: float
    rope_theta: float = 10_000
    rope_parameters: Rope | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unsupported(cls, fields: Any) -> Any:
        # Ahead of validation, because other architectures name their fields differently.
        if not isinstance(fields, dict):
            return fields
        if (architecture := fields.get("model_type")) not in ARCHITECTURES:
            raise LocalModelError(
                f"The architecture {architecture!r} cannot be converted, only smollm3 and llama. {REMEDY}"
            )
        rope = fields.get("rope_scaling") or fields.get("rope_parameters") or {}
        if (scaling := rope.get("rope_type", rope.get("type", "default"))) != "default":
            raise LocalModelError(f"The RoPE scaling {scaling!r} cannot be converted. {REMEDY}")
        return fields

    @property
    def key_value_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def rope_base(self) -> float:
        return self.rope_parameters.rope_theta if self.rope_parameters else self.rope_theta


class Sampling(BaseModel, frozen=True):
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None


class AddedToken(BaseModel, frozen=True):
    id: int
    content: str


class BytePairs(BaseModel, frozen=True):
    vocab: dict[str, int]
    merges: list[str] | list[tuple[str, str]]


class Tokenizer(BaseModel, frozen=True):
    model: BytePairs
    added_tokens: list[AddedToken]
    pre_tokenizer: JsonValue

    def splitting_rule(self) -> str:
        """llama.cpp's name for how text is cut into words, told apart by the treatment of digits."""
        steps = json.dumps(self.pre_tokenizer)
        if "ByteLevel" in steps and r"\\p{N}{1,3}" in steps:
            return "llama-bpe"
        if "ByteLevel" in steps and '"individual_digits": true' in steps:
            return "smollm"
        raise LocalModelError(f"The model's tokenizer is of a kind that cannot be converted. {REMEDY}")

    def end_of_turn(self) -> int:
        for token in self.added_tokens:
            if token.content == "<|im_end|>":
                return token.id
        raise LocalModelError(f"The model does not use the ChatML format (<|im_end|>). {REMEDY}")


def read_json(path: Path, shape: type[File]) -> File:
    try:
        return shape.model_validate_json(path.read_bytes())
    except FileNotFoundError as error:
        raise LocalModelError(f"{path} is missing. Name a complete Hugging Face checkpoint.") from error
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise LocalModelError(f"{path} is not as expected ({where}: {first['msg']}). {REMEDY}") from error
