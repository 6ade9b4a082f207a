"""Finds what Pawl declares only where it is used, in whichever module that is."""

import ast
import contextlib
import functools
import importlib
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[2]


@functools.cache
def _sources():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = set(project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]) - {"harness"}
    paths = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    return {path: path.read_text(encoding="utf-8") for path in paths}


def arguments_of(function, *positions):
    """For each call of `function`, the values at those positions: literals, globals or parameters' defaults."""
    for path, text in _sources().items():
        if f"{function}(" not in text:
            continue
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for call, defaults in _calls(ast.parse(text), function, {}):
            names = vars(importlib.import_module(name))
            given = [ast.unparse(call.args[position]) for position in positions]
            with contextlib.suppress(NameError):  # It is given a local, such as a name that a row holds.
                yield [eval(defaults.get(each, each), dict(names)) for each in given]


def _calls(node, function, defaults):
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        pairs = zip(reversed(node.args.args), reversed(node.args.defaults), strict=False)
        defaults = {parameter.arg: ast.unparse(default) for parameter, default in pairs}
    if isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] == function:
        yield node, defaults
    for child in ast.iter_child_nodes(node):
        yield from _calls(child, function, defaults)
