"""Which surface a small model is asked to change. It cannot judge that itself, so rules do."""

import re

from improver.wording import Brief

FOLDERS = {
    "tool": "tools/",
    "note": "prompts/notes/",
    "skill": "skills/",
    "routing": "routing.toml",
    "loop": "agent.py",
    "compaction": "context.py",
}
OF_MANNER = ("complaint", "low_accept_rate", "waste")
"""Weaknesses that lie in how the assistant goes about things, more than in what it can work out."""


def choose_surface(brief: Brief) -> str:
    if brief.get("surface") in FOLDERS:
        return str(brief["surface"])
    weakness = brief.get("weakness")
    if not weakness and (named := re.search(rf"\b({'|'.join(FOLDERS)})s?\b", brief["goal"].lower())):
        return named[1]
    of_manner = brief["claim"] != "better" or (weakness and weakness["kind"] in OF_MANNER)
    order = ["note", "tool"] if of_manner else ["tool", "note"]
    order += ["routing"] if len(brief.get("models", [])) > 1 else []
    # Each rival takes the next surface, so that the contest tries more than one kind of fix.
    return order[len(brief.get("rivals", [])) % len(order)]


def touches(diff: str, surface: str) -> bool:
    return f"\n+++ b/{FOLDERS[surface]}" in diff
