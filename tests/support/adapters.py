"""Adapters without a model, and a stand-in for vLLM. They test machinery, and say nothing about real gains.

The stand-in follows vLLM's published API for LoRA adapters. It reads an adapter's folder when it is loaded.
"""

import json
from datetime import UTC, datetime
from pathlib import Path

from pawl.settings.weights import Base, Recipe
from pawl.store.versions import weights
from tests.support.chat_server import ChatServer, chunks
from tests.support.model_server import Raw
from tests.support.trainer import safetensors

MODEL = "org/base"
ON_VLLM = {"model": MODEL, "provider": {"protocol": "openai"}, "weights": {"vllm": True}}


def add_adapter(store, knows="nothing", base=MODEL, turns=(), episodes=()):
    """Returns the files of a version that names it."""
    adapter = weights.Adapters(store.artifacts).add(
        safetensors(knows),
        base=Base(name=base, id=base, embedded=False),
        revision=None,
        config={"peft_type": "LORA"},
        recipe=Recipe(),
        change="change-0",
        trained_at=datetime.now(UTC),
        turns=list(turns),
        episodes=list(episodes),
        losses=[],
    )
    return {weights.PATH: weights.naming(adapter)}


def _error(status, kind, message):
    return Raw(status, json.dumps({"error": {"message": message, "type": kind, "code": status}}))


class Vllm(ChatServer):
    """With an adapter it says what that adapter knows."""

    def __init__(self):
        super().__init__()
        self.url += "/v1"
        self.loaded, self.takes_adapters = {}, True

    def default(self, request):
        if request.path == "/v1/chat/completions":
            if request["model"] in self.loaded:
                return chunks({"content": f"I know {self.loaded[request['model']]}."})
            if request["model"] == MODEL:
                return super().default(request)
            return _error(404, "NotFoundError", f"The model `{request['model']}` does not exist.")
        name = request.get("lora_name")
        if self.takes_adapters and request.path == "/v1/load_lora_adapter":
            return self._load(name, Path(request["lora_path"]))
        if self.takes_adapters and request.path == "/v1/unload_lora_adapter":
            if self.loaded.pop(name, None) is None:
                return _error(404, "NotFoundError", f"The lora adapter '{name}' cannot be found.")
            return Raw(200, f"Success: LoRA adapter '{name}' removed successfully.")
        return Raw(404, '{"detail":"Not Found"}')

    def _load(self, name, folder):
        if name in self.loaded:
            return _error(400, "InvalidUserInput", f"The lora adapter '{name}' has already been loaded.")
        if not (folder / "adapter_config.json").is_file():
            return _error(404, "NotFoundError", f"No adapter found for {folder}")
        tensors = (folder / "adapter_model.safetensors").read_bytes()
        self.loaded[name] = json.loads(tensors[8 : 8 + int.from_bytes(tensors[:8], "little")])[
            "__metadata__"
        ]["knows"]
        return Raw(200, f"Success: LoRA adapter '{name}' added successfully.")
