"""The turn loop. Pawl calls `step` once a round, in a new process each time, until it replies."""

import os

import context
from pawl_turn import Turn

TYPE_CHECKING = False  # Every round starts a new Python, so a slow import is paid for again and again.
if TYPE_CHECKING:
    from typing import Any

HOME = os.path.dirname(__file__)
MAX_MALFORMED = 2
MAX_TOOLS_SHOWN = 16
MAX_SERVER_TOOLS_BYTES = 3000
MAX_NOTES_CHARS = 6000
MAX_SKILLS_CHARS = 4000


def step(turn: Turn) -> None:
    system, tools = system_prompt(), offered_tools(turn)
    earlier, current = context.gather(turn, taken=context.size([system, tools]))
    stops = [entry["stop"] for entry in current if entry["kind"] == "model"]
    response = turn.model(context.messages(earlier, current), system, tools)
    calls = [block for block in response["content"] if block["type"] == "tool_use"]
    for call in calls:
        turn.tool(call["name"], call["input"], call["id"])
    if not calls and (text := final_text(response, stops)) is not None:
        turn.reply(text)


def system_prompt() -> str:
    """The same bytes on every call, so that the provider can cache it. What changes belongs in a message."""
    return "\n\n".join([read("prompts/system.md"), *notes(), *skills()])


def notes() -> list[str]:
    """In full while they fit, and the rest by their first lines."""
    shown, listed, room = [], [], MAX_NOTES_CHARS
    for name in names_in("prompts/notes"):
        note = read(f"prompts/notes/{name}")
        if len(note) <= room:
            shown.append(note)
            room -= len(note)
        else:
            listed.append(f"- /harness/prompts/notes/{name}: {note.splitlines()[0][:100]}")
    return shown + section("More notes. Read one with shell when it bears on the request:", listed)


def skills() -> list[str]:
    names = [name for name in names_in("skills") if os.path.isfile(f"{HOME}/skills/{name}/SKILL.md")]
    listed = [
        f"- {name}: {description(read(f'skills/{name}/SKILL.md'))[: MAX_SKILLS_CHARS // len(names)]}"
        for name in names
    ]
    return section("Your skills. When one fits the request, call read_skill first and follow it:", listed)


def description(skill: str) -> str:
    """From the front matter, where it may be quoted or go on over indented lines."""
    first, *more = skill.partition("\n---")[0].partition("\ndescription:")[2].split("\n")
    lines = [] if first.strip().startswith((">", "|")) else [first]
    while more and not more[0][:1].strip():
        lines.append(more.pop(0))
    text = " ".join(" ".join(lines).split())
    return text[1:-1] if text[:1] in ('"', "'") and text[-1] == text[0] else text


def offered_tools(turn: Turn) -> list[dict[str, "Any"]]:
    """Its own tools are offered directly while they are few, and beyond that left to `find_tools`."""
    tools: list[dict[str, Any]] = turn.tools()
    has_skills = bool(names_in("skills"))
    has_servers = any("\nmcp:" in tool["description"] for tool in tools if tool["name"] == "find_tools")
    if len(tools) <= MAX_TOOLS_SHOWN and not (has_skills or has_servers):
        return tools
    every = {tool["name"]: tool for tool in turn.tools(everything=True)}
    own = [name for name, tool in every.items() if tool["own"]]
    if len(tools) > MAX_TOOLS_SHOWN and own and "find_tools" in every:
        every["find_tools"]["description"] += f"\nyour own: {', '.join(own)}"
        tools = [every[tool["name"]] for tool in tools if tool["name"] not in own]
    served = [tool for tool in every.values() if tool["group"].startswith("mcp:") and is_plain(tool)]
    if len(tools + served) <= MAX_TOOLS_SHOWN and context.size(served) <= MAX_SERVER_TOOLS_BYTES:
        tools += served  # A small model seldom thinks of looking a tool up.
    return tools + ([every["read_skill"]] if has_skills and every.get("read_skill", {}).get("group") else [])


def is_plain(tool: dict[str, "Any"]) -> bool:
    """Whether every provider takes a server's schema. One that it refused would fail every turn."""
    schema = {**tool["input_schema"]}
    fields, required = schema.pop("properties", None), schema.pop("required", [])
    kinds = ("string", "integer", "number", "boolean")
    return (
        isinstance(fields, dict)
        and isinstance(required, list)
        and required == [name for name in dict.fromkeys(map(str, required)) if name in fields]
        and all(name.isascii() and name.isidentifier() and len(name) <= 64 for name in fields)
        and all(isinstance(field, dict) and field.get("type") in kinds for field in fields.values())
        and all(
            key == "default" or (key in ("type", "title", "description") and isinstance(value, str))
            for part in (schema, *fields.values())
            for key, value in part.items()
        )
    )


def section(heading: str, lines: list[str]) -> list[str]:
    return ["\n".join([heading, *lines])] if lines else []


def names_in(folder: str) -> list[str]:
    return sorted(os.listdir(f"{HOME}/{folder}")) if os.path.isdir(f"{HOME}/{folder}") else []


def read(path: str) -> str:
    with open(f"{HOME}/{path}", encoding="utf-8") as file:
        return file.read().strip()


def final_text(response: dict[str, "Any"], earlier_stops: list[str]) -> str | None:
    """What to tell the user, or None if the model should be called again."""
    text = "".join(block["text"] for block in response["content"] if block["type"] == "text").strip()
    match response["stop"]:
        case "paused":
            return None
        case "malformed":
            if earlier_stops.count("malformed") < MAX_MALFORMED:
                return None
            return "The model kept giving malformed answers. Please try again."
        case "context_full":
            if earlier_stops[-1:] != ["context_full"]:
                return None
            return "This request does not fit in the model's context. Please split it up."
        case "refused":
            return f"The model declined this request. {response['stop_detail']}".strip()
        case "cut_off":
            return f"{text}\n\n[The answer was cut off at the length limit.]".strip()
    return text or "The model gave an empty answer. Please try again."
