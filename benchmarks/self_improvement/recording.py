"""Every answer of the model, in one file that only grows, and how far a work folder has come through it."""

import os
from collections import defaultdict
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from pawl.agent.pins import Pins
from pawl.base.encoding import canonical, digest
from pawl.base.errors import BadInput
from pawl.base.messages import ModelRequest, ModelResponse


class Sitting(BaseModel, frozen=True):
    """Stands before the first answer that a process adds."""

    model: str
    on: date
    machine: str
    commit: str


class Pinned(BaseModel, frozen=True):
    """The first line. Every part is made, continued and replayed with these."""

    pins: Pins


class Answer(BaseModel, frozen=True):
    part: str
    request: str
    seconds: float
    response: ModelResponse | None
    rejection: str | None = None


_LINE: TypeAdapter[Answer | Sitting | Pinned] = TypeAdapter(Answer | Sitting | Pinned)


@dataclass(frozen=True)
class Cost:
    tokens: int
    seconds: float


def fingerprint(request: ModelRequest) -> str:
    """Without what tools returned, which can hold a time or a path. A call's id already tells whose it is."""
    body = request.model_dump(mode="json")
    for block in (block for message in body["messages"] for block in message["content"]):
        if block["type"] == "tool_result":
            del block["content"], block["is_error"]
    return digest(canonical(body))[:16]


def read(path: Path) -> list[Answer | Sitting | Pinned]:
    try:
        return [_LINE.validate_json(line) for line in whole_lines(path)]
    except ValidationError as error:
        raise BadInput(f"{path} is not a recording of this benchmark. Name another file.") from error


def pins_of(path: Path) -> Pins | None:
    """None if nothing has been recorded."""
    if not (lines := read(path)):
        return None
    if not isinstance(lines[0], Pinned):
        raise BadInput(
            f"{path} does not hold the harness that it was made with. Name another with --recording."
        )
    return lines[0].pins


def pin(path: Path, pins: Pins) -> None:
    append(path, Pinned(pins=pins).model_dump_json())


class Tape:
    """One part's answers. Each is given once, so a request that is made again gets another sample."""

    def __init__(self, recording: Path, part: str, cursor: Path, sitting: Sitting) -> None:
        self._recording, self._part, self._cursor = recording, part, cursor
        self._unannounced: Sitting | None = sitting
        lines = read(recording)
        if other := {each.model for each in lines if isinstance(each, Sitting)} - {sitting.model}:
            raise BadInput(f"{recording} holds answers of {other.pop()}. Name another with --recording.")
        self._answers = [each for each in lines if isinstance(each, Answer) and each.part == part]
        given = [line.split(" ", 2) for line in whole_lines(cursor)]
        if any(self._request_at(int(number)) != request for number, request, _ in given):
            raise BadInput(
                f"{cursor.parent} was made with another recording. Name another folder with --work."
            )
        self._given = {int(number): label for number, _, label in given}
        self._by_request: dict[str, list[int]] = defaultdict(list)
        for number, answer in enumerate(self._answers):
            self._by_request[answer.request].append(number)

    def next(self, request: str) -> int | None:
        return next((number for number in self._by_request[request] if number not in self._given), None)

    def add(self, request: str, seconds: float, outcome: ModelResponse | str) -> int:
        response, rejection = (None, outcome) if isinstance(outcome, str) else (outcome, None)
        answer = Answer(
            part=self._part,
            request=request,
            seconds=round(seconds, 1),
            response=response,
            rejection=rejection,
        )
        for line in filter(None, (self._unannounced, answer)):
            append(self._recording, line.model_dump_json(exclude={"rejection"} if response else None))
        self._unannounced = None
        self._by_request[request].append(len(self._answers))
        self._answers.append(answer)
        return len(self._answers) - 1

    def give(self, number: int, label: str) -> Answer:
        """`label` says what it was spent on."""
        append(self._cursor, f"{number} {self._answers[number].request} {label}")
        self._given[number] = label
        return self._answers[number]

    def cost(self, label: str | None = None) -> Cost:
        """As the model really took it, whenever that was."""
        answers = [self._answers[number] for number, each in self._given.items() if label in (None, each)]
        tokens = sum(each.response.usage.tokens for each in answers if each.response)
        return Cost(tokens, round(sum(each.seconds for each in answers), 1))

    def _request_at(self, number: int) -> str | None:
        return self._answers[number].request if number < len(self._answers) else None


def whole_lines(path: Path) -> list[str]:
    """A last line without its end was cut off by a crash."""
    return [line.decode() for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def append(path: Path, line: str) -> None:
    with path.open("a+b") as file:
        file.seek(max(file.tell() - 1, 0))
        if file.read() not in (b"", b"\n"):
            file.truncate(path.read_bytes().rfind(b"\n") + 1)
        file.write(line.encode() + b"\n")
        file.flush()
        os.fsync(file.fileno())
