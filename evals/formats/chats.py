"""Converts a list of chat messages, as Inspect AI, OpenAI evals and promptfoo write it, to one case's turns."""

import re
from typing import Any

from evals.formats.problems import Problem, Unsupported, shown
from evals.formats.values import as_list, as_text, line_of

_SPEAKERS = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
# OpenAI evals gives worked examples as system messages with these names.
_EXAMPLES = {"example_user": "user", "example_assistant": "assistant"}
_JSON_CHAT = re.compile(r'\s*\[\s*\{\s*"(?:role|content)"\s*:')


def is_json_chat(text: object) -> bool:
    return isinstance(text, str) and bool(_JSON_CHAT.match(text))


def chat_fields(messages: list[Any]) -> dict[str, Any]:
    """A case's `input` and `earlier`. System text goes ahead of the user's, as the harness owns the system prompt."""
    spoken = [_spoken(message) for message in messages]
    turns: list[tuple[str, list[str]]] = []
    for speaker, text in spoken:
        if speaker == "system" or not text:
            continue
        if not turns or turns[-1][0] != speaker:
            turns.append((speaker, []))
        turns[-1][1].append(text)
    turns = turns or [("user", [])]  # Many OpenAI evals ask their whole question as the system.
    if turns[0][0] != "user" or turns[-1][0] != "user":
        raise Unsupported("a conversation must start and end with the user. Remove the assistant's message.")
    turns[0][1][:0] = [text for speaker, text in spoken if speaker == "system" and text]
    *earlier, last = ["\n\n".join(texts) for _, texts in turns]
    pairs = zip(earlier[::2], earlier[1::2], strict=True)
    exchanges = [{"user": user, "assistant": assistant} for user, assistant in pairs]
    return {"input": last, "earlier": exchanges} if exchanges else {"input": last}


def _spoken(message: object) -> tuple[str, str]:
    line = line_of(message)
    if not isinstance(message, dict) or "role" not in message:
        raise Problem("the input must be text, or messages that each have a `role` and `content`.", line)
    role = as_text(message["role"], "`role`").strip().lower()
    if role in ("tool", "function") or message.get("tool_calls") or message.get("function_call"):
        raise Unsupported("earlier tool calls cannot be replayed. Give the case `fixtures` instead.", line)
    if role not in _SPEAKERS:
        raise Problem(f"{shown(role)} is not a role. Use system, user or assistant.", line)
    if message.get("content") is None:
        raise Problem("a message has no `content`. Add it.", line)
    text = "\n".join(_text_of(part, line) for part in as_list(message["content"]))
    return _EXAMPLES.get(str(message.get("name")), _SPEAKERS[role]), text.strip()


def _text_of(part: object, line: int | None) -> str:
    if not isinstance(part, dict):
        return as_text(part, "`content`")
    if part.get("type", "text") not in ("text", "input_text", "output_text"):
        raise Unsupported(f"a message holds {shown(part['type'])}, and cases are text only. Remove it.", line)
    return as_text(part.get("text"), "a message's `text`")
