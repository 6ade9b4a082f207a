"""What a harness may ask of the broker: one JSON object a line, answered by `result` or `error`.

Evolved harnesses must outlive upgrades of Pawl. Within a version, operations and optional fields may be
added and nothing else changes.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, TypeAdapter

from substrate.messages import ModelRequest

MAX_REPLY_CHARS = 200_000


class Hello(BaseModel, frozen=True):
    op: Literal["hello"]
    protocol: Literal[1]


class ReadHistory(BaseModel, frozen=True):
    op: Literal["history", "context"]
    before: int | None = Field(default=None, ge=0, lt=2**63)
    limit: int = Field(default=100, ge=1, le=500)


class ListTools(BaseModel, frozen=True):
    op: Literal["tools"]
    everything: bool = False


class CallModel(BaseModel, frozen=True):
    op: Literal["model"]
    request: ModelRequest
    work: str = Field(default="chat", pattern=r"^[a-z][a-z0-9_-]{0,39}$")


class Compact(BaseModel, frozen=True):
    op: Literal["compact"]
    request: ModelRequest
    through: int = Field(gt=0, lt=2**62)
    kept: list[Annotated[str, Field(max_length=2000)]] = Field(default=[], max_length=200)


class Recall(BaseModel, frozen=True):
    op: Literal["recall"]
    query: str


class CallTool(BaseModel, frozen=True):
    op: Literal["tool"]
    name: str = Field(max_length=200)
    input: dict[str, Any]
    call_id: str = Field(default="", max_length=200)


class Reply(BaseModel, frozen=True):
    op: Literal["reply"]
    text: str = Field(max_length=MAX_REPLY_CHARS)


class EndRound(BaseModel, frozen=True):
    op: Literal["end"]


Request = Hello | ReadHistory | ListTools | CallModel | Compact | Recall | CallTool
Call = Request | Reply | EndRound
CALL: TypeAdapter[Call] = TypeAdapter(Annotated[Call, Field(discriminator="op")])
