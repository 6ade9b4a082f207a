"""Turns a peft LoRA adapter into the GGUF file that llama.cpp loads."""

from pathlib import Path
from typing import Literal

import gguf
import numpy as np
from gguf.utility import SafetensorsLocal
from pydantic import BaseModel, Field, PositiveFloat

from pawl.local.convert import STORED_TYPES, interleave_halves
from pawl.local.errors import InvalidRequest
from pawl.store.versions.weights import CONFIG_FILE, MAX_BYTES, TENSORS_FILE

MATRICES = {".lora_A.weight": "lora_a", ".lora_B.weight": "lora_b"}


class LoraConfig(BaseModel, frozen=True):
    """The peft settings that can be converted. With others, llama.cpp would scale the matrices differently."""

    peft_type: Literal["LORA"]
    lora_alpha: PositiveFloat
    use_rslora: Literal[False] = False
    alpha_pattern: dict[str, float] = Field(default={}, max_length=0)


class Shape(BaseModel, frozen=True):
    architecture: str
    layers: int
    heads: int
    key_value_heads: int


def convert_adapter(folder: Path, target: Path, base: Shape) -> None:
    """Write the adapter as GGUF, or raise `InvalidRequest`. Whether it fits the base is for llama.cpp to say."""
    try:
        _convert(folder, target, base)
    except (OSError, ValueError, LookupError) as error:
        cause = " ".join(str(error).split())[:200]
        raise InvalidRequest(
            f"{folder} is not a plain LoRA adapter with {CONFIG_FILE} and {TENSORS_FILE} ({cause})."
        ) from error


def _convert(folder: Path, target: Path, base: Shape) -> None:
    if sum((folder / name).stat().st_size for name in (CONFIG_FILE, TENSORS_FILE)) > MAX_BYTES + 2**20:
        raise ValueError(f"it is over {MAX_BYTES // 2**20} MiB")
    config = LoraConfig.model_validate_json((folder / CONFIG_FILE).read_bytes())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH[base.architecture.upper()], base.layers)
    rotated = {"attn_q": base.heads, "attn_k": base.key_value_heads}
    writer = gguf.GGUFWriter(target, base.architecture)
    writer.add_type(gguf.GGUFType.ADAPTER)
    writer.add_string(gguf.Keys.Adapter.TYPE, "lora")
    writer.add_float32(gguf.Keys.Adapter.LORA_ALPHA, config.lora_alpha)
    for original, source in SafetensorsLocal(folder / TENSORS_FILE).tensors.items():
        module, dot, rest = original.removeprefix("base_model.model.").partition(".lora_")
        if (name := names.get_name(module)) is None or (matrix := MATRICES.get(dot + rest)) is None:
            raise ValueError(f"the model has no place for {original}")
        rows = np.asarray(source.mmap_bytes()).reshape(source.shape[0], -1)
        # B's rows are the projection's outputs, which the base's converter has put in another order.
        if matrix == "lora_b" and (heads := rotated.get(name.rpartition(".")[2])):
            rows = interleave_halves(rows, heads)
        values = gguf.dequantize(rows, STORED_TYPES[source.dtype])
        writer.add_tensor(f"{name}.weight.{matrix}", np.ascontiguousarray(values, np.float32))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()
