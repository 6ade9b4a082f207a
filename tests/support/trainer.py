"""Stands in for the trainer's process: `trainer.py NOTES FOLDER`. It waits for as long as NOTES/hold exists."""

import json
import os
import sys
import time
from pathlib import Path


def safetensors(knows, name="layer.lora_A.weight"):
    header = {
        "__metadata__": {"knows": knows},
        name: {"dtype": "F16", "shape": [1, 1], "data_offsets": [0, 2]},
    }
    encoded = json.dumps(header).encode()
    return len(encoded).to_bytes(8, "little") + encoded + bytes(2)


def main(notes, folder):
    examples = json.loads((folder / "job.json").read_text())["examples"]
    (notes / "draft").write_text(json.dumps({"pid": os.getpid(), "environment": dict(os.environ)}))
    (notes / "draft").replace(notes / "started")
    print(0.5, flush=True)
    while (notes / "hold").exists():
        time.sleep(0.01)
    (folder / "adapter_model.safetensors").write_bytes(safetensors(f"{len(examples)} examples"))
    (folder / "adapter_config.json").write_text("{}")
    outcome = {"revision": None, "used": list(range(len(examples))), "losses": [1]}
    (folder / "outcome.json").write_text(json.dumps(outcome))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))
