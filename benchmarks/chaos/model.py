"""A Messages API server that misbehaves on demand, and keeps its own bill."""

import json
import random
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.message import Message
from typing import Any

from benchmarks.chaos import script
from benchmarks.chaos.serving import Response, serve

TOKENS_A_CALL = 100
USD_A_CALL = 0.01
"""Input is free and every answer uses all its tokens. So a call costs just what Pawl reserves, and no slack in the
reservations can hide a call that it failed to count."""
SILENCE_SECONDS = 3
_ERRORS = {"429": "rate_limit_error", "529": "overloaded_error"}


@dataclass
class Misbehaviour:
    kind: str
    requests: int
    """How many more it is to spoil."""
    rng: random.Random
    struck: threading.Event = field(default_factory=threading.Event)


class Bill:
    """Every answer whose first event was sent is charged in full. A 429 or a 529 is free."""

    def __init__(self, cap_usd: float) -> None:
        self.cap_usd = cap_usd
        self.past_the_cap: list[str] = []
        self._tokens: Counter[str] = Counter()
        self._lock = threading.Lock()

    @property
    def usd(self) -> float:
        return _usd(self._tokens.total())

    def charge(self, tokens: int) -> None:
        day = f"{datetime.now(UTC):%F}"
        with self._lock:
            self._tokens[day] += tokens
            usd = _usd(self._tokens[day])
        if usd > self.cap_usd:
            self.past_the_cap.append(
                f"A call took the bill to ${usd:.2f}, under a cap of ${self.cap_usd:.2f}."
            )


def _usd(tokens: int) -> float:
    return round(tokens * USD_A_CALL / TOKENS_A_CALL, 6)


class Model:
    def __init__(self, bill: Bill) -> None:
        self.bill, self._lock = bill, threading.Lock()
        self._armed: list[Misbehaviour] = []
        self.server = serve(self._respond)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def arm(self, misbehaviour: Misbehaviour) -> None:
        with self._lock:
            self._armed.append(misbehaviour)

    def _respond(self, _headers: Message, request: dict[str, Any]) -> Response:
        with self._lock:
            fault = next((each for each in self._armed if each.requests > 0), None)
            # A reading is spoilt too, but no turn waits on it, so the fault has yet to strike.
            if fault and not script.is_a_reading(request):
                fault.requests -= 1
                fault.struck.set()
            if fault and fault.kind in _ERRORS:
                body = {"type": "error", "error": {"type": _ERRORS[fault.kind], "message": "Not now."}}
                headers = {"retry-after": "1"} if fault.kind == "429" else {}
                return Response(int(fault.kind), [json.dumps(body)], headers)
        stream = "".join(_events(script.respond(request), request["max_tokens"]))
        # A spoilt one breaks off at any byte before the stop reason.
        sent = stream[: fault.rng.randrange(stream.index("stop_reason"))] if fault else stream
        if "\n\n" in sent:
            self.bill.charge(request["max_tokens"])
        pieces = _spoilt(sent, fault) if fault else [sent]
        return Response(200, pieces, {"content-type": "text/event-stream"})


def _spoilt(sent: str, fault: Misbehaviour) -> Iterator[str]:
    yield sent
    if fault.kind == "stall":
        time.sleep(2 * SILENCE_SECONDS)


def _events(block: script.Block, tokens: int) -> Iterator[str]:
    if block["type"] == "text":
        start, stop = {**block, "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": block["text"]}
    else:
        start, stop = {**block, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    usage = {"input_tokens": 100, "output_tokens": 0}
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events: dict[str, dict[str, object]] = {
        "message_start": {"message": head},
        "content_block_start": {"index": 0, "content_block": start},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop}, "usage": {"output_tokens": tokens}},
        "message_stop": {},
    }
    for kind, fields in events.items():
        yield f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n"
