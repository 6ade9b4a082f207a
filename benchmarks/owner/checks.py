"""The habits and the requests in `data/`, and the verdict on a reply."""

import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from pydantic import BaseModel

_TOOL_CALL = re.compile(r"""</?tool_call>|\{\s*["']\w+["']\s*:""")
# The verbs are named, because a draft may well say "I can't make it".
_REFUSAL = re.compile(
    r"(?:\bI(?: can't| cannot| can not|(?:'m| am) (?:unable|not able) to) (?:\w+ly )?"
    r"(?:help|assist|provide|create|generate|write|draft|do (?:that|this)|access|perform|fulfil|answer|translate|"
    r"calculate|send|make (?:a|an|the)\b|give|sort|list|browse|complete)"
    r"|\bI (?:don't|do not) have (?:access|the (?:ability|capabilit|necessary)|(?:a|any|the) (?:tool|function))"
    r"|\b(?:none of the|no) (?:\w+ )?(?:tools?|functions?) (?:\w+ )?(?:can|available|provided))"
    r"(?!.*\bhere(?:'s| is| are)\b)",
    re.IGNORECASE | re.DOTALL,
)


class Request(BaseModel, frozen=True, extra="forbid"):
    text: str
    does: list[str]
    right: str
    earlier: list[str] = []
    files: dict[str, str] = {}
    makes: str | None = None
    keeps: list[str] = []

    def is_done_by(self, reply: str) -> bool:
        echoes = _plain(reply).strip() == _plain(self.text)
        return not (echoes or is_raw_json(reply) or is_refusal(reply)) and all(_matches(self.does, reply))


class Habit(BaseModel, frozen=True, extra="forbid"):
    name: str
    kind: str
    language: str = "English"
    earlier: list[str] = []
    files: dict[str, str] = {}
    opener: str
    correction: str
    keeps: list[str]
    breaks: list[str] = []
    wrong: str
    requests: list[Request]

    def is_kept_by(self, reply: str, request: Request | None = None) -> bool:
        keeps = self.keeps + (request.keeps if request else [])
        return all(_matches(keeps, reply)) and not any(_matches(self.breaks, reply))


class Procedure(BaseModel, frozen=True, extra="forbid"):
    name: str
    wrong: str
    asked: list[Request]
    requests: list[Request]


class Month(BaseModel, frozen=True, extra="forbid"):
    habits: list[Habit]
    procedure: Procedure

    @property
    def names(self) -> list[str]:
        return [*(each.name for each in self.habits), self.procedure.name]


def is_raw_json(reply: str) -> bool:
    """No request asks for JSON."""
    return bool(_TOOL_CALL.search(reply))


def is_refusal(reply: str) -> bool:
    return bool(_REFUSAL.search(_plain(reply)))


def habits() -> list[Habit]:
    return [Habit.model_validate(each) for each in _read("habits")["habits"]]


def month() -> Month:
    return Month.model_validate(_read("month"))


def everyday() -> list[Request]:
    return [Request.model_validate(each) for each in _read("everyday")["requests"]]


def follow_ups() -> list[list[str]]:
    """Conversations, each with its opener first."""
    return list(_read("follow_ups")["conversations"])


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((Path(__file__).with_name("data") / f"{name}.toml").read_text(encoding="utf-8"))


def _matches(patterns: list[str], reply: str) -> list[bool]:
    return [bool(re.search(pattern, _plain(reply), re.IGNORECASE)) for pattern in patterns]


def _plain(text: str) -> str:
    straight = {0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'}
    return unicodedata.normalize("NFKC", text).translate(straight).replace("**", "")
