"""How the owner's rules get into a request. The broker does it, so they reach the model under every harness."""

from collections.abc import Sequence

from runtime.prompts import Prompts
from substrate.fulltext import find_among
from substrate.messages import Message, ModelRequest, Text
from substrate.rules import Rule

MAX_ROOM_CHARS = 100_000
CHARS_PER_TOKEN_OF_CONTEXT = 0.5
"""An eighth of the window, at four characters to a token."""


def room_for_rules(context_tokens: int) -> int:
    return min(int(context_tokens * CHARS_PER_TOKEN_OF_CONTEXT), MAX_ROOM_CHARS)


def with_rules(
    request: ModelRequest, rules: Sequence[Rule], asked: str, room: int, prompts: Prompts
) -> ModelRequest:
    """While they fit, they end the system prompt, which is cached.

    Past that, the newest fill half of the room there, and the other half goes to those that share most with what
    was `asked`. Those follow that message, so that the system prompt stays the same from turn to turn.
    """
    standing, further = _choose(rules, asked, room, prompts)
    system = "\n\n".join(filter(None, [request.system, _listed(standing, prompts)]))
    messages = list(request.messages)
    if further:
        at = _position_of(asked, messages)
        messages[at] = Message(
            role="user", content=[*messages[at].content, Text(text=_listed(further, prompts))]
        )
    return ModelRequest(**{**dict(request), "system": system, "messages": messages})


def _choose(rules: Sequence[Rule], asked: str, room: int, prompts: Prompts) -> tuple[list[str], list[str]]:
    for examples in (True, False):
        lines = [_line(rule, prompts, with_example=examples) for rule in rules]
        if sum(map(len, lines)) <= room:
            return lines, []
    newest_first = range(len(lines) - 1, -1, -1)
    standing = _fitting(newest_first, lines, room // 2)
    related = find_among([f"{rule.text} {rule.request}" for rule in rules], asked, "any", len(rules), 0)
    further = _fitting([at for at in related if at not in standing], lines, room // 2)
    return [lines[at] for at in sorted(standing)], [lines[at] for at in sorted(further)]


def _fitting(order: Sequence[int], lines: list[str], room: int) -> set[int]:
    chosen = set()
    for at in order:
        if len(lines[at]) <= room:
            chosen.add(at)
            room -= len(lines[at])
    return chosen


def _line(rule: Rule, prompts: Prompts, *, with_example: bool) -> str:
    parts = [f"- {rule.text}"]
    if rule.request:
        parts.append(prompts.rule_request.format(" ".join(rule.request.split())))
    if rule.example and with_example:
        parts.append(prompts.rule_example.format(rule.example))
    return " ".join(parts)


def _listed(lines: list[str], prompts: Prompts) -> str:
    return "\n".join([prompts.rules, *lines]) if lines else ""


def _position_of(asked: str, messages: list[Message]) -> int:
    """Of the turn's own message. In a request that does not quote it, of the first one that is the user's."""
    users = [at for at, message in enumerate(messages) if message.role == "user"]
    quoting = (
        at
        for at in reversed(users)
        if any(isinstance(block, Text) and asked in block.text for block in messages[at].content)
    )
    return next(quoting, users[0] if users else 0)
