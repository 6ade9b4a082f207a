"""A tool or a skill that is to be installed or removed, and the examples that come with it."""

import json
from typing import Any, Literal

from pydantic import BaseModel, Field

from pawl.base.wording import excerpt
from pawl.store.versions.needs import Needs

Kind = Literal["tool", "skill"]


class Example(BaseModel, frozen=True):
    input: dict[str, Any] | str = Field(
        description="A tool's arguments, or a message that calls for a skill."
    )
    expect: str | None = Field(default=None, description="With none, it only has to end without an error.")


class Tried(BaseModel, frozen=True):
    output: str
    passed: bool
    read_skill: bool = False


class Installation(BaseModel, frozen=True):
    kind: Kind
    name: str
    removal: bool = False
    examples: list[Example] = []
    results: list[Tried] = Field(default=[], description="Of the present candidate, one for each example.")
    needs: Needs = Field(default=Needs(), description="What a skill lacked when it was built.")
    call: str | None = Field(default=None, description="The tool call that asked. None for a command.")

    @property
    def goal(self) -> str:
        return f"{'Remove' if self.removal else 'Install'} the {self.kind} {self.name}."

    @property
    def finding(self) -> str:
        """A sentence on what was checked. It quotes no example, because a change's reason reaches pull requests."""
        count = len(self.examples)
        tried = f"passes {'its example' if count == 1 else f'its {count} examples'}" if count else ""
        return f"It builds and starts{f', and {tried}' if tried else ''}, and was not compared on any case"

    def shown(self, width: int = 200) -> list[str]:
        """A line for each example that was run."""
        return [self._line(*pair, width) for pair in zip(self.examples, self.results, strict=False)]

    def _line(self, example: Example, tried: Tried, width: int) -> str:
        def quoted(value: object) -> str:
            return " ".join(excerpt(json.dumps(value, ensure_ascii=False), width).split("\n"))

        if example.expect is None:
            verdict = "nothing was expected" if tried.passed else "an error"
        else:
            verdict = "as expected" if tried.passed else f"but {quoted(example.expect)} was expected"
        unread = "; read_skill was not called" if self.kind == "skill" and not tried.read_skill else ""
        return f"{quoted(example.input)} gave {quoted(tried.output)} ({verdict}{unread})"
