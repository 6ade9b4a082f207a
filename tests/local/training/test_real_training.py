"""With the `local` and `train` extras: peft and llama.cpp for real, on tiny models with random weights."""

import json
import shutil
import subprocess

import pytest

from pawl.local.training import why_unavailable
from pawl.settings.weights import Base, Recipe
from pawl.store.versions import weights

if why := why_unavailable(Base(name="any", id="", embedded=True)):
    pytest.skip(why, allow_module_level=True)

import huggingface_hub
import torch
import transformers

from benchmarks.weights.agreement import compare
from pawl.base.errors import NotReady
from pawl.base.messages import Message, ModelRequest, Text, ToolUse
from pawl.local import prepare
from pawl.local.errors import InvalidRequest
from pawl.local.generator import Generator
from pawl.local.network import Network
from pawl.local.request import Request
from pawl.local.training import fitting, launch, rendering
from pawl.local.training.job import JOB_FILE, OUTCOME_FILE, Example, Job, Outcome
from pawl.local.training.packing import Tokens, pack
from pawl.settings.weights import ADAPTER_PREFIX

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
RECIPE = Recipe(learning_rate=0.01, epochs=4, batch=2, max_tokens=64)
ROWS = [Tokens([*range(100, 120), 200 + number], [300 + number, 400, 2]) for number in range(4)]


def example(question, *answer):
    request = ModelRequest(system="Hi.", messages=[Message(role="user", content=[Text(text=question)])])
    return Example(
        kind="turn", source="", request=request, answer=Message(role="assistant", content=list(answer))
    )


@pytest.fixture(scope="module", params=["llama", "smollm3"])
def base(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    config = transformers.AutoConfig.for_model(
        request.param,
        vocab_size=49152,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=4,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.1,
        tie_word_embeddings=True,
        bos_token_id=1,
        eos_token_id=2,
        pad_token_id=2,
    )
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    shutil.copy(huggingface_hub.hf_hub_download(TOKENIZER, "tokenizer.json"), folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield str(folder)


@pytest.fixture(scope="module")
def network(base):
    return Network(prepare.prepare(base, print), 128)


def test_a_packed_row_has_the_gradients_of_separate_ones(base, tmp_path, monkeypatch):
    def gradients(rows):
        model = fitting.load(base, RECIPE)
        sum(fitting.summed_loss(model, row) for row in rows).backward()
        return torch.cat([each.grad.flatten() for each in model.parameters() if each.requires_grad])

    together, apart = list(pack(ROWS, 64)), list(pack(ROWS, 0))
    assert (len(together), len(apart)) == (1, 4)
    expected = gradients(apart)
    torch.testing.assert_close(gradients(together), expected, atol=1e-4, rtol=1e-3)

    monkeypatch.setattr(fitting, "RECOMPUTE_FROM_PARAMETERS", 0)
    monkeypatch.setattr(fitting, "HALF_PRECISION_FROM_PARAMETERS", 0)
    transformers.AutoModelForCausalLM.from_pretrained(base).bfloat16().save_pretrained(tmp_path)
    base = str(tmp_path)
    assert fitting.load(base, RECIPE).dtype == torch.bfloat16
    assert torch.cosine_similarity(gradients(together), expected, dim=0) > 0.98


def test_a_run_that_goes_on_from_a_checkpoint_ends_the_same(base, tmp_path, monkeypatch):
    def stop_halfway(done):
        if done == 0.5:
            raise KeyboardInterrupt

    monkeypatch.setattr(fitting, "CHECKPOINT_SECONDS", 0)
    (tmp_path / "whole").write_text("spoilt")
    whole, resumed, reported = fitting.load(base, RECIPE), fitting.load(base, RECIPE), []
    losses = fitting.fit(whole, ROWS, RECIPE, tmp_path / "whole", print)
    with pytest.raises(KeyboardInterrupt):
        fitting.fit(fitting.load(base, RECIPE), ROWS, RECIPE, tmp_path / "cut", stop_halfway)
    assert fitting.fit(resumed, ROWS, RECIPE, tmp_path / "cut", reported.append) == pytest.approx(losses)
    assert (reported[0], losses[-1] < losses[0]) == (0.5, True)
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())


def test_llama_cpp_agrees_with_peft_and_keeps_adapters_apart(base, network, tmp_path):
    model = fitting.load(base, RECIPE)
    fitting.fit(model, ROWS, RECIPE, tmp_path / "checkpoint", print)
    fitting.save(model, tmp_path)
    found = compare(base, tmp_path, network, ROWS)
    assert found["adapter in both"].divergence < found["adapter in peft only"].divergence / 100, found

    engine, name = Generator(network, seed=1), f"{ADAPTER_PREFIX}one"
    engine.load_adapter(name, tmp_path)

    def ask(model):
        asked = Request(
            model=model, messages=[{"role": "user", "content": "Hi"}], max_tokens=6, temperature=0
        )
        generation = engine.generate(asked, lambda: False)
        return "".join(generation.pieces), generation.progress.cached_tokens > 0

    (plain, adapted, *again), cached = zip(*map(ask, ["", name, "", name]), strict=True)
    assert (plain != adapted, again, cached) == (True, [plain, adapted], (False, False, True, True))
    engine.unload_adapter(name)
    assert ask("")[0] == plain

    config = json.loads((tmp_path / weights.CONFIG_FILE).read_text())
    (tmp_path / weights.CONFIG_FILE).write_text(json.dumps(config | {"use_rslora": True}))
    for folder in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InvalidRequest, match="not a plain LoRA adapter"):
            engine.load_adapter(name, folder)


def test_for_vllm_the_checkpoints_own_template_is_used():
    tokenizer = transformers.AutoTokenizer.from_pretrained(TOKENIZER)
    tokens = rendering.for_vllm(tokenizer, example("Ping", Text(text="Pong")))
    assert tokenizer.decode(tokens.prompt).endswith("user\nPing<|im_end|>\n<|im_start|>assistant\n")
    assert len(fitting.revision(TOKENIZER)) == 40
    assert tokenizer.decode(tokens.answer) == "Pong<|im_end|>"
    assert rendering.for_vllm(tokenizer, example("Ping", ToolUse(id="1", name="pong", input={}))) is None


@pytest.mark.parametrize("base", ["smollm3"], indirect=True)
async def test_the_trainers_process_trains_refuses_and_ends_with_its_parent(base, tmp_path):
    async def run(job):
        async with launch.training(job, tmp_path, tmp_path / "log", give_way=False) as trainer:
            while not await trainer.has_finished(1):
                pass

    examples = [example("Ping", Text(text="Pong")), example("long " * 99, Text(text="Yes"))]
    job = Job(base=Base(name=base, id="", embedded=True), recipe=RECIPE, min_examples=1, examples=examples)
    await run(job)
    assert Outcome.model_validate_json((tmp_path / OUTCOME_FILE).read_bytes()).used == [0]
    with pytest.raises(NotReady, match="Fewer than 2 examples fit"):
        await run(job.model_copy(update={"min_examples": 2}))

    (tmp_path / OUTCOME_FILE).unlink()
    (tmp_path / JOB_FILE).write_text(job.model_dump_json())
    orphan = subprocess.run([*launch.COMMAND, tmp_path], stdin=subprocess.DEVNULL, check=False)
    assert (orphan.returncode, (tmp_path / OUTCOME_FILE).exists()) == (1, False)
