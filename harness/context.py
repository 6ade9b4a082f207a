"""From the record to the messages that the model sees."""

TYPE_CHECKING = False  # These are slow to import, and every round would pay for them.
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

Entry = dict[str, "Any"]

MAX_EARLIER_CHARS = 100_000
MAX_EARLIER_TURNS = 50


def recall(turn: "Any") -> tuple[list[list[Entry]], list[Entry]]:
    """As many whole earlier turns as fit, oldest first, and the current turn.

    The choice depends on the earlier turns alone. It therefore holds still during a turn, which both the
    prompt cache and the model's signed thinking need.
    """
    turns = _turns_newest_first(turn)
    current = next(turns)
    earlier: list[list[Entry]] = []
    # A token is about four characters, so earlier turns take about a quarter of the window.
    room = min(turn.context_tokens, MAX_EARLIER_CHARS)
    for entries in turns:
        if entries[-1].get("cause") == "request":
            continue  # The model's server refused that turn, and would refuse any request that holds it.
        room -= len(str(messages([entries], [])))
        if room < 0 or len(earlier) == MAX_EARLIER_TURNS:
            break
        earlier.insert(0, entries)
    return earlier, current


def _turns_newest_first(turn: "Any") -> "Iterator[list[Entry]]":
    entries: list[Entry] = []
    before = None
    while True:
        page = turn.history(before)
        for entry in reversed(page["entries"]):
            entries.insert(0, entry)
            if entry["kind"] == "user":
                yield entries
                entries = []
        if (before := page["before"]) is None:
            return


def messages(earlier: list[list[Entry]], current: list[Entry]) -> list[dict[str, "Any"]]:
    # Thinking is bound to the exact prompt that came before it, so only this turn's is still valid.
    parts = [part for entries in earlier for part in _parts(entries) if part[1]["type"] != "opaque"]
    merged: list[dict[str, Any]] = []
    for role, block in [*parts, *_parts(current)]:
        if not merged or merged[-1]["role"] != role:
            merged.append({"role": role, "content": []})
        merged[-1]["content"].append(block)
    return merged


def _parts(entries: list[Entry]) -> "Iterator[tuple[str, dict[str, Any]]]":
    """Each block with its role. Every tool call is followed by a result, even if its turn was cut short."""
    for index, entry in enumerate(entries):
        kind = entry["kind"]
        if kind == "user":
            yield "user", _text(entry["text"])
        elif kind == "notice":
            yield "user", _text(f"[{entry['text']}]")
        elif kind == "reply":
            yield "assistant", _text(entry["text"])
        elif kind == "failure":
            yield "assistant", _text(f"[This turn failed. {entry['text']}]")
        elif kind == "model" and entry["stop"] in ("tool_use", "paused"):
            yield from (("assistant", block) for block in entry["content"])
            calls = [block for block in entry["content"] if block["type"] == "tool_use"]
            yield from (("user", _result(call, entries[index:])) for call in calls)


def _result(call: dict[str, "Any"], later: list[Entry]) -> dict[str, "Any"]:
    found = (entry for entry in later if entry["kind"] == "tool" and entry["call_id"] == call["id"])
    result = next(found, {"content": "This call did not finish.", "is_error": True})
    # Some servers ignore `is_error`, so the text says it too.
    content = f"Error: {result['content']}" if result["is_error"] else result["content"]
    return {
        "type": "tool_result",
        "tool_use_id": call["id"],
        "content": content,
        "is_error": result["is_error"],
    }


def _text(text: str) -> dict[str, "Any"]:
    return {"type": "text", "text": text}
