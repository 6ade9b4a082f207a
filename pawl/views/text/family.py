"""An agent's ancestors and clones, as `pawl lineage` shows them. Each agent's own record lists its clones."""

from collections.abc import Sequence

from pawl.admin.clones.family import Member
from pawl.base.wording import table


def describe(family: Sequence[Member]) -> str:
    rows = [("AGENT", "ID", "RELATION", "FROM", "LIVE", "ALLOWANCE", "STATE", "HOME")]
    for each in family:
        state = "running" if each["running"] else "stopped"
        states = {
            "here": state,
            "moved": f"moved, {state}",
            "gone": "moved or gone",
            "unreadable": "unreadable",
        }
        rows.append(
            (
                "· " * each["depth"] + each["name"],
                each["id"],
                each["relation"],
                (each["cloned_from"] or "-")[:12],
                (each["version"] or "-")[:12],
                "-" if each["allowance_usd"] is None else f"${each['allowance_usd']:.2f} a day",
                "gone" if each["forgotten"] else states[each["whereabouts"]],
                each["home"],
            )
        )
    notes = [f"{each['name']}: {each['problem']}" for each in family if each["problem"]]
    if any(each["whereabouts"] in ("gone", "moved") and not each["forgotten"] for each in family):
        notes.append("Say where a home is now with --found HOME, or that a clone is gone with --forget NAME.")
    if len(family) == 1:
        notes.append("It has no clones. `pawl clone NAME` makes one.")
    return "\n\n".join([table(rows), *notes])
