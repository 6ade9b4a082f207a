"""Agent Skills in a harness: `skills/NAME/SKILL.md`, and the files that go with it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pawl.base.encoding import decode_text
from pawl.base.errors import BadInput
from pawl.base.trees import MAX_FILE_BYTES, Snapshot, Tree, read_directory
from pawl.base.wording import excerpt

MAIN = "SKILL.md"
MAX_SKILLS = 32
MAX_FILES = 100
MAX_BYTES = 400_000
MAX_MAIN_CHARS = 40_000
MAX_FRONT_MATTER_CHARS = 4000

_TEXT_FIELDS = {"name": 64, "description": 1024, "license": 500, "compatibility": 500, "allowed-tools": 500}
"""The front matter's text fields, with each one's maximum length. `allowed-tools` grants nothing here."""
_FRONT_MATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_UNSEEN = re.compile(r"^ ?\xa0|^\t|^ *[\w-]+:\xa0|[\x00-\x08\x0b-\x1f\x7f]", re.MULTILINE)
"""Invisible characters that break YAML."""
_TEMPLATE = "---\nname: my-skill\ndescription: What it does, and when to use it.\n---\nThe instructions."


@dataclass(frozen=True)
class Skill:
    name: str
    description: str


def check_name(name: str) -> None:
    if len(name) > 64 or not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name):
        raise BadInput(
            f"{excerpt(name, 80)!r} cannot name a skill. Use up to 64 lower-case letters, digits and single "
            "hyphens, as in weekly-report."
        )


def files_of(tree: Tree, name: str) -> dict[str, str]:
    """A skill's files, by their paths within its folder."""
    folder = f"skills/{name}/"
    return {path.removeprefix(folder): text for path, text in tree.items() if path.startswith(folder)}


def placed(name: str, files: Tree) -> dict[str, str]:
    """A skill's files, by their paths in the harness."""
    return {f"skills/{name}/{path}": text for path, text in files.items()}


def names(tree: Tree) -> list[str]:
    return sorted({path.split("/")[1] for path in tree if path.startswith("skills/")})


def read(text: str) -> Skill:
    """Parse the name and description of a SKILL.md. Raises `BadInput` unless it follows the format."""
    if len(text) > MAX_MAIN_CHARS:
        raise BadInput(
            f"{MAIN} has {len(text):,} characters and may have {MAX_MAIN_CHARS:,}. Move the details to other "
            "files in its folder."
        )
    if not (parts := _FRONT_MATTER.match(text)):
        raise BadInput(f"{MAIN} must begin with its name and description, like this:\n{_TEMPLATE}")
    fields = _fields(parts[1])
    metadata = fields.pop("metadata", "") or {}
    if not (isinstance(metadata, dict) and all(isinstance(value, str) for value in metadata.values())):
        raise BadInput(f"The metadata of {MAIN} must map keys to text. Take out any list or deeper level.")
    for key, value in fields.items():
        if key not in _TEXT_FIELDS:
            raise BadInput(
                f"{MAIN} has the unknown key {excerpt(key, 80)!r}. Remove it, or put it under `metadata`. The "
                f"other keys are {', '.join(_TEXT_FIELDS)}."
            )
        if not isinstance(value, str) or len(value) > _TEXT_FIELDS[key]:
            raise BadInput(f"Write the {key} of {MAIN} as text of at most {_TEXT_FIELDS[key]:,} characters.")
    for key in ("name", "description"):
        if not fields.get(key, "").strip():
            raise BadInput(f"{MAIN} has no {key}. Give it one, like this:\n{_TEMPLATE}")
    if not parts[2].strip():
        raise BadInput(f"{MAIN} has no instructions. Write them after the second `---`.")
    check_name(name := fields["name"].strip())
    return Skill(name, " ".join(fields["description"].split()))


def check(name: str, files: Tree) -> Skill:
    """Raises `BadInput` unless these files make a skill of that name."""
    if len(files) > MAX_FILES or sum(len(text.encode()) for text in files.values()) > MAX_BYTES:
        raise BadInput(
            f"A skill may have {MAX_FILES} files, with {MAX_BYTES:,} bytes in all. Remove what it does not need."
        )
    if MAIN not in files:
        raise BadInput(f"A skill needs a file named {MAIN}. Add one, like this:\n{_TEMPLATE}")
    if (skill := read(files[MAIN])).name != name:
        raise BadInput(f"{MAIN} gives the name {skill.name}, but the skill is {name}. Make them the same.")
    return skill


def load(path: Path) -> tuple[Skill, Snapshot]:
    """The skill in a folder, or in one file. Raises `BadInput`."""
    main = path / MAIN if path.is_dir() else path
    if not main.is_file():
        raise BadInput(f"There is no file {main}. Name a skill's folder, or its {MAIN}.")
    if main.stat().st_size > MAX_FILE_BYTES:
        raise BadInput(f"{main} is too large: a {MAIN} may have {MAX_MAIN_CHARS:,} characters. Shorten it.")
    try:
        text = decode_text(main.read_bytes()).lstrip()
    except (OSError, UnicodeDecodeError) as error:
        why = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        raise BadInput(f"Cannot read {main}: {why}. Save it as UTF-8, where you may read it.") from error
    name = read(text).name
    # A folder of its name is the skill's own. Any other, such as Downloads, only happens to hold the file.
    whole = path.is_dir() or (main.name, main.resolve().parent.name) == (MAIN, name)
    found = read_directory(main.parent) if whole else Snapshot(files={})
    files = {**found.files, MAIN: text}
    refused = {entry: why for entry, why in found.refused.items() if entry != MAIN}
    return check(name, files), Snapshot(files=files, refused=refused)


def defects(tree: Tree, changed: list[str]) -> Iterator[str]:
    """What is wrong with the skills that have one of these paths."""
    present, touched = names(tree), names(dict.fromkeys(changed, ""))
    if touched and len(present) > MAX_SKILLS:
        yield f"There may be {MAX_SKILLS} skills. Merge or remove some."
    for name in sorted({*touched} & {*present}):
        try:
            check(name, files_of(tree, name))
        except BadInput as error:
            yield f"skills/{name}: {error}"


def _fields(front_matter: str) -> dict[str, Any]:
    """Parse the front matter. Every value stays text, so that `version: 1.10` is not read as 1.1."""
    import yaml

    if len(front_matter) > MAX_FRONT_MATTER_CHARS:
        raise BadInput(
            f"The front matter of {MAIN} may have {MAX_FRONT_MATTER_CHARS:,} characters. Shorten it."
        )
    if unseen := _UNSEEN.search(front_matter):
        line = front_matter.count("\n", 0, unseen.start()) + 2
        raise BadInput(
            f"Line {line} of {MAIN} has the invisible character U+{ord(unseen[0][-1]):04X}. Put a plain space there."
        )
    try:
        node = yaml.compose(front_matter, yaml.BaseLoader)
        fields = yaml.BaseLoader("").construct_document(node) if node else {}
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise BadInput(
            f"The front matter of {MAIN} is not valid YAML{f', on line {mark.line + 2}' if mark else ''}. "
            "Indent with spaces, and put quotes around a value that holds `: ` or starts with a symbol."
        ) from error
    if not isinstance(fields, dict):
        raise BadInput(f"The front matter of {MAIN} must be lines of `key: value`, like this:\n{_TEMPLATE}")
    if node and len(fields) < len(node.value):
        raise BadInput(f"The front matter of {MAIN} gives a key twice. Keep one of the two.")
    return fields
