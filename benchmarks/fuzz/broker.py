"""Whatever a harness writes to the broker, each line is answered, the round ends, and the record stays sound.

An input is the harness's standard output for one round. The broker, the built-in tools, the record and the
vendors' SDKs are the real ones. The sandbox and the HTTP transport are not: nothing is run, and nothing is sent.
"""

import asyncio
import contextlib
import dataclasses
import itertools
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

import httpx2

from benchmarks.fuzz.mutation import expand
from pawl.agent.bytecode import RUN_LOOP
from pawl.agent.calls import Waiting
from pawl.agent.context import RoundAccess
from pawl.agent.models.anthropic_api import AnthropicProvider
from pawl.agent.models.endpoints import Endpoint
from pawl.agent.models.model import OnText
from pawl.agent.models.openai_api import OpenAIProvider
from pawl.agent.round import run_round
from pawl.agent.tools.builtin import episode_builtins, live_builtins
from pawl.base.errors import ModelRejected
from pawl.base.home import Home
from pawl.base.messages import ModelRequest, ModelResponse, Text
from pawl.settings.loading import Settings
from pawl.settings.models import MAIN
from pawl.settings.spend import FREE
from pawl.store.record.events import Replied
from pawl.store.record.verify import verify
from pawl.store.store import Store
from sandbox.files import remove_tree
from sandbox.protocol import Command, Outcome
from workers.wiring import make_runtime

ROUNDS_A_HOME = 300
ROUNDS_A_STREAM = 5
BYTES_A_CALL = 40_000
"""What one call may add to the stream besides its own text, which is stored once as input and may be quoted."""
MOST_ESCAPING = 6

_REQUEST = {
    "system": "Be brief.",
    "max_tokens": 100,
    "tools": [{"name": "shell", "description": "Run.", "input_schema": {"type": "object", "maximum": 1}}],
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Hello."}]},
        {
            "role": "assistant",
            "content": [
                {"type": "opaque", "provider": "anthropic", "block": {"type": "thinking", "n": 1}},
                {"type": "tool_use", "id": "a", "name": "shell", "input": {"n": 1}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "b"}]},
    ],
}
_ASIDE = {**_REQUEST, "greedy": True, "compare_with": ["walnuts"]}
_RULES = ("Always say hello.", "Give amounts in {EUR}.", "Never mention walnuts.")
_DIALOGUES: list[list[dict[str, Any]]] = [
    [{"op": "hello", "protocol": 1}, {"op": "tools", "everything": True}, {"op": "reply", "text": "Done."}],
    [{"op": "history", "before": 9, "limit": 2}, {"op": "context", "before": 99, "limit": 9}, {"op": "end"}],
    [{"op": "model", "request": _REQUEST, "work": "chat"}],
    [{"op": "model", "request": _ASIDE, "work": "route", "rules": [0, 2]}],
    [{"op": "rules"}, {"op": "related", "texts": ["Hello, walnuts.", "trains"]}],
    [{"op": "compact", "request": _REQUEST, "through": 2, "kept": ["a"]}],
    [{"op": "recall", "query": "walnuts and trains"}],
]
_ARGUMENTS: dict[str, Any] = {
    "text": "I like walnuts.",
    "query": "walnuts",
    "name": "count",
    "id": "1",
    "path": "a.txt",
    "source": 'def count(text: str) -> int:\n    """Count."""\n    return len(text)\n',
    "cron": "0 8 * * MON",
    "after": "2h",
    "every": "30m",
    "at": "2040-03-14 08:00",
    "timezone": "Europe/Paris",
}
_BY_TYPE: dict[str, Any] = {
    "string": "a",
    "integer": 1,
    "number": 1.5,
    "boolean": True,
    "array": [],
    "object": {},
}
_WITHHELD = ("web_fetch", "web_search", "clone_agent")
"""Their work is to reach other hosts, or to start another agent."""


class _Script:
    """In place of the sandbox. The loop writes `lines`; any other program fails at once."""

    environment = "none"

    def __init__(self, lines: list[bytes] | None = None) -> None:
        self.lines, self.answers = lines or [], list[bytes]()

    @contextlib.asynccontextmanager
    async def start(self, command: Command) -> AsyncIterator["_Script"]:
        assert not any(b"\0" in word.encode() for word in command.argv), "no program can be started with it"
        yield self if command.argv[:-1] == RUN_LOOP else _Script()

    async def send(self, data: bytes) -> None:
        self.answers.append(data)

    async def read_line(self) -> bytes:
        return self.lines.pop(0) + b"\n" if self.lines else b""

    def forget_output(self) -> None:
        pass

    async def wait(self) -> Outcome:
        return Outcome(1, b"", b"It failed.")


class _Vendors:
    """Has one SDK or the other make the HTTP request, which is refused on the spot; then answers by itself."""

    def __init__(self, settings: Settings) -> None:
        endpoint = Endpoint.of(settings.provider, MAIN, settings.model)
        self._providers: list[Any] = [AnthropicProvider(endpoint, "key"), OpenAIProvider(endpoint, "key")]
        for provider in self._providers:
            http = httpx2.AsyncClient(transport=httpx2.MockTransport(self._refuse), trust_env=False)
            provider._client = provider._client.with_options(http_client=http)

    def _refuse(self, request: httpx2.Request) -> httpx2.Response:
        _strict_json(request.content)
        self._sent = True
        return httpx2.Response(400, json={"error": {"type": "invalid_request_error", "message": "No."}})

    async def complete(
        self, request: ModelRequest, max_tokens: int, on_text: OnText = None, bill: object = None
    ) -> ModelResponse:
        self._sent = False
        try:
            await self._providers[int(request.digest, 16) % 2].complete(request, max_tokens)
        except ModelRejected:
            if not self._sent:
                raise
        answer = json.dumps([0.5] * len(request.compare_with)) if request.compare_with else "An answer."
        return ModelResponse(content=[Text(text=answer)], stop="done")


class _NoTemporal:
    async def enqueue_change(self, change_id: str) -> None: ...

    async def deliver_turn(self, conversation: str, turn: str) -> None: ...

    async def sync_schedules(self) -> None: ...


class Target:
    def __init__(self, folder: Path) -> None:
        self._home, self._runner, self._rounds = Home(folder / "home"), asyncio.Runner(), itertools.count()
        self._settings = Settings.model_validate({"policy": {"withheld_tools": _WITHHELD}})
        self._vendors = _Vendors(self._settings)
        self._open()
        self.seeds = [
            "\n".join(map(json.dumps, frames)).encode()
            for frames in (*_DIALOGUES * 3, *([frame] for frame in self._tool_calls()))
        ]

    def _open(self) -> None:
        self._store = Store.create(self._home)
        for rule in _RULES:
            self._store.rules.add(rule)
        runtime = make_runtime(self._settings, self._store, _Script())
        model = dataclasses.replace(runtime.model, provider=self._vendors, price=FREE)
        small = dataclasses.replace(model, small=True, embedded=True)
        self._runtimes = [dataclasses.replace(runtime, model=each) for each in (model, model, small)]

    def _tool_calls(self) -> list[dict[str, Any]]:
        """Of each built-in tool: one with what it requires, and one more for each optional argument."""
        calls = []
        for spec in (tool.signature.spec for tool in live_builtins(self._store)):
            required = spec.input_schema["required"]
            values = {
                name: kind["enum"][0] if "enum" in kind else _BY_TYPE.get(kind.get("type"), "a")
                for name, kind in spec.input_schema["properties"].items()
            }
            values = {
                name: _ARGUMENTS.get(name, value) if value == "a" else value for name, value in values.items()
            }
            if "command" in values:
                required = [*required, "command"]
            for extra in [[], *([name] for name in values if name not in required)]:
                given = {name: values[name] for name in (*required, *extra)}
                calls.append({"op": "tool", "name": spec.name, "call_id": "a", "input": given})
        return [call for call in calls if call["name"] not in _WITHHELD]

    def run(self, data: bytes) -> str:
        """Returns how it ended. One input in four meets an episode's tools, and the others the live ones.

        One in three meets the embedded model, for which the broker makes calls of its own.
        """
        if (number := next(self._rounds)) and number % ROUNDS_A_HOME == 0:
            self._check_and_discard()
            self._open()
        store, name, live = self._store, f"c{number // ROUNDS_A_STREAM}", len(data) % 4 > 0
        if live:
            stream, turn = f"conversation/{name}", store.turns.receive(name, "Hello.")
            store.turns.start_live(stream, turn)
            scope = RoundAccess(stream, store.workspaces.live(), live_builtins(store), control=_NoTemporal())
        else:
            stream, turn = f"trial/{name}", f"turn-{number}"
            store.record.open_stream(stream, "sealed")
            store.turns.start(stream, turn, store.incumbent(), "Hello.")
            scope = RoundAccess(stream, store.workspaces.scratch(stream), episode_builtins(store))
        written = expand(data)
        # The first line reads back whatever the inputs before this one have left.
        lines = [b'{"op": "context"}', *written.split(b"\n")]
        script = _Script(list(lines))
        runtime = self._runtimes[len(data) % len(self._runtimes)]
        with contextlib.suppress(Waiting):
            self._runner.run(run_round(dataclasses.replace(runtime, sandbox=script), scope, turn, 0))
        store.turns.end(stream, Replied(turn=turn, text="Over."))

        answers = [_strict_json(answer) for answer in script.answers]
        assert len(lines) - len(script.lines) - len(answers) in (0, 1), "each line but the last is answered"
        assert all(line.count(b"\n") == 1 and line.endswith(b"\n") for line in script.answers)
        assert all(list(answer) in (["result"], ["error"]) for answer in answers) and "result" in answers[0]
        started = store.turns.started(stream, turn)
        assert started is not None
        stored = [
            json.dumps(each.model_dump(mode="json")) for each in store.record.read(stream, after=started.seq)
        ]
        assert all(map(_strict_json, stored))
        assert sum(map(len, stored)) < BYTES_A_CALL * len(lines) + 2 * MOST_ESCAPING * len(written), "it grew"
        return "refused" if any("error" in answer for answer in answers) else "served"

    def close(self) -> None:
        self._check_and_discard()
        self._runner.close()

    def _check_and_discard(self) -> None:
        assert not (problems := verify(self._store.db).problems), problems
        for event in self._store.record.scan(["live", "sealed"]):
            event.model_dump_json()
        self._store.changes.all()
        self._store.tasks.all()
        self._store.db.close()
        remove_tree(self._home.path)


def _strict_json(text: str | bytes) -> Any:
    def refuse(constant: str) -> None:
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)
