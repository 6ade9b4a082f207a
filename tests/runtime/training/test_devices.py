"""`weights.device`. Needs the `train` extra, and most of it a GPU, but no network."""

import pytest

from runtime.training import why_unavailable
from substrate import weights

if why := why_unavailable(weights.Base(name="any", id="", embedded=False)):
    pytest.skip(why, allow_module_level=True)

import safetensors.torch
import torch
import transformers

from runtime.training import fitting
from runtime.training.packing import Tokens
from substrate.errors import BadInput

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
ROWS = [Tokens([*range(100, 120), 200 + number], [300 + number, 400, 2]) for number in range(4)]


@pytest.fixture
def train(tmp_path):
    sizes = {"vocab_size": 512, "hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 4}
    tokens = {"bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 2}
    config = transformers.AutoConfig.for_model("smollm3", num_attention_heads=4, **sizes, **tokens)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path / "base")

    def run(device, name, report=print):
        recipe = weights.Recipe(learning_rate=0.01, epochs=4, batch=2, max_tokens=64, device=device)
        (folder := tmp_path / name).mkdir(exist_ok=True)
        with fitting.using(device):
            model = fitting.load(str(tmp_path / "base"), recipe)
            assert model.device.type == device
            losses = fitting.fit(model, ROWS, recipe, folder / "checkpoint", report)
            fitting.save(model, folder)
        tensors = safetensors.torch.load_file(folder / weights.TENSORS_FILE)
        return losses, torch.cat([tensors[key].flatten().float() for key in sorted(tensors)])

    return run


def test_a_device_that_is_not_there_is_refused_with_the_remedy(train):
    with pytest.raises(BadInput, match=r"cannot use cuda:99: \S.*Change `weights.device`"):
        train("cuda:99", "absent")


@needs_cuda
def test_a_full_device_is_named_with_the_remedy(train):
    def ask_for_too_much(_):
        torch.empty(2**45, device="cuda")

    with pytest.raises(BadInput, match="too little memory free on cuda"):
        train("cuda", "full", ask_for_too_much)


@needs_cuda
@pytest.mark.parametrize("stopped", [False, True])
def test_a_gpu_learns_what_the_cpu_does(train, stopped, monkeypatch):
    def stop_halfway(done):
        if done == 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    if stopped:
        with pytest.raises(KeyboardInterrupt):
            train("cuda", "gpu", stop_halfway)
    reported = []
    losses, adapter = train("cuda", "gpu", reported.append)
    expected_losses, expected = train("cpu", "cpu")
    assert (reported[0], losses[-1] < losses[0]) == (0.5 if stopped else 0, True)
    assert losses == pytest.approx(expected_losses, rel=1e-3)
    assert (adapter - expected).norm() < 0.01 * expected.norm()
