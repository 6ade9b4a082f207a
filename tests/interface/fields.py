"""A model's fields as JSON has them, a line each. No line names a class, so classes may move and be renamed."""

import json

from pydantic import TypeAdapter


def fields(model):
    """Yields `path: type`, with `= default` if there is one, or `(optional)` if it is computed."""
    schema = TypeAdapter(model).json_schema()
    for line in _lines(schema, "", schema.get("$defs", {}), ()):
        yield line.removeprefix(".")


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


def _lines(schema, path, definitions, within, defaults=None):
    """`defaults` is the default of the object as a whole, which overrides those of its fields."""
    options = list(_options(schema, definitions, within))
    for option, inside in options:
        properties = option.get("properties", {})
        tag = _tag(properties) if sum("properties" in each for each, _ in options) > 1 else ""
        for name, field in properties.items():
            default = (defaults or {}).get(name, field.get("default", ...))
            below = list(_lines(field, f"{path}{tag}.{name}", definitions, inside, _table(default)))
            if below and _table(default):
                ending = ""
            elif default is not ...:
                ending = f" = {json.dumps(default, sort_keys=True)}"
            else:
                ending = "" if name in option.get("required", ()) else " (optional)"
            yield f"{path}{tag}.{name}: {_type(field, definitions, inside)}{ending}"
            yield from below
        for key, step in (("items", "[]"), ("additionalProperties", ".*")):
            if isinstance(option.get(key), dict):
                yield from _lines(option[key], path + step, definitions, inside)


def _table(default):
    return default if isinstance(default, dict) else None


def _tag(properties):
    """What tells this member of a union from the others."""
    for name in ("kind", "type", "op"):
        field = properties.get(name, {})
        if values := field.get("enum") or ("const" in field and [field["const"]]):
            return f"<{','.join(sorted(values))}>"
    return ""
