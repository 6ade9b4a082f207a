"""What a turn's tool calls show: which tools and skills it used, and whether a tool was at fault."""

import re
from collections.abc import Iterable, Iterator, Sequence

from pawl.store.record.events import Payload, ToolFinished, ToolStarted

_NO_SUCH_THING = {
    *("KeyError", "LookupError", "ZoneInfoNotFoundError"),
    *("FileNotFoundError", "FileExistsError", "IsADirectoryError", "NotADirectoryError"),
}
_NO_CONNECTION = {
    "URLError",
    "ConnectionRefusedError",
    "ConnectionResetError",
    "RemoteDisconnected",
    "gaierror",
}


def subject(path: str) -> str | None:
    """The tool or the skill that a file of the harness is part of."""
    found = re.match(r"tools/[^/]+\.py$|skills/[^/]+(?=/)", path)
    return found[0] if found else None


def subjects(paths: Iterable[str], tree: Iterable[str]) -> set[str]:
    """The tools and skills in `tree` that `paths` belong to. Empty if the edit did more, which may affect any turn."""
    found = {subject(path) for path in paths if not path.startswith("tests/")}
    return set(filter(None, found)) if None not in found and found <= set(map(subject, tree)) else set()


def used(events: Sequence[Payload]) -> list[str]:
    """The tools that ran and the skills that were read, as `subject` names them."""
    found = set()
    for call, result in _calls(events):
        if call.name == "read_skill" and not result.is_error:
            found.add(f"skills/{call.input.get('name')}")
        elif result.ran:
            found.add(f"tools/{call.name}.py")
    return sorted(found)


def worked(events: Sequence[Payload]) -> dict[str, bool]:
    """For each tool, whether its last call worked. A call that failed through no fault of the tool is left out."""
    return {
        call.name: not result.is_error
        for call, result in _calls(events)
        if result.ran and not (result.is_error and _is_excused(call, result))
    }


def _is_excused(call: ToolStarted, result: ToolFinished) -> bool:
    """Whether the tool is not at fault: it was interrupted, the network was down, or it names a refused argument."""
    kind, _, message = result.content.partition(": ")
    if result.failure == "interrupted" or kind in _NO_CONNECTION:
        return True
    if kind != "ValueError" and kind not in _NO_SUCH_THING:
        return False
    given = [*_values(call.input), *(call.input if kind == "ValueError" else ())]
    # Python quotes the piece that it could not read, which may be only a part of the argument.
    quoted = re.findall(r"'([^']+)'", message) if kind == "ValueError" else []
    return any(piece in value for piece in quoted for value in given) or any(
        re.search(rf"(?<!\w){re.escape(value or repr(value))}(?!\w)", message)
        for value in given
        if len(value) <= len(message)
    )


def _values(given: object) -> Iterator[str]:
    if isinstance(given, dict | list):
        for each in given.values() if isinstance(given, dict) else given:
            yield from _values(each)
    else:
        yield str(given)


def _calls(events: Sequence[Payload]) -> Iterator[tuple[ToolStarted, ToolFinished]]:
    call = None
    for event in events:
        if isinstance(event, ToolStarted):
            call = event
        elif isinstance(event, ToolFinished) and call:
            yield call, event
