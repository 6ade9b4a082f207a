"""Making hostile inputs out of sound ones, while mostly keeping them well formed."""

import json
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

MAX_EXPANDED_BYTES = 120_000
FRAMES_AT_ONCE = 8
_REPEAT = re.compile(rb"@(\d{1,7})x([^@]{1,20})@")
_REPEATED = ("a", " ", "a ", "1", "1,", "1.", "[", "(", "{{", "#", "-", "*", "a/", "\\", "\n", "é")
_TEXTS = (
    *(
        "",
        " ",
        "\0",
        "\ud800",
        "\x1b[2J",
        "\u202e",
        "\u2028",
        "İ",
        "²",
        "٣",
        "😀",
        "\r\n",
        "../..",
        "/",
        ".",
        "*",
    ),
    *('"', "'", "\\", "%", "%s", "{0}", "{{q}}", "(", "a OR", "NEAR(", "-1", "0", "1e999", "nan", "9" * 5000),
    *(
        "0001-01-01 00:00",
        "9999-12-31 23:59",
        "99999999999d",
        "0s",
        "0 0 31 2 *",
        "*/0 * * * *",
        "1-0",
        "1" * 19,
    ),
)
_OTHERS: tuple[Any, ...] = (
    *(None, True, False, 0, -1, 1, 2, 500, 2**31, 2**62, 2**63 - 1, 2**63, -(2**63) - 1, 10**400, 0.5, 1e308),
    *(float("nan"), float("inf"), [], {}, [None], [[]], {"": ""}),
)
_PIECES = (
    *"\"'\\{}[],;:|#&*!>%?=\n\t\r ",
    "- ",
    "\n  ",
    "---\n",
    "<<: ",
    "&a ",
    "*a",
    "!!",
    "```",
    "/*",
    "\ufeff",
)


def expand(data: bytes) -> bytes:
    """`@1000xab@` stands for `ab` a thousand times, so that a short input can be a huge one."""
    room = MAX_EXPANDED_BYTES

    def repeated(found: re.Match[bytes]) -> bytes:
        nonlocal room
        room -= len(text := found[2] * min(int(found[1]), room // len(found[2])))
        return text

    return _REPEAT.sub(repeated, data)


def mutate(data: bytes, seeds: Sequence[bytes], chance: random.Random) -> bytes:
    lines, donor = data.split(b"\n"), chance.choice(chance.choice(seeds).split(b"\n"))
    at, way = chance.randrange(len(lines)), chance.random()
    if way < 0.15:
        lines.insert(at, chance.choice([donor, chance.choice(lines)]))
    elif way < 0.85 and (value := _parsed(lines[at])) is not None:
        # A file is refused at its first fault, but the broker goes on, and a round costs as much as many frames.
        copies = FRAMES_AT_ONCE if "op" in value and len(lines) < FRAMES_AT_ONCE else 1
        altered = (_altered(_parsed(lines[at]), _parsed(donor), chance) for _ in range(copies))
        lines[at] = "\n".join(map(json.dumps, altered)).encode()
    else:
        start = chance.randint(0, len(lines[at]))
        piece = chance.choice([chance.choice(_PIECES), chance.choice(_TEXTS), _long(chance), ""])
        rest = lines[at][start + chance.choice([0, 0, 1, 5]) :]
        lines[at] = lines[at][:start] + piece.encode(errors="surrogatepass") + rest
    return b"\n".join(lines)


def inputs(seeds: Sequence[bytes], count: int, seed: int) -> Iterator[bytes]:
    """The seeds, then `count` mutants, with no guidance from coverage. The same for the same arguments."""
    yield from seeds
    chance = random.Random(seed)
    for _ in range(count):
        data = chance.choice(seeds)
        for _ in range(chance.randint(1, 3)):
            data = mutate(data, seeds, chance)
        yield data


def _parsed(line: bytes) -> Any:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if value and isinstance(value, dict | list) and line.count(b"[") < 400 else None


def _places(node: Any) -> Iterator[tuple[Any, Any]]:
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


def _altered(value: Any, donor: Any, chance: random.Random) -> Any:
    # A wrong `op` or `type` is refused at the door, and so tries little.
    places = [place for place in _places(value) if place[1] not in ("op", "type") or chance.random() < 0.2]
    node, key = chance.choice(places or list(_places(value)))
    theirs, their_key = chance.choice(list(_places(donor)) or [([None], 0)])
    way = chance.random()
    if way < 0.08:
        del node[key]
    elif way < 0.16 and isinstance(node, dict):
        node[str(their_key)] = theirs[their_key]
    elif way < 0.26:
        node[key] = theirs[their_key]
    elif way < 0.32:
        for _ in range(chance.choice([1, 30, 190])):
            node[key] = [node[key]]
    elif isinstance(node[key], str) and way < 0.85:
        text = _long(chance) if way < 0.45 else chance.choice(_TEXTS)
        node[key] = chance.choice([text, text, node[key] + text, text + node[key]])
    else:
        node[key] = chance.choice(_OTHERS)
    return value


def _long(chance: random.Random) -> str:
    return f"@{chance.choice([40, 300, 300, 3000, 3000, 101_000])}x{chance.choice(_REPEATED)}@"
