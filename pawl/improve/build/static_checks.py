"""Checks a candidate without running any of it: the policy, size limits, syntax, imports and lint."""

import ast
import json
import subprocess
import sys
import tomllib
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from pawl.agent.models import routes
from pawl.agent.tools import builtin
from pawl.agent.tools.signatures import InvalidTool, parse, read_signature, tool_name
from pawl.base.entries import text_of
from pawl.base.environment import inherited
from pawl.base.errors import BadInput
from pawl.base.trees import Snapshot, Tree, changed_paths, check_tree, is_in_skill
from pawl.base.wording import listed
from pawl.channels.transforms import check_adapter, is_adapter
from pawl.settings.policy import Policy
from pawl.store.access import servers
from pawl.store.versions import skills

MAX_TOOLS = 64
MAX_CHARS = {
    "prompts/notes/*.md": 2000,
    "prompts/*.md": 8000,
    "SELF.md": 8000,
    "examples/*": 4000,
    "hooks/*": 8000,
}
MAX_NOTES = 20
MAX_FILES = {"tools/": MAX_TOOLS, "prompts/notes/": MAX_NOTES, "examples/": 50, "hooks/": 20}
LINT_RULES = "E9,F63,F7,F82"
"""Only what is certain to be a bug, such as an undefined name. Style is the harness's own business."""

RESERVED = builtin.NAMES | {"revert_file", "check_build", "run_practice"}
NO_SUBSTANCE = "It changes nothing but layout, comments or the names of files. Make a change of substance."
SPIKED = "It holds the text or the answers of cases. Fix the class of problem, not the examples."

MAX_EXAMPLES = 6
MAX_CHECKS = 60

_Text = Annotated[str, Field(pattern=r"\S")]


def denial(policy: Policy, origin: Tree, edited: Snapshot) -> str | None:
    denied = [path for path, tier in policy.tiers(origin, edited.files).items() if tier == "denied"]
    found = [*denied, *(f"{path} ({why})" for path, why in edited.refused.items())]
    if not found:
        return None
    return f"Denied without being run: the policy does not let a change touch {listed(found, 5)}. Leave that out."


def defect(
    old: Tree, new: Tree, models: Collection[str] | None = None, modules: Collection[str] = ()
) -> str | None:
    """The first thing that is wrong with `new`, in words that say how to mend it. Tools may import `modules`."""
    return next(_defects(old, new, models, modules), None)


def _defects(old: Tree, new: Tree, models: Collection[str] | None, modules: Collection[str]) -> Iterator[str]:
    if not (changed := changed_paths(old, new)):
        yield "It changes nothing: the files are the same as the live version's."
    try:
        check_tree(new)  # Two edits that each fit may not fit together.
    except BadInput as error:
        yield str(error)
    yield from skills.defects(new, changed)
    for folder, most in MAX_FILES.items():
        if sum(path.startswith(folder) for path in new) > most:
            yield f"{folder} may hold {most} files. Merge or remove some."
    written = {
        path: text_of(new[path]) or ""
        for path in changed
        if path in new and not (is_in_skill(path) and skills.is_material(path.split("/", 2)[2]))
    }
    for path, text in written.items():
        try:
            _check_file(path, text, modules)
        except InvalidTool as error:
            yield f"{path}: {error}"
    if routes.PATH in written:
        yield from routes.defects(new, models)


def _check_file(path: str, text: str, modules: Collection[str]) -> None:
    for pattern, most in MAX_CHARS.items():
        if PurePosixPath("/", path).match(f"/{pattern}") and len(text) > most:
            raise InvalidTool(f"it has {len(text):,} characters and may have {most:,}. Shorten it.")
    if path.endswith(".toml"):
        try:
            tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InvalidTool(f"it is not valid TOML ({error}). Mend it.") from error
    if problem := _misshapen(path, text):
        raise InvalidTool(problem)
    if is_adapter(path):
        check_adapter(path, text)
        _check_imports(parse(text), ())
    if not path.endswith(".py"):
        return
    module = parse(text)
    if name := tool_name(path):
        if name in RESERVED:
            raise InvalidTool(f"{name} is a built-in tool. Choose another name.")
        if name.startswith(servers.PREFIX):
            raise InvalidTool(
                f"only the tools of MCP servers begin with {servers.PREFIX}. Choose another name."
            )
        read_signature(name, text)
        _check_imports(module, modules)
    elif path.startswith("hooks/"):
        _check_imports(module, ())
    _lint(text)


def _check_imports(module: ast.Module, modules: Collection[str]) -> None:
    known, where = (
        {*sys.stdlib_module_names, *modules},
        "the standard library" + " or your packages" * bool(modules),
    )
    for node in ast.walk(module):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = ["." * node.level + (node.module or "")]
        for name in names:
            if name.partition(".")[0] not in known:
                raise InvalidTool(f"it imports {name}, which is not in {where}. Do without it.")


def _lint(source: str) -> None:
    options = ["--isolated", "--no-cache", "--ignore-noqa", "--target-version=py311", "--output-format=json"]
    ruff = subprocess.run(
        [sys.executable, "-I", "-m", "ruff", "check", *options, f"--select={LINT_RULES}", "-"],
        input=source.encode(),
        capture_output=True,
        cwd="/",  # Ruff fails if the directory that Pawl was started in has since been removed.
        env=inherited(),
        timeout=60,
        check=False,
    )
    if ruff.returncode not in (0, 1):
        raise InvalidTool("the linter could not read it. Write it more plainly.")
    for finding in json.loads(ruff.stdout):
        raise InvalidTool(f"line {finding['location']['row']}: {finding['message']}. Mend it.")


class _Example(BaseModel, extra="forbid"):
    request: _Text
    reply: _Text
    program: _Text = ""


class _Check(BaseModel, extra="forbid"):
    when: _Text
    must: _Text
    value: str = ""


_SHAPES: dict[str, tuple[TypeAdapter[Any], str]] = {
    "examples": (
        TypeAdapter(Annotated[list[_Example], Field(min_length=1, max_length=MAX_EXAMPLES)]),
        f"1 to {MAX_EXAMPLES} objects, each with the texts `request`, `reply` and perhaps `program`",
    ),
    "hooks": (
        TypeAdapter(Annotated[list[_Check], Field(min_length=1, max_length=MAX_CHECKS)]),
        f"1 to {MAX_CHECKS} objects, each with the texts `when`, `must` and perhaps `value`",
    ),
}


def _misshapen(path: str, text: str) -> str | None:
    """What is wrong with the shape of a file of worked examples or of hooks."""
    folder = path.rpartition("/")[0]
    if folder not in _SHAPES or not path.endswith(".json"):
        return None
    shape, wanted = _SHAPES[folder]
    try:
        shape.validate_json(text)
    except ValidationError:
        return f"it has to be a JSON list of {wanted}. Mend it."
    return None
