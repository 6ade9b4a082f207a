"""Which surface a small model is asked to change. It cannot judge that itself, so rules do."""

from improver.wording import Brief

FOLDERS = {
    "tool": "tools/",
    "note": "prompts/notes/",
    "skill": "skills/",
    "examples": "examples/",
    "hook": "hooks/",
    "routing": "routing.toml",
    "loop": "agent.py",
    "compaction": "context.py",
}
OF_MANNER = ("complaint", "low_accept_rate", "waste")
"""Weaknesses that lie in how the assistant goes about things, more than in what it can work out."""


def choose_surface(brief: Brief, small_model: bool) -> str:
    if brief.get("surface") in FOLDERS:
        return str(brief["surface"])
    weakness = brief.get("weakness")
    of_manner = brief["claim"] != "better" or (weakness and weakness["kind"] in OF_MANNER)
    order = ["note", "tool"] if of_manner else ["tool", "note"]
    if small_model and brief["claim"] == "better" and len(brief["failures"]) > 1:
        # It gains more from being shown, or checked, than from anything that it can write for itself.
        has_answers = any(each["target"] for each in brief["failures"])
        order = ["examples", *order] if has_answers else ["hook", "examples", *order]
    order += ["routing"] if len(brief.get("models", [])) > 1 else []
    # A skill costs a small model a further tool call to read, so it comes up only once it has a record.
    order += ["skill"] if _promise(brief, "skill") > 1 / 3 else []
    order.sort(key=lambda surface: -_promise(brief, surface))
    # Each rival takes the next surface, so that the contest tries more than one kind of fix.
    return order[len(brief.get("rivals", [])) % len(order)]


def _promise(brief: Brief, surface: str) -> float:
    """Its rate of adoption so far, from a first guess of one in three. Each miss on this very weakness halves it."""
    priors, weakness = brief.get("priors", {}), brief.get("weakness") or {}
    rows = [row for row in priors.get("by_surface", []) if row["surface"] == surface]
    here = [each["result"] for each in priors.get("on_this_weakness", []) if each["surface"] == surface]
    guess = 1.5 if surface in weakness.get("surfaces", []) else 1
    rate = (sum(row["adopted"] for row in rows) + guess) / (sum(row["tried"] for row in rows) + 3)
    return float(rate * 0.5 ** sum(result != "adopted" for result in here))


def touches(diff: str, surface: str) -> bool:
    return f"\n+++ b/{FOLDERS[surface]}" in diff
