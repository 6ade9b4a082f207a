"""The report, from the parts' results."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.self_improvement.recording import Sitting
from benchmarks.self_improvement.results import Result, Score, Step
from benchmarks.self_improvement.statistics import paired_gain
from pawl.base.errors import BadInput
from pawl.store.changes.evidence import Tally

TITLES = {"everyday": "Everyday families", "story": "From a thumbs-down", "gym": "reasoning-gym"}
BEGIN, END = "<!-- figures: generated -->", "<!-- end of figures -->"
_ENDS = {"rounds": "its rounds were used", "nothing_to_do": "it had nothing left to try"}


def markdown(results: Sequence[Result], sittings: Sequence[Sitting], plot: str | None = None) -> str:
    blocks = [_provenance(sittings) if sittings else "Nothing has been recorded."]
    if plot:
        blocks.append(f"![The final test's pass rate against the model's time]({plot})")
    found = {each.part: each for each in results}
    for part, title in TITLES.items():
        blocks += [f"### {title}", *(_part(found[part]) if part in found else ["Not run yet."])]
    return "\n\n".join(blocks)


def put_into(page: Path, figures: str) -> None:
    text = page.read_text(encoding="utf-8") if page.is_file() else ""
    if BEGIN not in text or END not in text:
        raise BadInput(f"{page} lacks the lines `{BEGIN}` and `{END}`. Add them where the report should go.")
    page.write_text(
        f"{text.partition(BEGIN)[0]}{BEGIN}\n\n{figures}\n\n{END}{text.rpartition(END)[2]}", "utf-8"
    )


def _provenance(sittings: Sequence[Sitting]) -> str:
    machines = " and ".join(dict.fromkeys(each.machine for each in sittings))
    days = " to ".join(dict.fromkeys(str(each.on) for each in (sittings[0], sittings[-1])))
    commits = ", then ".join(dict.fromkeys(f"`{each.commit}`" for each in sittings))
    return f"Recorded from {sittings[0].model} on {machines}, {days}, at commit {commits}."


def _part(result: Result) -> Iterator[str]:
    spent = f"{result.tokens:,} tokens and {result.seconds / 60:.0f} minutes of the model's time"
    yield f"In all: {spent}." if result.finished else f"**Not finished.** So far: {spent}."
    if result.chat:
        rows = [
            (each.question, _cut(each.reply, 160), each.correction or "Thumbs up") for each in result.chat
        ]
        yield _table(("The owner asked", "The seed replied", "The owner's feedback"), rows)
    if result.seed and result.final:
        yield _headline(result, result.seed, result.final)
        yield _scores(result, result.seed, result.final)
    if result.steps:
        yield _steps(result)
    if result.end and not result.chat:
        yield f"The loop stopped as {_ENDS.get(result.end, f'it met this limit: {result.end}')}."
    for number, change in enumerate(result.changes, start=1):
        if change.outcome == "adopted":
            fence = "`" * max(3, *(len(run) + 1 for run in ["", *re.findall("`+", change.diff)]))
            diff = f"{fence}diff\n{change.diff.rstrip()}\n{fence}"
            yield f"<details><summary>Change {number}</summary>\n\n{diff}\n\n</details>"


def _headline(result: Result, seed: Score, final: Score) -> str:
    before, after = seed.passed.count(False), final.passed.count(False)
    adopted = [each for each in result.changes if each.outcome == "adopted"]
    surfaces = sorted({str(each.surface) for each in adopted})
    text = (
        f"Failures on the final test: {before} for the seed and {after} for the final version, of {len(seed.passed)}. "
        f"Changes adopted: {len(adopted)} of {len(result.changes)}. Surfaces: {', '.join(surfaces) or 'none'}."
    )
    if result.chat:
        return text
    parts = {
        "half of the seed's failures gone": before > 0 and after <= before / 2,
        "three adopted changes": len(adopted) >= 3,
        "two surfaces": len(surfaces) >= 2,
    }
    verdicts = "; ".join(f"{name}, {'met' if met else 'missed'}" for name, met in parts.items())
    return f"{text} **The target is {'met' if all(parts.values()) else 'missed'}**: {verdicts}."


def _scores(result: Result, seed: Score, final: Score) -> str:
    scores = {"Seed": seed}
    for index, score in sorted(result.curve.items())[:-1] if result.finished else ():
        scores[f"After change {sum(each.kind == 'change' for each in result.steps[: index + 1])}"] = score
    scores["**Final version**"] = final
    if vote := result.vote:
        scores[f"Seed, vote of {vote.samples}"] = vote.score
        scores[f"Seed, any of {vote.samples} right"] = Score(passed=vote.any_right, tokens=vote.score.tokens)
    if greedy := result.greedy:
        scores[f"Keep if the score went up (kept {', '.join(map(str, greedy.kept)) or 'none'})"] = (
            greedy.score
        )
    families = list(dict.fromkeys(result.families))

    def row(name: str, score: Score) -> Sequence[object]:
        by_family = [
            [ok for ok, of in zip(score.passed, result.families, strict=True) if of == each]
            for each in families
        ]
        return (
            name,
            f"{sum(score.passed)} of {len(score.passed)}",
            "" if score is seed else _gain(seed, score),
            "" if score is seed or score is final else _gain(score, final),
            f"{score.tokens_a_task:,.0f}",
            *(f"{sum(each)} of {len(each)}" for each in by_family),
        )

    head = ("Agent", "Passed", "Points over the seed", "The final version's lead", "Tokens a task", *families)
    return _table(head, [row(*each) for each in scores.items()])


def _gain(before: Score, after: Score) -> str:
    gain, low, high = (round(100 * each) for each in paired_gain(before.passed, after.passed))
    return f"{gain:+} ({low:+} to {high:+})"


def _steps(result: Result) -> str:
    numbers = iter(range(1, len(result.steps) + 1))

    def row(step: Step) -> Sequence[object]:
        cost = (f"{step.tokens:,}", f"{step.seconds / 60:.1f}")
        if step.kind != "change":
            return ("", "", "", "", "", _cut(step.reason, 200), *cost)
        what = f"{step.surface}: {', '.join(step.paths) or 'no file'}"
        verdict = f"**{step.outcome}**. {_cut(step.reason, 120)}"
        return (
            next(numbers),
            ", ".join(step.suites),
            what,
            _tally(step.practice),
            _tally(step.sealed),
            verdict,
            *cost,
        )

    head = ("Change", "For", "What", "Practice", "Sealed", "Verdict", "Tokens", "Minutes")
    return _table(head, list(map(row, result.steps)))


def _tally(tally: Tally | None) -> str:
    return f"won {tally.wins}, lost {tally.losses} of {tally.cases}" if tally and tally.cases else "not run"


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _table(head: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        return " ".join(str(value).split()).replace("|", "\\|").replace("<", "&lt;")

    return "\n".join(f"| {' | '.join(map(cell, row))} |" for row in (head, ["---"] * len(head), *rows))
