"""Puts a Chat Completions answer together from its chunks. Servers differ in nearly every field."""

import json
from dataclasses import dataclass
from typing import Any

from pawl.agent.models.meter import BYTES_A_TOKEN, Bill
from pawl.agent.models.model import DISCARD
from pawl.agent.models.openai_client import split_usage, storable, tool_use
from pawl.base.messages import Block, ModelRequest, ModelResponse, Opaque, Stop, Text, Usage

REASONING = ("reasoning_details", "reasoning_content", "reasoning", "extra_content")
"""The fields in which servers give a message's reasoning. The first that one uses goes back to it."""
OF_NEXT_CALL = "call_extra_content"
"""Names an opaque block that holds Gemini's signature for the call after it."""

STOPS: dict[str, Stop] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), "cut_off"),
    **dict.fromkeys(("model_length", "model_context_window_exceeded"), "context_full"),
    **dict.fromkeys(("content_filter", "refusal", "safety", "recitation", "sensitive"), "refused"),
    **dict.fromkeys(("prohibited_content", "blocklist", "spii", "language", "escalation"), "refused"),
    **dict.fromkeys(("image_safety", "image_prohibited_content", "image_recitation"), "refused"),
    **dict.fromkeys(("function_call_filter", "malformed_function_call", "malformed_response"), "malformed"),
    **dict.fromkeys(("unexpected_tool_call", "too_many_tool_calls"), "malformed"),
}
FAILURES = (
    *("", "error", "abort", "aborted", "network_error", "insufficient_system_resource"),
    *("other", "missing_thought_signature"),
)

TAGS = {"<think>": "</think>", "<thought>": "</thought>"}
LONE_END = "\n</think>"
"""Where the chat template wrote the opening tag, only this shows that what came before was thinking."""


@dataclass
class _Call:
    index: int | None
    id: str | None
    name: str = ""
    arguments: str = ""
    extra_content: Any = None

    @property
    def is_whole(self) -> bool:
        try:
            json.loads(self.arguments)
        except ValueError:
            return False
        return True


class ChatReply:
    def __init__(self, tag: str, request: ModelRequest, bill: Bill) -> None:
        self._tag, self._bill = tag, bill
        # An answer may quote a tag that the model was shown.
        shown = request.model_dump_json(include={"system", "messages"})
        self._text = ThinkTags(expects_lone_end="</think>" not in shown)
        self._said = dict.fromkeys(("reasoning_content", "reasoning", "refusal"), "")
        self._details: list[dict[str, Any]] = []
        self._extra_content: Any = None
        self._calls: list[_Call] = []
        self._finish = ""
        self._usage: dict[str, Any] = {}

    def add(self, event: dict[str, Any]) -> list[str]:
        self._usage = event.get("usage") or self._usage
        choice = (event.get("choices") or [{}])[0]
        self._finish = choice.get("finish_reason") or self._finish
        delta = choice.get("delta") or {}
        pieces = {kind: _text(delta.get(kind)) for kind in ("content", *self._said)}
        self._bill.answer_bytes += sum(len(piece.encode()) for piece in pieces.values())
        for kind in self._said:
            self._said[kind] += pieces[kind]
        for detail in delta.get("reasoning_details") or []:
            self._add_detail(detail)
        self._extra_content = delta.get("extra_content") or self._extra_content
        for part in delta.get("tool_calls") or []:
            self._add_to_call(part)
        # Servers send the role at once, before the model has read anything.
        self._bill.begun = bool(self._bill.answer_bytes or self._usage)
        return self._text.add(pieces["content"])

    def response(self, request_bytes: int) -> ModelResponse:
        # Some write it in capitals, or add their own reason after a colon.
        finish = self._finish.partition(":")[0].lower()
        if finish in FAILURES:
            raise ValueError("The answer was not finished.")
        stop = "refused" if self._said["refusal"] else STOPS.get(finish, "done")
        # A tag that was never closed, in an answer that ended by itself, opened no thinking.
        text = self._text.answer or (self._text.held.strip() if stop == "done" and not self._calls else "")
        content: list[Block] = [*self._reasoning(), *([Text(text=text)] if text else [])]
        # Some servers say `stop` after a call. Under any other reason its arguments may be cut short.
        if stop == "done" and self._calls:
            try:
                stop, content = "tool_use", [*content, *self._call_blocks()]
            except (ValueError, RecursionError):
                stop = "malformed"
        return ModelResponse(
            content=[] if stop == "malformed" else content,
            stop=stop,
            stop_detail=self._said["refusal"],
            usage=self._used(request_bytes),
        )

    def _reasoning(self) -> list[Block]:
        given = {**self._said, "reasoning_details": self._details, "extra_content": self._extra_content}
        name = next((name for name in REASONING if given[name]), None)
        return [Opaque(provider=self._tag, block={name: given[name]})] if name else []

    def _call_blocks(self) -> list[Block]:
        signed = [detail.get("id") for detail in self._details]
        blocks: list[Block] = []
        for call in self._calls:
            if call.extra_content:
                blocks.append(Opaque(provider=self._tag, block={OF_NEXT_CALL: call.extra_content}))
            blocks.append(tool_use(call.name, call.arguments, call.id if call.id in signed else None))
        return blocks

    def _add_detail(self, part: dict[str, Any]) -> None:
        """OpenRouter streams a block's text in parts and then its signature, and wants the block back whole."""
        last = self._details[-1] if self._details else {}
        words = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(part["type"])
        goes_on = all(last.get(key) == part.get(key) for key in ("type", "index"))
        if words and goes_on and not last.get("signature"):
            whole = (last.get(words) or "") + storable(part.get(words))
            last |= {key: value for key, value in part.items() if value} | {words: whole}
        else:
            self._details.append(dict(part))

    def _add_to_call(self, part: dict[str, Any]) -> None:
        function = part.get("function") or {}
        index, id_, name = part.get("index"), part.get("id"), function.get("name")
        call = next((call for call in reversed(self._calls) if call.index == index), None)
        # Some servers send each call whole, and all under one index or none.
        if call is None or (name and call.name and (id_ not in (None, "", call.id) or call.is_whole)):
            self._calls.append(call := _Call(index, id_))
        arguments = function.get("arguments") or ""
        piece = arguments if isinstance(arguments, str) else json.dumps(arguments)
        call.name = call.name or name or ""
        call.arguments += piece
        call.extra_content = part.get("extra_content") or call.extra_content
        self._bill.answer_bytes += len(piece.encode(errors="replace")) + len(name or "")

    def _used(self, request_bytes: int) -> Usage:
        usage = self._usage
        prompt = usage.get("prompt_tokens") or request_bytes // BYTES_A_TOKEN
        details = usage.get("prompt_tokens_details") or {}
        cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        # Some servers count thinking only in the total.
        output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
        output = output or self._bill.answer_bytes // BYTES_A_TOKEN + 1
        return split_usage(prompt, {**details, "cached_tokens": cached}, output)


def _text(content: Any) -> str:
    if isinstance(content, list):
        content = "".join(part.get("text") or "" for part in content)
    return storable(content)


class ThinkTags:
    """Takes out, piece by piece, the thinking that a server has left between tags at the start of an answer.

    Tags further on are left alone: the answer may be about them.
    """

    def __init__(self, *, expects_lone_end: bool) -> None:
        self.answer = ""
        self.held = ""
        """Text that is thinking so far, or may yet turn out to open it."""
        self._expects_lone_end = expects_lone_end
        self._has_thought = False

    def add(self, piece: str) -> list[str]:
        """Returns what to tell a listener: more of the answer, or `DISCARD` first if the text so far was thinking."""
        if not self.answer:
            piece = self._past_opening(piece)
        searched = max(len(self.answer) - len(LONE_END), 0)
        self.answer += piece
        if self._expects_lone_end and not self._has_thought and LONE_END in self.answer[searched:]:
            thought, _, rest = self.answer.partition(LONE_END)
            self._expects_lone_end = False
            if "<think>" not in thought:
                self.answer, self._has_thought = "", True
                return [DISCARD, *self.add(rest)]
        return [piece] if piece else []

    def _past_opening(self, piece: str) -> str:
        self.held += piece
        while True:
            start = self.held.lstrip()
            end = next((end for opening, end in TAGS.items() if start.startswith(opening)), None)
            if end and end in start:
                self.held, self._has_thought = start.partition(end)[2], True
            elif end or any(opening.startswith(start) for opening in TAGS):
                return ""
            else:
                text, self.held = start if self._has_thought else self.held, ""
                return text
