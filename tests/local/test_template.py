from pawl.local.reply import ToolCall, split_reply
from pawl.local.request import Request
from pawl.local.template import Marker, render

TOOL = {"name": "shell", "description": "Run a command.", "input_schema": {"type": "object"}}
QUESTION = {"role": "user", "content": "What is here?"}
CALL = {"type": "tool_use", "id": "call-1", "name": "shell", "input": {"command": "ls"}}


def prompt(*messages, can_think=True, **fields):
    request = Request.model_validate({"max_tokens": 1, "messages": messages, **fields})
    return render(request, can_think=can_think)


def spelled(parts):
    return "".join(part.value if isinstance(part, Marker) else part for part in parts)


def episode(output, **result):
    block = {"type": "tool_result", "tool_use_id": "call-1", "content": output, **result}
    return QUESTION, {"role": "assistant", "content": [CALL]}, {"role": "user", "content": [block]}


def test_a_model_without_reasoning_gets_plain_chatml():
    plain = prompt(QUESTION, system="Be brief.", can_think=False)
    assert spelled(plain.preamble + plain.conversation) == (
        "<|im_start|>system\nBe brief.<|im_end|>\n"
        "<|im_start|>user\nWhat is here?<|im_end|>\n<|im_start|>assistant\n"
    )


def test_reasoning_is_switched_off_and_no_date_is_given():
    rendered = prompt(QUESTION)
    assert "Reasoning Mode: /no_think" in spelled(rendered.preamble)
    assert "Today" not in spelled(rendered.preamble)
    assert spelled(rendered.conversation).endswith("<|im_start|>assistant\n<think>\n\n</think>\n")


def test_tools_are_listed_as_in_training():
    signature = "{'name': 'shell', 'description': 'Run a command.', 'parameters': {'type': 'object'}}"
    assert f"<tools>\n{signature}\n</tools>" in spelled(prompt(QUESTION, tools=[TOOL]).preamble)


def test_the_second_call_extends_the_first_with_what_the_model_wrote():
    first, second = prompt(QUESTION, tools=[TOOL]), prompt(*episode("a.txt"), tools=[TOOL])
    assert second.preamble == first.preamble
    assert second.conversation[: len(first.conversation)] == first.conversation
    written = spelled(second.conversation[len(first.conversation) :]).partition("<|im_end|>")[0]
    assert list(split_reply([written], ["shell"])) == [ToolCall(name="shell", arguments={"command": "ls"})]


def test_a_result_names_its_tool_and_spells_out_an_error():
    text = spelled(prompt(*episode([{"type": "text", "text": "denied"}], is_error=True)).conversation)
    assert '<tool_response>\n{"name": "shell", "content": "Error: denied"}\n</tool_response>' in text


def test_no_text_can_add_a_marker():
    def markers(text):
        rendered = prompt(
            *episode(text),
            {"role": "user", "content": text},
            system=text,
            tools=[TOOL | {"description": text}],
        )
        return [part for part in rendered.preamble + rendered.conversation if isinstance(part, Marker)]

    assert all(markers(marker.value) == markers("harmless") for marker in Marker)


def test_thinking_from_another_model_is_left_out():
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "x"}
    assert prompt({"role": "assistant", "content": [thought, CALL]}) == prompt(
        {"role": "assistant", "content": [CALL]}
    )
