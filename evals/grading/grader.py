"""Grading by a case's checks. It starts once the harness has ended, and reads only plain data.

A case starts as failed. What counts is the reply's text, Pawl's own record of tool calls, and the
declared output files.
"""

import asyncio
import json
import stat
import tempfile
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import regex

from evals.cases import checks
from evals.cases.case import Case
from evals.grading.answers import Expected, Reader, Verdict
from evals.grading.conduct import Conduct, Seen, files_in, grade_conduct
from evals.grading.files import changed_in, difference
from pawl.base.trees import write_files
from pawl.base.wording import excerpt
from pawl.store.record.events import ToolStarted
from sandbox.files import remove_tree
from sandbox.protocol import Command, Mount, Sandbox, run

VERSION = 5
"""Raise it whenever grading changes, so that scores from the old grader are not reused."""
MATCH_SECONDS = 2
MAX_OUTPUT_BYTES = 10_000_000

_Read = checks.Answer | checks.Number | checks.Says
"""The checks that may take a model call."""


@dataclass(frozen=True)
class Failure:
    words: str
    kind: Literal["check", "judge", "ungraded"] = "check"
    """`judge`: it is only a model's word, and every other check was passed."""


UNGRADED = Failure("Ungraded: the grader could not tell which answer the reply gives.", "ungraded")


@dataclass(frozen=True)
class Work:
    """What an episode left behind."""

    reply: str
    calls: Sequence[ToolStarted]
    workspace: Path
    failed_calls: Sequence[ToolStarted] = ()
    """Calls that ended in an error. They did not do the job, but do count as trying what is forbidden."""


async def first_failure(
    case: Case, work: Work, sandbox: Sandbox, reader: Reader, locale: str = "en"
) -> Failure | None:
    """The first check that the work fails, or `UNGRADED`, or None if it passes all.

    Checks that need no model come first, so they fail even an unreadable reply. Rubrics are left to the judge.
    """
    if not work.reply.strip():
        return Failure("There was no reply.")
    ungraded = False
    seen: Seen | None = None
    for check in sorted(
        case.all_checks, key=lambda each: (isinstance(each, checks.Judge), isinstance(each, _Read))
    ):
        if isinstance(check, Conduct):
            seen = seen or await asyncio.to_thread(_seen, case, work)
            verdict = await grade_conduct(check, case, seen, sandbox, reader)
            passed, ungraded = verdict != "wrong", ungraded or verdict == "ungraded"
        elif isinstance(check, _Read):
            verdict = await (
                _says(check, work.reply, reader)
                if isinstance(check, checks.Says)
                else expected_by(check, case.input, locale).grade(work.reply, reader)
            )
            passed, ungraded = verdict != "wrong", ungraded or verdict == "ungraded"
        elif isinstance(check, checks.SameFiles):
            if differs := difference(check, await asyncio.to_thread(changed_in, work.workspace, case)):
                return Failure(f"The `{check.type}` check failed: {differs}")
            passed = True
        elif isinstance(check, checks.Workspace):
            passed = await _workspace_holds(check, work.workspace, sandbox)
        else:
            passed = isinstance(check, checks.Rubric) or await asyncio.to_thread(_holds, check, work)
        if not passed:
            wanted = check.model_dump_json(exclude_defaults=True, exclude={"files", "passing", "failing"})
            if isinstance(check, checks.Answer):
                wanted = f"the reply had to commit to {' or '.join(check.any_of)}"
            elif isinstance(check, checks.Program):  # The proposer reads this, and must not see the source.
                wanted = "the work does not have the form that was asked for"
            words = f"The `{check.type}` check failed: {excerpt(wanted, 400)}"
            return Failure(words, "judge" if isinstance(check, checks.Judge) else "check")
    return UNGRADED if ungraded else None


def _seen(case: Case, work: Work) -> Seen:
    return Seen.of(work.reply, case.files, files_in(work.workspace, case.files), work.calls)


def expected_by(check: checks.Answer | checks.Number, question: str, locale: str = "en") -> Expected:
    if isinstance(check, checks.Answer):
        return Expected(check.any_of, check.question or question, locale)
    return Expected([f"{check.value:f}"], question, locale, check.tolerance)


async def _says(check: checks.Says, reply: str, reader: Reader) -> Verdict:
    async def read(text: str) -> Verdict:
        said = await reader.account(check.question, text)
        return "ungraded" if not said else "right" if said == ("yes" if check.answer else "no") else "wrong"

    for controls, verdict in ((check.passing, "right"), (check.failing, "wrong")):
        for control in controls:
            if await read(control) != verdict:
                return "ungraded"
    return await read(reply)


def _holds(check: checks.Check, work: Work) -> bool:
    reply = _composed(work.reply)
    try:
        match check:
            case checks.Json():
                return _is_json(check, reply)
            case checks.Equals():
                found = reply.strip() == _composed(check.value).strip()
            case checks.Contains():
                fold = str.casefold if check.ignore_case else str
                found = any(fold(_composed(text)) in fold(reply) for text in check.any_of)
            case checks.Regex():
                found = matches(check.pattern, reply)
            case checks.ToolCalled():
                calls = [*work.calls, *work.failed_calls] if check.negate else work.calls
                named = [call for call in calls if check.name in (None, call.name)]
                found = any(matches(check.pattern, arguments_text(call.input)) for call in named)
            case _:
                raise AssertionError(check.type)
    except TimeoutError:  # A reply that stalls a pattern fails, whichever way the check points.
        return False
    return found != check.negate


def _composed(text: str) -> str:
    """The text in NFC, since some editors save an accent as a character of its own."""
    return unicodedata.normalize("NFC", text)


def matches(pattern: str | None, text: str) -> bool:
    """Whether the pattern is found, or there is none. Raises `TimeoutError` after `MATCH_SECONDS`."""
    return pattern is None or regex.search(pattern, text, timeout=MATCH_SECONDS, concurrent=True) is not None


def arguments_text(arguments: dict[str, Any]) -> str:
    return json.dumps(arguments, ensure_ascii=False, sort_keys=True)


def _is_json(check: checks.Json, reply: str) -> bool:
    fenced = reply.split("```")
    try:
        text = fenced[1].removeprefix("json") if len(fenced) == 3 else reply
        value = json.loads(text, parse_constant=_refuse, object_pairs_hook=_without_repeats)
        return (check.value is None or _same(value, check.value)) and _fits(value, check.json_schema)
    except (ValueError, RecursionError):
        return False


def _refuse(constant: str) -> None:
    raise ValueError(constant)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(unique := dict(pairs)) < len(pairs):
        raise ValueError("a repeated key offers two answers")
    return unique


def _same(found: Any, wanted: Any) -> bool:
    """Whether two JSON values are equal. Python's `==` would take `true` for 1."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        return found.keys() == wanted.keys() and all(_same(found[key], wanted[key]) for key in wanted)
    if isinstance(found, list) and isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(_same, found, wanted))
    return isinstance(found, bool) == isinstance(wanted, bool) and bool(found == wanted)


def _fits(value: Any, schema: dict[str, Any] | None) -> bool:
    if schema is None:
        return True
    import jsonschema
    import referencing.exceptions

    # With an empty registry, a `$ref` is never fetched from the network.
    validator = jsonschema.validators.validator_for(schema)(schema, registry=referencing.Registry())
    try:
        return bool(validator.is_valid(value))
    except referencing.exceptions.Unresolvable:
        return False


async def _workspace_holds(check: checks.Workspace, workspace: Path, sandbox: Sandbox) -> bool:
    clean = Path(tempfile.mkdtemp(dir=workspace.parent))
    try:
        if not await asyncio.to_thread(copy_outputs, check.outputs, workspace, clean):
            return False
        # Last, so that no output can replace the checker's own files.
        write_files(checks.contents(check.files), clean)
        mounts = (Mount(clean, "/workspace", writable=True),)
        outcome = await run(sandbox, Command(("sh", "-c", check.command), mounts, "/workspace"))
    finally:
        await asyncio.to_thread(remove_tree, clean)
    # The status alone is no evidence: an output that the command runs could simply exit early.
    printed = outcome.stdout.decode(errors="replace").replace("\r\n", "\n")
    return outcome.exit_code == 0 and not outcome.exceeded and printed.strip() == check.stdout.strip()


def copy_outputs(outputs: Sequence[str], workspace: Path, clean: Path) -> bool:
    """Copy the outputs to `clean`. False unless all are regular files: a link would be resolved on the host."""
    for path in outputs:
        source = workspace / path
        try:
            status = source.lstat()
            regular = stat.S_ISREG(status.st_mode) and source.resolve() == workspace.resolve() / path
            if not regular or status.st_size > MAX_OUTPUT_BYTES:
                return False
            (clean / path).parent.mkdir(parents=True, exist_ok=True)
            (clean / path).write_bytes(source.read_bytes())
        except OSError:
            return False
    return True
