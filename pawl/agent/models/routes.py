"""Reads and checks `routing.toml`, which lists for each kind of work the owner's models to try, in order."""

import functools
import re
import tomllib
from collections.abc import Collection, Iterator

from pawl.base.trees import Tree

PATH = "routing.toml"
DEFAULT = "default"
WORK = ("chat", "summary", "propose", DEFAULT)
EXAMPLE = 'chat = ["main"]'


@functools.lru_cache(maxsize=64)
def read(text: str) -> dict[str, list[str]]:
    """The routes by kind of work. Skips invalid entries: a version from before the build checked them may have any."""
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError):
        return {}
    return {
        work: names
        for work, names in table.items()
        if isinstance(names, list) and names and all(isinstance(name, str) for name in names)
    }


def defects(tree: Tree, models: Collection[str] | None) -> Iterator[str]:
    """What is wrong with a routing file that is valid TOML. With None for `models`, any model name will do."""
    routes = read(tree[PATH])
    for work in tomllib.loads(tree[PATH]):
        if work not in WORK and not _is_asked_for(tree, work):
            yield f"{PATH}: {work[:40]!r} is no kind of work. Use {', '.join(WORK)}, as in `{EXAMPLE}`."
        elif work not in routes:
            yield f"{PATH}: {work} must be a list of the names of models, as in `{EXAMPLE}`."
        elif models is not None and (unknown := [name for name in routes[work] if name not in models]):
            yield f"{PATH}: the owner has no model {unknown[0][:40]!r}. Choose from: {', '.join(models)}."


def _is_asked_for(tree: Tree, work: str) -> bool:
    """Whether the harness's code asks for this kind of work. A harness may name kinds of its own."""
    call = re.compile(rf"""\bwork\s*=\s*["']{re.escape(work)}["']""")
    return any(path.endswith(".py") and call.search(text) for path, text in tree.items())
