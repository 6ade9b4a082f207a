"""A Chat Completions answer, put together from its chunks. Servers differ in nearly every field."""

import json
import secrets
from dataclasses import dataclass, field
from typing import Any

from pawl.agent.models.meter import BYTES_A_TOKEN, Bill
from pawl.base.messages import Block, ModelResponse, Opaque, Stop, Text, ToolUse, Usage

MAX_BYTES = 4_000_000
"""For a server that heeds no token limit."""
STOPS: dict[str, Stop] = {"length": "cut_off", "model_length": "context_full", "content_filter": "refused"}
FAILURES = (None, "error", "abort")


@dataclass
class _Call:
    index: int | None
    id: str | None
    name: str = ""
    arguments: str = ""

    def block(self) -> ToolUse:
        """The finished call, or a `ValueError`. Its id is new, as servers leave theirs out or use one twice."""
        given = json.loads(self.arguments.strip() or "{}", parse_constant=_not_json)
        if isinstance(given, str):  # Encoded twice.
            given = json.loads(given, parse_constant=_not_json)
        if not self.name:
            raise ValueError
        call = ToolUse(
            id=f"call_{secrets.token_hex(8)}", name=self.name, input={} if given is None else given
        )
        call.model_dump_json()  # Fails on half of a surrogate pair, which the record could not store.
        return call


@dataclass
class Reply:
    tag: str
    bill: Bill = field(default_factory=Bill)
    _said: dict[str, str] = field(
        default_factory=lambda: dict.fromkeys(("content", "reasoning_content", "reasoning", "refusal"), "")
    )
    _calls: list[_Call] = field(default_factory=list)
    _finish: str | None = None
    _usage: dict[str, Any] = field(default_factory=dict)

    def add(self, chunk: dict[str, Any]) -> str:
        """Returns the text that the chunk brought."""
        self._usage = chunk.get("usage") or self._usage
        choice = (chunk.get("choices") or [{}])[0]
        self._finish = choice.get("finish_reason") or self._finish
        delta = choice.get("delta") or {}
        pieces = {kind: _text(delta.get(kind)) for kind in self._said}
        for kind, piece in pieces.items():
            self._said[kind] += piece
            self.bill.answer_bytes += len(piece.encode())
        for part in delta.get("tool_calls") or []:
            self._add_to_call(part)
        # Servers send the role at once, before the model has read anything.
        self.bill.begun = bool(self.bill.answer_bytes or self._usage)
        if self.bill.answer_bytes > MAX_BYTES:
            raise ValueError("The answer has no end.")
        return pieces["content"]

    def response(self, request_bytes: int) -> ModelResponse:
        """Raises `ValueError` if the stream ended early."""
        if self._finish in FAILURES:
            raise ValueError("The answer was not finished.")
        stop = "refused" if self._said["refusal"] else STOPS.get(self._finish, "done")
        content: list[Block] = []
        if thought := self._said["reasoning_content"]:
            content.append(Opaque(provider=self.tag, block={"reasoning_content": thought}))
        if self._said["content"]:
            content.append(Text(text=self._said["content"]))
        # Some servers say `stop` after a call. Under any other reason its arguments may be cut short.
        if stop == "done" and self._calls:
            try:
                stop, content = "tool_use", [*content, *(call.block() for call in self._calls)]
            except (ValueError, RecursionError):
                stop, content = "malformed", []
        usage = self._used(request_bytes)
        return ModelResponse(content=content, stop=stop, stop_detail=self._said["refusal"], usage=usage)

    def _add_to_call(self, part: dict[str, Any]) -> None:
        function = part.get("function") or {}
        index, id_, name = part.get("index"), part.get("id"), function.get("name")
        call = next((call for call in reversed(self._calls) if call.index == index), None)
        # Some servers send each call whole, and all under one index or none.
        if call is None or (name and call.name and (id_ not in (None, "", call.id) or _is_whole(call))):
            self._calls.append(call := _Call(index, id_))
        arguments = function.get("arguments") or ""
        piece = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.name = call.name or name or ""
        call.arguments += piece
        self.bill.answer_bytes += len(piece.encode(errors="replace")) + len(name or "")

    def _used(self, request_bytes: int) -> Usage:
        usage = self._usage
        prompt = usage.get("prompt_tokens") or request_bytes // BYTES_A_TOKEN
        details = usage.get("prompt_tokens_details") or {}
        cached = min(prompt, details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0)
        # Some servers count thinking only in the total.
        output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
        return Usage(
            input_tokens=prompt - cached,
            cache_read_tokens=cached,
            output_tokens=output or self.bill.answer_bytes // BYTES_A_TOKEN + 1,
        )


def _text(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content)
    return str(content or "").encode(errors="replace").decode()


def _is_whole(call: _Call) -> bool:
    try:
        json.loads(call.arguments)
    except ValueError:
        return False
    return True


def _not_json(constant: str) -> None:
    raise ValueError(constant)
