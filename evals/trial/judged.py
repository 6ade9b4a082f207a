"""Says what a proof rests on: cases that were written from a few requests, or a model judge's word."""

from collections.abc import Mapping

from evals.cases import suites
from evals.cases.case import keyed_number
from evals.episodes.results import Episode
from evals.trial.plan import TrialPlan
from pawl.base.wording import counted, shorten
from pawl.store.changes.evidence import Evidence
from pawl.store.store import Store

PAIRS_SHOWN, SHOWN_CHARS = 3, 400
ONE_FAMILY = (
    "A model wrote its sealed cases from a few requests or a rule, so this is proved of that family only."
)


def disclosed(
    store: Store, plan: TrialPlan, compared: Mapping[str, tuple[Episode, Episode]], evidence: Evidence
) -> Evidence:
    """The evidence of a proved claim, with its limits. The pairs to read are of practice cases, so none is unsealed."""
    notes, sides = [*evidence.notes], []
    if plan.sealed and plan.model_labelled == len(plan.sealed):
        notes.append(ONE_FAMILY)
    by_a_judge = [
        case for case, (before, after) in compared.items() if after.score > before.score and before.judged
    ]
    if judged := len(set(by_a_judge).intersection(plan.sealed)):
        notes.append(
            f"The verdict rests on a model judge: {counted(judged, 'sealed win')} had only its word. Read any pairs "
            "below before you decide. `pawl show --json` then tells which reply is the changed version's, in "
            "`judged_sides`."
        )
        for case in [each for each in by_a_judge if each in plan.practice][:PAIRS_SHOWN]:
            swapped = keyed_number(store.split_key, f"pair {plan.change} {case}") % 2
            first, second = (
                shorten(each.reply, SHOWN_CHARS) for each in compared[case][:: -1 if swapped else 1]
            )
            request = shorten(suites.load(store, case)[0].input, SHOWN_CHARS)
            notes.append(f"Case {case}: {request}\nA: {first}\nB: {second}")
            sides.append("A" if swapped else "B")
    return evidence.model_copy(update={"notes": notes, "judged": judged, "judged_sides": sides})
