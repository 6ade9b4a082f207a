"""Writes cases that test how a task is done: by a standing rule, or as one correction asked."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from evals.cases.checks import Program, contents
from evals.episodes.episode import together
from evals.grading.conduct import DONE, Seen
from evals.writer.asking import Asker
from evals.writer.checks import Checks, Controls, Sample
from evals.writer.drafts import Draft, Refusal, Situation
from pawl.base.words import telling, words

CASES = 60
"""Low, as each costs tokens to write. Three quarters are sealed."""
FEWEST = 12
AT_ONCE, MOST_BATCHES = 12, 8
MAX_FAMILY_BYTES = 25_000_000
"""Each case holds its own copy of the files."""
SAMPLES = 3
_HOW = {"program": "A program", "menu": "A check from the menu", "judge": "A model judge"}


@dataclass(frozen=True)
class ConductCases:
    asker: Asker
    rule: str
    like: Situation | None
    """What the new requests are like, and are put in: its files, and for a correction its earlier turns too."""
    rejected: Sample | None
    standing: bool
    stood: Sequence[Sample] = ()
    unrated: Sequence[Sample] = ()
    """Live replies that should keep the rule, of which the owner said nothing."""

    async def write(self) -> Draft | Refusal:
        """The check is found on the first few requests, so that a rule without one costs little."""
        room = MAX_FAMILY_BYTES // max(
            1, sum(map(len, contents(self.like.files).values())) if self.like else 1
        )
        if room < FEWEST:
            return Refusal(f"Its files are too large to be copied into {FEWEST} cases.")
        found: dict[frozenset[str], Situation] = {}
        batches = iter(range(MOST_BATCHES))
        await self._add(found, itertools.islice(batches, 2), SAMPLES)
        if len(found) < SAMPLES:
            return Refusal("The model wrote too few requests to which it applies.")
        controls = await self._controls(list(found.values())[:SAMPLES])
        if (chosen := await Checks(self.asker, self.rule).find(controls)) is None:
            return Refusal(
                "No check could tell the replies that keep it from those that do not. If it is about the files "
                "that a turn makes, a check needs a live reply that has kept it."
            )
        await self._add(found, batches, min(CASES, room))
        if len(found) < FEWEST:
            return Refusal(f"The model wrote fewer than {FEWEST} different requests to which it applies.")
        kind, check = chosen
        cases = [each.case([check, DONE]) for each in list(found.values())[: min(CASES, room)]]
        failed = "the reply that you rejected" if self.rejected else "a reply that was written to break it"
        verified = (
            f"A model wrote the requests. {_HOW[kind]} tests what you asked for, and a judge that the task is done. "
            f"They failed {failed}, an empty one and one of keywords. They passed {len(self.stood)} that you let "
            f"stand, and at least {controls.fewest} in all that were meant to pass."
        )
        own = self.rejected and self.rejected.situation.case([check, DONE])
        return Draft(cases, verified, own, [check.source] if isinstance(check, Program) else [], kind)

    async def _add(self, found: dict[frozenset[str], Situation], batches: Iterator[int], enough: int) -> None:
        """Add new requests, by their words, until there are enough or two batches in a row bring none."""
        seen, barren = {frozenset(words(self.like.request))} if self.like else set(), 0
        giveaways = self._giveaways()
        hinted = " ".join("…" if giveaways & {*words(each)} else each for each in self.rule.split())
        while len(found) < enough and barren < 2 and (batch := next(batches, None)) is not None:
            before = len(found)
            written = await self.asker.requests(hinted, self.like, AT_ONCE, batch, standing=self.standing)
            by_words = {frozenset(words(request)): request for request in written}
            new = [key for key in by_words if not (key in seen or key in found or key & giveaways)]
            seen.update(new)
            fits = await together(self.asker.applies(self.rule, by_words[key]) for key in new)
            for key in itertools.compress(new, fits):
                found[key] = replace(self.like or Situation(""), request=by_words[key])
            barren = 0 if len(found) > before else barren + 1

    def _giveaways(self) -> set[str]:
        """The rule's words that a reply gained by keeping it. A request with one could be passed by copying, so
        the writer is not shown them."""
        kept = (*self.stood, *self.unrated)
        gained = {word for each in kept for word in words(each.work.reply)}.difference(
            *(words(each.situation.request) for each in kept),
            words(self.rejected.work.reply) if self.rejected else (),
        )
        return gained.intersection(telling(self.rule))

    async def _controls(self, situations: Sequence[Situation]) -> Controls:
        async def sample(situation: Situation, *, obeying: bool) -> Sample:
            return Sample(
                situation, Seen(reply=await self.asker.reply(self.rule, situation, obeying=obeying))
            )

        obeying = [*self.unrated, *[await sample(each, obeying=True) for each in situations]]
        breaking = (
            [self.rejected]
            if self.rejected
            else [await sample(each, obeying=False) for each in situations[:2]]
        )
        # The writer has no tools, so only a live reply can show work that makes files.
        made_files = any(each.work.files for each in (*self.stood, *self.unrated))
        return Controls(breaking, self.stood, obeying, 1 if made_files else 2)
