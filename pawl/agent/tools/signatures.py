"""A tool's name, description and parameters, read from its source without running it."""

import ast
import functools
import re
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import ConfigDict, TypeAdapter, ValidationError

from pawl.base.messages import ToolSpec

MAX_DOCSTRING_CHARS = 2000
MAX_SPEC_CHARS = 4000

_PLAIN: dict[str, Any] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": bool,
    "None": None,
    "Any": Any,
    "list": list,
    "List": list,
    "dict": dict,
    "Dict": dict,
}


class InvalidTool(Exception):
    """A tool's source is unusable. The message is written for whoever has to mend it, model or person."""


class InvalidArguments(Exception):
    pass


@dataclass(frozen=True)
class Signature:
    name: str
    description: str
    parameters: dict[str, Any]
    """Each parameter's type."""
    optional: frozenset[str] = frozenset()
    schema: dict[str, Any] | None = None
    """Shown in place of the one that follows from the parameters."""

    @functools.cached_property
    def _adapters(self) -> dict[str, TypeAdapter[Any]]:
        config = ConfigDict(coerce_numbers_to_str=True)
        return {name: TypeAdapter(kind, config=config) for name, kind in self.parameters.items()}

    @functools.cached_property
    def spec(self) -> ToolSpec:
        schema = self.schema or {
            "type": "object",
            "properties": {name: adapter.json_schema() for name, adapter in self._adapters.items()},
            "required": [name for name in self.parameters if name not in self.optional],
        }
        return ToolSpec(name=self.name, description=self.description, input_schema=schema)

    def bind(self, given: dict[str, Any]) -> dict[str, Any]:
        """The arguments in their declared types: small models often send "3" for 3."""
        given = {
            name: value for name, value in given.items() if value is not None or name not in self.optional
        }
        if given.keys() - self.parameters.keys() or self.parameters.keys() - self.optional - given.keys():
            raise InvalidArguments(
                f"{self.name} takes these arguments: {', '.join(self.parameters) or 'none'}."
            )
        bound = {}
        for name, value in given.items():
            try:
                bound[name] = self._adapters[name].validate_python(value)
            except ValidationError as error:
                raise InvalidArguments(f"Argument {name}: {error.errors()[0]['msg']}.") from error
        return bound


def tool_name(path: str) -> str | None:
    match = re.fullmatch(r"tools/([^/]+)\.py", path)
    return match[1] if match else None


def parse(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise InvalidTool(
            f"line {error.lineno or 1} is not valid Python. Mend it, and leave out any prose."
        ) from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise InvalidTool("it cannot be parsed as Python. Write it more plainly.") from error


@functools.lru_cache(maxsize=1024)
def read_signature(name: str, source: str) -> Signature:
    """Raises `InvalidTool`."""
    if not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
        raise InvalidTool("a tool's name is up to 64 lower-case letters, digits and underscores. Rename it.")
    found = [node for node in parse(source).body if isinstance(node, ast.FunctionDef) and node.name == name]
    if len(found) != 1:
        raise InvalidTool(f"it must define exactly one plain function named {name}, at the top level.")
    description, arguments = ast.get_docstring(found[0]), found[0].args
    if not description:
        raise InvalidTool(f"{name} has no docstring. Add one that says when to use it.")
    if len(description) > MAX_DOCSTRING_CHARS:
        raise InvalidTool(f"the docstring is longer than {MAX_DOCSTRING_CHARS:,} characters. Shorten it.")
    if arguments.vararg or arguments.kwarg or arguments.posonlyargs:
        raise InvalidTool("a tool is called by keyword. Name each parameter, without *args, **kwargs or /.")
    optional = arguments.args[len(arguments.args) - len(arguments.defaults) :] + [
        argument
        for argument, default in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
        if default
    ]
    parameters = {
        argument.arg: _parameter_type(argument) for argument in arguments.args + arguments.kwonlyargs
    }
    signature = Signature(name, description, parameters, frozenset(argument.arg for argument in optional))
    try:
        size = len(signature.spec.model_dump_json())
    except ValueError as error:
        raise InvalidTool(
            "its docstring or parameters hold characters that are not text. Remove them."
        ) from error
    if size > MAX_SPEC_CHARS:
        raise InvalidTool(f"its description and schema pass {MAX_SPEC_CHARS:,} characters. Simplify it.")
    return signature


def _parameter_type(argument: ast.arg) -> Any:
    if argument.annotation is None:
        raise InvalidTool(f"parameter {argument.arg} has no type. Annotate it, as in `{argument.arg}: str`.")
    try:
        if (kind := _type(argument.annotation)) is not Any:
            return kind
    except (KeyError, TypeError, ValueError, InvalidTool, RecursionError):
        pass
    raise InvalidTool(
        f"parameter {argument.arg} has a type that JSON cannot carry. Use str, int, float, bool, list or dict, "
        "and convert inside the function."
    )


def _type(node: ast.expr) -> Any:
    match node:
        case ast.Constant(value=None):
            return type(None)
        case ast.Constant(value=str(quoted)):
            match parse(quoted).body:
                case [ast.Expr(value=inner)]:
                    return _type(inner)
        case ast.Name(id=name) | ast.Attribute(attr=name):
            return _PLAIN[name]
        case ast.BinOp(left=left, op=ast.BitOr(), right=right):
            return _type(left) | _type(right)
        case ast.Subscript(value=ast.Name(id=name) | ast.Attribute(attr=name), slice=inside):
            return _generic(name, inside.elts if isinstance(inside, ast.Tuple) else [inside])
    raise TypeError


def _generic(name: str, items: list[ast.expr]) -> Any:
    subscript: Any
    if name == "Literal":
        subscript, values = Literal, tuple(ast.literal_eval(item) for item in items)
        if all(isinstance(value, str | int) for value in values):
            return subscript[values]
        raise TypeError
    match name, [_type(item) for item in items]:
        case "Optional", [kind]:
            return kind | None
        case "Union", kinds:
            return functools.reduce(lambda left, right: left | right, kinds)
        case "list" | "List", [kind]:
            subscript = list
            return subscript[kind]
        case "dict" | "Dict", [key, kind] if key is str:
            subscript = dict
            return subscript[str, kind]
    raise TypeError
