"""Finds what changes copied from a conversation into the harness, and takes it out of a file.

Advice that was learnt from the conversation goes whole, since it may say the same in other words. Other files lose
what they quote.
"""

import json
import re
import sys
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import select

from evals.cases.leak_check import EXAMPLES, SHORTEST_QUOTE
from pawl.base.encoding import digest
from pawl.base.trees import Tree, changed_paths
from pawl.store.db.schema import versions
from pawl.store.record.chain import ERASED
from pawl.store.store import Store
from pawl.store.versions import seeds
from pawl.store.versions.stored_trees import files_of

RUN_CHARS = 40
"""So many characters in a row are not the same by chance. A whole message counts from `SHORTEST_QUOTE`."""
_CODE = re.compile(r"\w[\w.@+-]{6,}\w")
"""With a digit or an @, such a word is an account's number, an address or the like."""
_LISTS = re.compile(r"(examples|hooks)/[^/]+\.json")
_ADVICE = re.compile(r"prompts/notes/.+|hooks/[^/]+\.json")

Spans = list[tuple[int, int]]
Copied = dict[str, Spans]
"""By the digest of a file's part, the spans to mask in it, or none if it goes whole. It holds no words."""


class _Part(NamedTuple):
    """A line of a file, or an item of one that is a JSON list."""

    path: str
    text: str
    change: str


def find(
    store: Store,
    said: Collection[str],
    own: Collection[str] = (),
    others: Collection[str] = (),
    told: Collection[str] = (),
) -> tuple[Copied, list[str]]:
    """What was copied, and its words.

    The `own` changes came of `said`. The `others` can have seen only what those wrote, and `told`: whatever else
    they share with it is chance, as is all that a seed has too.
    """
    parts = list(dict.fromkeys(_added(store, shown := {*own, *others})))
    if not parts:
        return {}, []
    learnt = {each for each in own if store.changes.get(each).source is None}
    texts, public = {_plain(each) for each in said}, _lower(seeds.all_text(store))
    quoted = _quoted([each.text for each in parts if each.change in shown], texts)
    quoted = {each for each in quoted if each.strip() not in public}
    passed_on = _plain(" ".join([*told, *(each.text for each in parts if each.change in own)]))
    second_hand = {each for each in quoted if each in passed_on}
    copied, words = Copied(), []
    for path, text, change in parts:
        spans = _spans(text, quoted if change in own else second_hand) if change in shown else []
        request = (
            str(json.loads(text).get("request", "")) if _LISTS.fullmatch(path) and text[0] == "{" else ""
        )
        if (request and _plain(request) in texts) or (change in learnt and _ADVICE.fullmatch(path)):
            copied[_name(path, text)] = []
            words.append(request or text)
        elif spans:
            copied.setdefault(_name(path, text), [] if _LISTS.fullmatch(path) else spans)
            words += [text[start:end] for start, end in spans]
    return copied, words


def without(copied: Copied, path: str, entry: str) -> str | None:
    """The file without what was copied. None if nothing is left of it."""
    parts, left = _parts(path, entry), []
    for part in parts:
        if (spans := copied.get(_name(path, part))) != []:
            left.append(_masked(part, spans or []))
    if left == parts:
        return entry
    if not "".join(left).strip():
        return None
    if _LISTS.fullmatch(path):
        return json.dumps([json.loads(each) for each in left], ensure_ascii=False, indent=1) + "\n"
    return "\n".join(left)


def _added(store: Store, changes: set[str]) -> Iterator[_Part]:
    """What these changes put in, in any draft, and the worked examples that any did."""
    for row in store.db.rows(select(versions).where(versions.c.parent.is_not(None))):
        if (change := row.message.rpartition("\n")[2]) in changes or EXAMPLES in row.message:
            yield from _new(store.versions.tree(row.parent), store.versions.tree(row.id), change)
    for each in map(store.changes.get, sorted(changes)):
        keys = (each.proposal, *(contestant.tree for contestant in each.contestants))
        for key in filter(store.artifacts.has, filter(None, keys)):
            base = each.origin_tree or store.versions.tree_digest(each.base or store.incumbent())
            yield from _new(files_of(store.artifacts.get, base), files_of(store.artifacts.get, key), each.id)


def _new(old: Tree, new: Tree, change: str) -> Iterator[_Part]:
    for path in new.keys() & changed_paths(old, new):
        for text in set(_parts(path, new[path])).difference(_parts(path, old.get(path, ""))):
            if text.strip():
                yield _Part(path, text, change)


def _parts(path: str, entry: str) -> list[str]:
    if not _LISTS.fullmatch(path):
        return entry.split("\n")
    try:
        items = json.loads(entry)
    except (ValueError, RecursionError):  # A draft that did not build.
        items = entry
    return [json.dumps(each, ensure_ascii=False) for each in (items if isinstance(items, list) else [entry])]


def _name(path: str, part: str) -> str:
    return digest(json.dumps([path, part]).encode())[:20]


def _lower(text: str) -> str:
    """Lower case that keeps every character in its place."""
    return text.replace("\u0130", "I").lower()


def _plain(text: str) -> str:
    return _lower(" ".join(text.split()))


def _runs(text: str) -> Iterator[str]:
    return (text[at : at + RUN_CHARS] for at in range(len(text) - RUN_CHARS + 1))


def _quoted(parts: list[str], texts: set[str]) -> set[str]:
    """The runs, short messages and codes that both have."""
    whole = _lower("\n".join(parts))
    codes = {each for each in _CODE.findall(whole) if re.search(r"[\d@]", each)}
    codes -= {each for each in codes if each.partition(".")[0] in sys.stdlib_module_names and "@" not in each}
    runs, found = {each for each in _runs(whole) if any(map(str.isalnum, each))}, set[str]()
    for text in texts if parts else ():
        found |= runs.intersection(_runs(text)) | codes.intersection(_CODE.findall(text))
        if SHORTEST_QUOTE <= len(text) < RUN_CHARS and text in whole:
            found.add(text)
    return found


def _spans(part: str, quoted: set[str]) -> Spans:
    text, spans = _lower(part), Spans()
    places = (found.span() for each in quoted if each in text for found in re.finditer(re.escape(each), text))
    for start, end in sorted(places):
        if spans and start <= spans[-1][1]:
            spans[-1] = (spans[-1][0], max(end, spans[-1][1]))
        else:
            spans.append((start, end))
    return spans


def _masked(part: str, spans: Spans) -> str:
    for start, end in reversed(spans):
        part = part[:start] + ERASED + part[end:]
    return part
