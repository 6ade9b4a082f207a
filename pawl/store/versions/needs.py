"""Finds what a skill needs beside its own files, by reading them: Python packages, programs, variables and more."""

import contextlib
import itertools
import json
import re
import shlex
import sys
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel, Field

from pawl.base.entries import text_of
from pawl.base.errors import BadInput
from pawl.base.trees import Tree
from pawl.store.packages.layer import Layer, requirements
from pawl.store.versions import skills

MOST = 40
"""Of each kind."""

_PUBLISHED_AS = {
    "PIL": "pillow",
    "yaml": "pyyaml",
    "docx": "python-docx",
    "pptx": "python-pptx",
    "fitz": "pymupdf",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "sklearn": "scikit-learn",
    "jwt": "pyjwt",
    "skimage": "scikit-image",
    "dateutil": "python-dateutil",
    "dotenv": "python-dotenv",
    "odf": "odfpy",
    "Crypto": "pycryptodome",
    "OpenSSL": "pyopenssl",
    "serial": "pyserial",
    "magic": "python-magic",
    "googleapiclient": "google-api-python-client",
    "git": "gitpython",
    "attr": "attrs",
    "Bio": "biopython",
    "pdfminer": "pdfminer-six",
    "frontmatter": "python-frontmatter",
    "mpl_toolkits": "matplotlib",
}
"""Well-known modules whose package has another name."""
_INTERPRETERS = {".js": "node", ".mjs": "node", ".rb": "ruby", ".pl": "perl"}
_SYSTEMS = {"linux": "Linux", "darwin": "macOS", "macos": "macOS", "win32": "Windows", "windows": "Windows"}
_IMPORT = re.compile(
    r"^[ \t]*(?:from +(\w+)[\w.]* +import\b|import +([\w., ]+?)[ \t]*(?:[#;].*)?$)", re.MULTILINE
)
_INLINE_METADATA = re.compile(r"^# /// script\n((?:#.*\n)+?)# ///$", re.MULTILINE)
_PYTHON_BLOCK = re.compile(r"^ *```py(?:thon3?)?\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_LONG_STRING = re.compile(r"(\"{3}|'{3}).*?\1", re.DOTALL)
_SHEBANG = re.compile(r"#! *(?:\S*/env +(?:-S +)?)?(?:\S*/)?([\w.+-]+)")
_RUN = re.compile(r"\bsubprocess\.\w+\(\s*\[\s*[\"']([\w.+-]+)[\"']")
_VARIABLE = re.compile(r"\benviron\[[\"'](\w+)[\"']\](?! *=[^=])")

_SHELL_BLOCK = re.compile(r"^ *```(?:bash|sh|shell|zsh)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
_INLINE_INSTALL = re.compile(r"`((?:[\w -]{1,12} )?(?:pip3?|npm) install [^`\n]+)`")
_COMMENT_OR_BREAK = re.compile(r"(?<!\S)#.*|\\\n")
_SEPARATORS = "\n|&;"
_INSTALLERS = {"pip", "pip3", "pipx", "brew", "apt", "apt-get", "sudo"}
"""They are for whoever sets the skill up, and it runs without them."""
_PLAIN_OPTIONS = {"-U", "--upgrade", "-q", "--quiet", "--user", "--break-system-packages"}


class Needs(BaseModel, frozen=True):
    """What a skill needs beside its own files."""

    packages: list[str] = Field(default=[], description="Python packages that its author lists.")
    imports: list[str] = Field(
        default=[], description="Modules that it imports, of packages that are not listed."
    )
    programs: list[str] = Field(default=[], description="Each is a name, or a choice such as `curl or wget`.")
    variables: list[str] = []
    other: list[str] = Field(default=[], description="Such as macOS, the network, or a file of credentials.")

    @property
    def to_add(self) -> list[str]:
        """The packages to offer. For an import, the package's name is a guess."""
        return list(dict.fromkeys([*self.packages, *map(package_of, self.imports)]))

    def beyond(self, layer: Layer) -> "Needs":
        """These needs, less those that the layer meets."""
        packages = [each for each in self.packages if not layer.has(each)]
        imports = [each for each in self.imports if each not in layer.modules]
        return self.model_copy(update={"packages": packages, "imports": imports})

    def shown(self) -> list[str]:
        """A line for each kind of need, with its remedy."""
        lines = []
        if self.to_add:
            guessed = f" Check the names that are guessed from its imports of {', '.join(self.imports)}."
            command = f"Python packages: `pawl package add {shlex.join(self.to_add)}`."
            lines.append(f"It needs {command}{guessed * bool(self.imports)}")
        if self.programs:
            lines.append(
                f"It needs programs that the sandbox lacks: {', '.join(self.programs)}. Install them under /usr, or "
                "in the Docker image."
            )
        if self.variables:
            lines.append(
                f"It reads the variables {', '.join(self.variables)}, and a sandbox is given none. Tell the agent a "
                "plain value. For a key, see `pawl secret set --for host:NAME`."
            )
        if self.other:
            lines.append(
                f"It expects {', '.join(self.other)}. A sandbox is Linux, and reaches only the hosts and folders "
                "that you open to it."
            )
        return lines


def package_of(module: str) -> str:
    """The package that most likely has this module."""
    return _PUBLISHED_AS.get(module) or module.lower().strip("_").replace("_", "-")


def needs_of(files: Tree) -> Needs:
    """What these files of one skill need. Imports count only where the author keeps no list of packages."""
    texts = {path: text_of(entry) or "" for path, entry in files.items() if not skills.is_material(path)}
    fields, body = skills.parts(texts[skills.MAIN])
    sections = _sections(fields)
    scripts = [text for path, text in texts.items() if path.endswith(".py")]
    listed = [*_listed(texts), *_under(sections, "dependencies", "python_packages", "pip")]
    unlisted = [] if _requirements(listed) else [*scripts, *_PYTHON_BLOCK.findall(body)]
    own = {part.removesuffix(".py") for path in files if path.endswith(".py") for part in path.split("/")}
    commands = _shell_commands(body)
    packages = _requirements(
        [
            *listed,
            *(each for text in scripts for each in _inline(text)),
            *_installed_by_uv(sections),
            *_packages_installed(commands),
        ]
    )
    # `marker` is the module of `marker-pdf`, and another package's name.
    named = {
        name for each in packages for whole in requirements([each]) for name in (whole, whole.split("-")[0])
    }
    modules = {
        module
        for text in unlisted
        if not _INLINE_METADATA.search(text)
        for module in imported(text)
        if module not in own and module not in sys.stdlib_module_names and package_of(module) not in named
    }
    programs = [
        *_under(sections, "bins", "commands", "required_commands"),
        *_interpreters(texts),
        *_programs_run(commands),
        *(name for text in scripts for name in _RUN.findall(text)),
    ]
    variables = [
        *_under(sections, "env", "env_vars", "primaryEnv", "required_environment_variables"),
        *(name for text in scripts for name in _VARIABLE.findall(text)),
    ]
    return Needs(
        packages=packages,
        imports=_names(modules, r"[A-Za-z]\w*"),
        programs=_names([*programs, *_choices(sections)], r"\w[\w.+-]*(?: or \w[\w.+-]*)*"),
        variables=_names({*variables} - {"HOME", "PATH", "LANG"}, r"[A-Za-z_]\w*"),
        other=_names(_other(sections, programs), r"[\w ./-]+"),
    )


def _sections(fields: dict[str, Any]) -> list[dict[str, Any]]:
    """The tables in which agents look for needs: the front matter, `metadata`, each agent's own, and their lists."""
    metadata = fields.get("metadata")
    if isinstance(metadata, str):
        with contextlib.suppress(ValueError, RecursionError):
            metadata = json.loads(metadata)
    tables = [fields, *([metadata, *metadata.values()] if isinstance(metadata, dict) else [])]
    tables = [each for each in tables if isinstance(each, dict)]
    inner = (each.get(key) for each in tables for key in ("requires", "prerequisites"))
    return tables + [each for each in inner if isinstance(each, dict)]


def _under(sections: list[dict[str, Any]], *keys: str) -> Iterator[str]:
    """The names under these keys. Each holds a name, a list of names, or a list of tables with a `name` or `path`."""
    for value in (section.get(key) for section in sections for key in keys):
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, dict) and each.get("optional") != "true":
                each = each.get("name") or each.get("path")
            if isinstance(each, str):
                yield from re.split(r", *(?=[A-Za-z])(?![^\[]*\])", each)


def _choices(sections: list[dict[str, Any]]) -> Iterator[str]:
    return (" or ".join(_under([section], "anyBins")) for section in sections)


def _installed_by_uv(sections: list[dict[str, Any]]) -> Iterator[str]:
    steps = (step for each in sections if isinstance(each.get("install"), list) for step in each["install"])
    return _under([step for step in steps if isinstance(step, dict) and step.get("kind") == "uv"], "package")


def _other(sections: list[dict[str, Any]], programs: list[str]) -> Iterator[str]:
    systems = {_SYSTEMS.get(each.lower()) for each in _under(sections, "os", "platforms")} - {None}
    if systems and "Linux" not in systems:
        yield " or ".join(sorted(map(str, systems)))
    if {"curl", "wget"} & {*programs}:
        yield "the network"
    yield from (f"the file {path}" for path in _under(sections, "required_credential_files"))


def _listed(texts: Tree) -> Iterator[str]:
    for path, text in texts.items():
        if (name := PurePosixPath(path).name) == "requirements.txt":
            yield from (re.split(r"\s+(?:#|--|\\)", line)[0] for line in text.splitlines())
        elif name == "pyproject.toml" and isinstance(project := _toml(text).get("project"), dict):
            yield from _under([project], "dependencies")


def _inline(script: str) -> Iterator[str]:
    """The dependencies in a script's own metadata, as PEP 723 writes them."""
    if block := _INLINE_METADATA.search(script):
        yield from _under([_toml(re.sub(r"(?m)^# ?", "", block[1]))], "dependencies")


def _toml(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}


def imported(source: str) -> Iterator[str]:
    """The top-level modules that it imports. Found by pattern, as a sample in instructions need not parse."""
    for one, several in _IMPORT.findall(_LONG_STRING.sub("", source)):
        yield from [one] if one else (re.split(r"[. ]", each.strip())[0] for each in several.split(","))


def _interpreters(texts: Tree) -> Iterator[str]:
    for path, text in texts.items():
        shebang = _SHEBANG.match(text)
        program = shebang[1] if shebang else _INTERPRETERS.get(PurePosixPath(path).suffix)
        if program and not path.endswith(".py"):
            yield program


def _requirements(lines: Iterable[str]) -> list[str]:
    """Those that name a package of an index. Of several for one package, the first."""
    found: dict[str, str] = {}
    for line in lines:
        with contextlib.suppress(BadInput):
            found = requirements([line.strip()]) | found
    return [found[name] for name in sorted(found)][:MOST]


def _names(given: Iterable[str], shape: str) -> list[str]:
    return sorted({name for name in given if len(name) <= 100 and re.fullmatch(shape, name, re.ASCII)})[:MOST]


def _shell_commands(markdown: str) -> list[list[str]]:
    """The words of each command in shell blocks, and of each installation that is quoted in a sentence."""
    return [
        list(itertools.dropwhile(re.compile(r"\w+=|\$$").match, words))
        for sample in (*_SHELL_BLOCK.findall(markdown), *_INLINE_INSTALL.findall(markdown))
        for is_separator, words in itertools.groupby(
            _shell_words(sample), lambda word: bool(re.fullmatch(f"[{_SEPARATORS}]+", word))
        )
        if not is_separator
    ]


def _programs_run(commands: list[list[str]]) -> Iterator[str]:
    names = (words[0] for words in commands if words)
    return (name for name in names if re.fullmatch(r"[a-z][\w+-]*", name) and name not in _INSTALLERS)


def _packages_installed(commands: list[list[str]]) -> Iterator[str]:
    """What pip is told to install. After another option, a word may be a file or be meant for another index."""
    for words in commands:
        for at, pair in enumerate(itertools.pairwise(words)):
            if pair in (("pip", "install"), ("pip3", "install")):
                given = [word for word in words[at + 2 :] if word not in _PLAIN_OPTIONS]
                yield from [] if any(word.startswith("-") for word in given) else given


def _shell_words(sample: str) -> Iterator[str]:
    """Up to a here-document or an unclosed quote, after which text cannot be told from commands."""
    plain = re.sub(r"\$\(", "; ", _COMMENT_OR_BREAK.sub(" ", sample.partition("<<")[0]))
    lexer = shlex.shlex(plain, posix=True, punctuation_chars=_SEPARATORS)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    with contextlib.suppress(ValueError):
        yield from lexer
