import inspect
import types
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from evals import gate
from pawl import client
from pawl.agent.protocol import Call
from pawl.agent.sandboxed import pawl_turn
from pawl.agent.tools.builtin import live_builtins
from tests.interface.fields import fields
from tests.interface.snapshot import check
from tests.interface.source import ROOT


def spelt(hint, public):
    """A type without its module. One of Pawl's own that is not public may be renamed, and so has no name."""
    origin, members = get_origin(hint), get_args(hint)
    if origin is Literal:
        return " | ".join(sorted(map(repr, members)))
    if origin in (Union, types.UnionType):
        return " | ".join(sorted(spelt(each, public) for each in members))
    if isinstance(hint, list):
        return f"[{', '.join(spelt(each, public) for each in hint)}]"
    if origin:
        return spelt(origin, public) + spelt(list(members), public)
    if hint in (type(None), None, ...):
        return "..." if hint is ... else "None"
    ours = (ROOT / hint.__module__.partition(".")[0]).is_dir()
    return "internal" if ours and hint.__name__ not in public else hint.__name__


def hints(thing):
    return get_type_hints(thing, localns={"Any": Any})


def signature(function, public):
    known, parts = hints(function), []
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        if each.name not in ("self", "cls"):
            stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
            default = "" if each.default is each.empty else f" = {each.default!r}"
            parts.append(f"{stars}{each.name}: {spelt(known[each.name], public)}{default}")
    waits = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return f"({', '.join(parts)}) -> {spelt(known.get('return'), public)}{', async' * waits}"


def members(cls, public):
    bases = ", ".join(spelt(each, public) for each in cls.__bases__ if issubclass(each, Exception))
    yield f": class{f'({bases})' if bases else ''}"
    if issubclass(cls, tuple):
        yield f": tuple of {', '.join(cls._fields)}"
    for name, hint in hints(cls).items():
        if not name.startswith("_"):
            yield f".{name}: {spelt(hint, public)}"
    for name, member in inspect.getmembers(cls):
        # A client is made by `connect`.
        if name.startswith("_") and (name != "__init__" or cls is client.Client):
            continue
        if isinstance(member, property):
            yield f".{name}: {spelt(hints(member.fget)['return'], public)}"
        elif inspect.isfunction(member) or inspect.ismethod(member):
            yield f".{name}{signature(member, public)}"


def names(module, title, public):
    for name in public:
        thing = getattr(module, name)
        if inspect.isfunction(thing):
            yield f"{title}.{name}{signature(thing, public)}"
        elif inspect.isclass(thing):
            yield from (f"{title}.{name}{each}" for each in members(thing, public))
        else:
            yield f"{title}.{name} = {spelt(thing, public) if get_origin(thing) else thing}"


def built_in_tools(store):
    for tool in live_builtins(store):
        yield f"tool {tool.signature.name}"
        schema = tool.signature.spec.input_schema
        for name in schema.get("properties", {}):
            yield f"tool {tool.signature.name} {name}{' (required)' * (name in schema.get('required', ()))}"


def test_the_client_and_the_gate_keep_their_names_and_signatures():
    check("python", names(client, "pawl.client", client.__all__), names(gate, "evals.gate", gate.__all__))


def test_an_evolved_harness_finds_the_same_turn_calls_and_tools(store):
    check(
        "harness",
        names(pawl_turn, "pawl_turn", ["BrokerError", "PROTOCOL", "Turn"]),
        (f"call {each}" for each in fields(Call)),
        built_in_tools(store),
    )
