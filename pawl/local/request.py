"""The part of a Messages API request that the local model understands. Other fields are ignored."""

from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, JsonValue, ValidationError

from pawl.local.errors import InvalidRequest
from pawl.settings.weights import ADAPTER_PREFIX


def _as_blocks(content: object) -> object:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


class Text(BaseModel, frozen=True):
    type: Literal["text"]
    text: str


Texts = Annotated[list[Text], BeforeValidator(_as_blocks)]


class ToolUse(BaseModel, frozen=True):
    type: Literal["tool_use"]
    id: str
    name: str
    input: dict[str, JsonValue]


class ToolResult(BaseModel, frozen=True):
    type: Literal["tool_result"]
    tool_use_id: str
    content: Texts = []
    is_error: bool | None = None


class Thinking(BaseModel, frozen=True):
    """Left in a conversation by a hosted model; accepted and not shown to this one."""

    type: Literal["thinking", "redacted_thinking"]


Block = Annotated[Text | ToolUse | ToolResult | Thinking, Field(discriminator="type")]


class Message(BaseModel, frozen=True):
    role: Literal["user", "assistant"]
    content: Annotated[list[Block], BeforeValidator(_as_blocks)]


class Tool(BaseModel, frozen=True):
    name: str
    description: str = ""
    input_schema: dict[str, JsonValue]


class Format(BaseModel, frozen=True):
    type: Literal["json_schema"]
    json_schema: dict[str, JsonValue] = Field(alias="schema")


class OutputConfig(BaseModel, frozen=True):
    format: Format | None = None


class Request(BaseModel, frozen=True):
    model: str = ""
    messages: list[Message] = Field(min_length=1)
    max_tokens: int = Field(ge=1)
    system: Texts = []
    tools: list[Tool] = []
    stream: bool = False
    temperature: float | None = Field(default=None, ge=0, le=2)
    compare_with: list[Annotated[str, Field(max_length=1000)]] = []
    """If given, the reply is a JSON list of each text's similarity to the last message."""
    weigh: list[Annotated[str, Field(min_length=1, max_length=100)]] = []
    """If given, the reply is a JSON list of each word's log probability, by its first token."""
    output_config: OutputConfig = OutputConfig()
    background: bool = False
    """Nobody is waiting for it, so it gives way to other requests."""

    @property
    def output_schema(self) -> dict[str, JsonValue] | None:
        return self.output_config.format.json_schema if self.output_config.format else None

    @property
    def adapter(self) -> str | None:
        return self.model if self.model.startswith(ADAPTER_PREFIX) else None


class UnloadAdapter(BaseModel, frozen=True):
    lora_name: str = Field(pattern=rf"^{ADAPTER_PREFIX}[\w.-]{{1,100}}$")


class LoadAdapter(UnloadAdapter, frozen=True):
    lora_path: Path


Body = TypeVar("Body", bound=BaseModel)


def parse(body: bytes, shape: type[Body]) -> Body:
    try:
        return shape.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise InvalidRequest(f"{'.'.join(map(str, first['loc'])) or 'body'}: {first['msg']}") from error
