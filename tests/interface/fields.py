"""A model's fields as JSON has them, a line each. No line names a class, so classes may move and be renamed."""

import json
from typing import Any, NamedTuple

from pydantic import TypeAdapter


class Field(NamedTuple):
    path: str
    type: str
    default: Any
    """`...` if it has none."""
    required: bool
    has_fields: bool
    schema: dict


def every_field(model):
    """Yields each field in the order of its declaration, followed by the fields that it has itself."""
    schema = TypeAdapter(model).json_schema()
    for field in _fields(schema, "", schema.get("$defs", {}), ()):
        yield field._replace(path=field.path.removeprefix("."))


def fields(model):
    """Yields `path: type`, with `= default` if there is one, or `(optional)` if it is computed."""
    for field in every_field(model):
        if field.has_fields and _table(field.default):
            ending = ""
        elif field.default is not ...:
            ending = f" = {json.dumps(field.default, sort_keys=True)}"
        else:
            ending = "" if field.required else " (optional)"
        yield f"{field.path}: {field.type}{ending}"


def _options(schema, definitions, within):
    """The members of a union, each with the definitions that it lies within."""
    if "$ref" in schema:
        if (name := schema["$ref"].rpartition("/")[2]) in within:
            yield {"type": "recursive"}, within
        else:
            yield from _options(definitions[name], definitions, (*within, name))
    elif members := schema.get("anyOf") or schema.get("oneOf"):
        for member in members:
            yield from _options(member, definitions, within)
    else:
        yield schema, within


def _type(schema, definitions, within):
    names = set()
    for option, inside in _options(schema, definitions, within):
        if "const" in option or "enum" in option:
            names.update(map(json.dumps, option.get("enum") or [option["const"]]))
        elif option.get("items"):
            names.add(f"list[{_type(option['items'], definitions, inside)}]")
        elif isinstance(values := option.get("additionalProperties"), dict):
            names.add(f"map[{_type(values, definitions, inside)}]")
        else:
            names.add(option.get("format") or option.get("type", "any"))
    return " | ".join(sorted(names))


def _fields(schema, path, definitions, within, defaults=None):
    """`defaults` is the default of the object as a whole, which overrides those of its fields."""
    options = list(_options(schema, definitions, within))
    for option, inside in options:
        properties = option.get("properties", {})
        tag = _tag(properties) if sum("properties" in each for each, _ in options) > 1 else ""
        for name, field in properties.items():
            default = (defaults or {}).get(name, field.get("default", ...))
            here, required = f"{path}{tag}.{name}", name in option.get("required", ())
            below = list(_fields(field, here, definitions, inside, _table(default)))
            yield Field(here, _type(field, definitions, inside), default, required, bool(below), field)
            yield from below
        for key, step in (("items", "[]"), ("additionalProperties", ".*")):
            if isinstance(option.get(key), dict):
                yield from _fields(option[key], path + step, definitions, inside)


def _table(default):
    return default if isinstance(default, dict) else None


def _tag(properties):
    """What tells this member of a union from the others."""
    for name in ("kind", "type", "op"):
        field = properties.get(name, {})
        if values := field.get("enum") or ("const" in field and [field["const"]]):
            return f"<{','.join(sorted(values))}>"
    return ""
