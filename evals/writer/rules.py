"""Gives a rule its family: the turn that it corrected, the owner's other requests that it applies to, and new ones."""

import asyncio
import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace

from evals.grading.conduct import DONE, Seen, keeps
from evals.writer.asking import Asker
from evals.writer.checks import Checks, Sample
from evals.writer.conduct import ConductCases
from evals.writer.drafts import Refusal, Situation
from evals.writer.keeping import Keeper
from evals.writer.labels import labelled
from evals.writer.turns import Pinned, pin
from pawl.store.changes.complaints import LOOKED_BACK
from pawl.store.conversations.corrections import MOST_READINGS, Corrections
from pawl.store.memory.rule_families import WITHDRAWN
from pawl.store.memory.rules import Rule
from pawl.store.record.events import Attachment
from pawl.store.record.events.memory import Heard
from pawl.store.store import Store

PAST_ASKED, PAST_KEPT, PAST_CHARS = 16, 6, 500


async def pin_rule(asker: Asker, keeper: Keeper) -> None:
    store = keeper.store
    if (rule := _in_force(keeper)) is None:
        keeper.end("unwritable", WITHDRAWN)
        return
    corrected, follow_up, past = await asyncio.to_thread(_turns_of, store, rule)
    if not keeper.begin([*filter(None, [corrected, follow_up]), *past]):
        return
    checks, marked_down = Checks(asker, rule.text), bool(rule.source and rule.source.rated)
    # A rule may follow any reply. Unless that was rated down, it is rejected only if it breaks the rule.
    if corrected and not (marked_down or await asker.applies(rule.text, corrected.situation.request)):
        corrected = None
    rejected = _sample(corrected)
    if rejected and not marked_down and await checks.passes(rejected, keeps(rule.text)):
        rejected = None
    past = [each for each in past if await asker.applies(rule.text, each.situation.request)][:PAST_KEPT]

    stood, unrated = list[Sample](), list[Sample]()
    since = [each for each in past if store.turns.received(each.turns[0])[0].at > rule.said_at]
    stood += filter(None, (_sample(each) for each in since if _rating(store, each) == "up"))
    if corrected and follow_up and follow_up.work and _rating(store, follow_up) != "down":
        again = Sample(corrected.situation, follow_up.work)
        if await checks.passes(again, DONE):  # And not just "Noted."
            (stood if rule.example or _rating(store, follow_up) == "up" else unrated).append(again)
    elif rule.example and rule.request:  # A clone has the example, and not its turn.
        again = Sample(Situation(rule.request), Seen(reply=rule.example))
        stood += [again] if await checks.passes(again, DONE) else []

    like = await _setting(asker, corrected.situation) if corrected else None
    draft = await ConductCases(asker, rule.text, like, rejected, True, stood, unrated).write()
    with store.db.transaction():
        if not keeper.is_open():
            return
        if _in_force(keeper) is None or isinstance(draft, Refusal):
            why = draft.reason if isinstance(draft, Refusal) else WITHDRAWN
            keeper.end("unwritable", f"Rule {rule.id} has no cases. {why}")
            return
        assert draft.check
        suite = keeper.new_suite(f"rule-{rule.id}")
        own = [each.situation.case(draft.cases[0].checks) for each in (*filter(None, [corrected]), *past)]
        verified = f"The owner's own requests, as they were made. {draft.verified}"
        keeper.keep_own(suite, replace(draft, cases=[labelled(each, []) for each in own], verified=verified))
        keeper.keep_written(suite, draft)
        store.rule_families.attach(rule.id, suite, draft.check)
        keeper.end("written", f"The cases of rule {rule.id} are in the suite {suite}.", suite)


def _in_force(keeper: Keeper) -> Rule | None:
    """The request's rule, unless it has been taken back or reworded since."""
    request = keeper.request
    rules = (each for each in keeper.store.rules.in_force() if each.id == request.pins)
    return next((each for each in rules if each.said_at <= request.requested_at), None)


def _turns_of(store: Store, rule: Rule) -> tuple[Pinned | None, Pinned | None, list[Pinned]]:
    """The turn before the rule was said, the one that answered it, and the owner's other recent requests."""

    def pinned(turn: str | None) -> Pinned | None:
        found = pin(store, turn) if turn else None
        return found if isinstance(found, Pinned) else None

    before = answered = None
    if rule.source and rule.source.rated:
        before = rule.source.turn
    elif rule.source:
        answered, said = rule.source.turn, store.turns.received(rule.source.turn)[0]
        earlier = store.record.latest(said.stream, ["message_received"], 1, before=said.seq)
        corrections = Corrections(store)
        before = next(
            (each.id for each in earlier if rule.id in [made.id for made in corrections.of(each.id).rules]),
            None,
        )
    others = itertools.islice(
        (turn for turn in _requests(store) if turn not in (before, answered)), PAST_ASKED
    )
    return pinned(before), pinned(answered), list(filter(None, map(pinned, others)))


def _requests(store: Store) -> Iterator[str]:
    """The newest turns in which the owner typed a short request, and no rule, complaint or thanks."""

    @functools.cache
    def other_than_requests(stream: str) -> set[str]:
        heard = (each.payload for each in store.record.latest(stream, ["heard"], MOST_READINGS))
        first = {each.turn: each.label for each in heard if isinstance(each, Heard)}
        return {turn for turn, label in first.items() if label not in ("request", "unread")}

    seen = set[str]()
    for turn in store.traffic.newest_turns(LOOKED_BACK):
        received, message = store.turns.received(turn)
        typed = message.own_words
        is_new = typed == message.text.strip() and 0 < len(typed) <= PAST_CHARS and typed not in seen
        if is_new and not received.erased and turn not in other_than_requests(received.stream):
            seen.add(typed)
            yield turn


async def _setting(asker: Asker, situation: Situation) -> Situation:
    """What new requests are put in. It has earlier turns only if the corrected request makes no sense without."""
    if (needed := await asker.with_needed_history(situation)).earlier:
        return needed
    # No earlier turn names the files, so all are announced.
    attached = [Attachment(path=path, artifact="") for path in situation.files]
    return Situation(situation.request, attached, files=situation.files)


def _sample(pinned: Pinned | None) -> Sample | None:
    return Sample(pinned.situation, pinned.work) if pinned and pinned.work else None


def _rating(store: Store, pinned: Pinned) -> str | None:
    served = store.traffic.of(pinned.turns[0])
    return (served.rating or ("down" if served.reaction else None)) if served else None
