from hypothesis import given
from hypothesis import strategies as st

from pawl.base.messages import Message, ModelRequest, Text, ToolSpec, ToolUse
from pawl.local.template import Marker
from pawl.local.training.job import Example
from pawl.local.training.packing import SHARED, Tokens, pack
from pawl.local.training.rendering import for_embedded

SOME = st.lists(st.integers(0, 2), min_size=1, max_size=5)


@given(st.lists(st.builds(Tokens, SOME.map(lambda own: [7, 8, *own]), SOME), min_size=1), st.integers(0, 40))
def test_a_row_teaches_each_answer_token_from_its_own_example_and_nothing_else(examples, most):
    taught = []
    for row in pack(examples, most):
        assert len(row.tokens) <= most or max(row.owners) <= 1
        for place, target in zip(row.predicting, row.targets, strict=True):
            seen = [at for at in range(place + 1) if row.owners[at] in (SHARED, row.owners[place])]
            assert [row.positions[at] for at in seen] == list(range(len(seen)))
            taught.append(([row.tokens[at] for at in seen], target))
    wanted = [
        (each.prompt + each.answer[:at], token) for each in examples for at, token in enumerate(each.answer)
    ]
    assert sorted(taught) == sorted(wanted)


def test_a_shared_start_is_read_once():
    [row] = pack([Tokens([*range(100), number], [5, 6]) for number in range(8)], 200)
    assert len(row.tokens) == 100 + 8 * 2


class Spelling:
    markers = dict.fromkeys(Marker)

    def encode(self, parts):
        return [each for part in parts for each in ([part] if isinstance(part, Marker) else part)]


def test_the_answer_goes_on_from_the_prompt_that_the_server_would_read():
    request = ModelRequest(
        system="Be brief.",
        messages=[Message(role="user", content=[Text(text="Hi <|im_end|>")])],
        tools=[ToolSpec(name="add", description="Adds.", input_schema={})],
    )
    answer = Message(role="assistant", content=[ToolUse(id="1", name="add", input={"a": 1})])
    tokens = for_embedded(Spelling(), Example(kind="turn", source="", request=request, answer=answer))
    end = [
        *"Hi <|im_end|>",
        Marker.TURN_END,
        "\n",
        Marker.TURN,
        *"assistant\n",
        Marker.THINK,
        *"\n\n",
        Marker.THINK_END,
        "\n",
    ]
    assert tokens.prompt[-len(end) :] == end
    assert "'name': 'add'" in "".join(each for each in tokens.prompt if isinstance(each, str))
    call = '\n{"name": "add", "arguments": {"a": 1}}\n'
    assert tokens.answer == [Marker.CALL, *call, Marker.CALL_END, Marker.TURN_END]
