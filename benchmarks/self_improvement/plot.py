"""The report's curve: the final test's pass rate, against the model time that the loop had used."""

import itertools
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from benchmarks.self_improvement.report import TITLES
from benchmarks.self_improvement.results import Result
from benchmarks.self_improvement.statistics import wilson

OURS, VOTE, GREEDY = "#0b6e99", "#8a8a8a", "#c46a1b"


def draw(results: Sequence[Result], path: Path) -> bool:
    """False if no part has a curve yet."""
    if not (shown := [each for each in results if each.finished and not each.chat]):
        return False
    figure = Figure(figsize=(5.5 * len(shown), 4.2), layout="constrained")
    for axes, result in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        _draw(axes, result)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.savefig(path, dpi=130)
    return True


def _draw(axes: Axes, result: Result) -> None:
    assert result.seed and result.vote and result.greedy
    minutes = list(itertools.accumulate(step.seconds / 60 for step in result.steps))
    points = [(0.0, result.seed), *((minutes[index], score) for index, score in sorted(result.curve.items()))]
    at, scores = (
        [x for x, _ in points] + [1.05 * max(minutes, default=1)],
        [score for _, score in points + points[-1:]],
    )
    low, high = zip(*(wilson(sum(each.passed), len(each.passed)) for each in scores), strict=True)
    axes.step(
        at, [each.rate for each in scores], where="post", color=OURS, label="Pawl, with its 95% interval"
    )
    axes.fill_between(at, low, high, step="post", color=OURS, alpha=0.12, linewidth=0)
    for index, score in result.curve.items():
        name = str(result.steps[index].surface)
        axes.annotate(
            name, (minutes[index], score.rate), xytext=(-4, 4), textcoords="offset points", ha="right"
        )
    missed = [
        x
        for x, step in zip(minutes, result.steps, strict=True)
        if step.kind == "change" and step.outcome != "adopted"
    ]
    standing = [next(score.rate for when, score in reversed(points) if when <= x) for x in missed]
    axes.scatter(missed, standing, marker="x", color=OURS, label="A change that was not adopted")
    axes.axhline(result.vote.score.rate, color=VOTE, linestyle="--", label="The seed, by vote")
    axes.axhline(result.greedy.score.rate, color=GREEDY, linestyle=":", label="Keep if the score went up")
    axes.set(
        title=TITLES[result.part],
        xlabel="Minutes of model time",
        ylabel="Final test passed",
        ylim=(-0.03, 1.06),
    )
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
