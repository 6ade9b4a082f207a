"""Tool calls that a model wrote as text. The user is never shown one in place of an answer."""

TYPE_CHECKING = False  # Every round starts a new Python, so a slow import is paid for again and again.
if TYPE_CHECKING:
    from typing import Any

CALL_ID = "written-as-text"
TAGS = ("<tool_call>", "<function=", "<function_calls>", "<invoke name=", "[TOOL_CALLS]")
ARGUMENTS = ("arguments", "parameters", "input", "args")
SENT_BACK = (
    "[That is a tool call written as text, so it did nothing, and the user cannot use it. Make a real call to "
    "one of your tools, or give the answer itself in plain words.]"
)
NO_TOOLS = "[No tool can be called now. Give the answer itself, in plain words.]"


def text_of(response: dict[str, "Any"]) -> str:
    return "".join(block["text"] for block in response["content"] if block["type"] == "text").strip()


def whole_call(text: str) -> dict[str, "Any"] | None:
    """The call, if the text is nothing else. One amid prose may be an example, so it is never run."""
    for wrapping in ("<tool_call>", "</tool_call>", "```json", "```"):
        text = text.strip().removeprefix(wrapping).removesuffix(wrapping)
    found = _call_at(text.strip(), 0)
    return found[0] if found and found[1] == len(text.strip()) else None


def written_call(text: str) -> str | None:
    """The name in the first call that the text holds, or the tag that opens one."""
    start = text.find("{")
    while start >= 0:
        if found := _call_at(text, start):
            return str(found[0]["name"])
        start = text.find("{", start + 1)
    return next((tag for tag in TAGS if tag in text), None)


def _call_at(text: str, start: int) -> tuple[dict[str, "Any"], int] | None:
    if not text.startswith("{", start) or '"name"' not in text[start : start + 2000]:
        return None
    import json

    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
        key = next(key for key in ARGUMENTS if key in value)
        arguments = json.loads(value[key]) if isinstance(value[key], str) else value[key]
    except (ValueError, StopIteration, RecursionError):
        return None
    is_call = isinstance(value.get("name"), str) and isinstance(arguments, dict)
    # A tool's definition has a description too.
    if is_call and value.keys() <= {"name", key, "type", "id"}:
        return {"type": "tool_use", "id": CALL_ID, "name": value["name"][:200], "input": arguments}, end
    return None
