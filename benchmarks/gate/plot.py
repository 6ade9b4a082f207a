"""The plot in benchmarks/gate/README.md: what each rule gains for its episodes, and how often it is wrong."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from benchmarks.gate.lives import Summary

OURS, THEIRS = "#0b6e99", "#8a8a8a"


def draw(summaries: Mapping[str, Summary], lives: int, path: Path) -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    gains, errors = figure.subplots(1, 2, width_ratios=(3, 2))
    _draw_gains(gains, summaries)
    _draw_errors(errors, summaries)
    for axes in (gains, errors):
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"Adoption rules over {lives} simulated lives of 60 proposals, a fifth of them good")
    figure.savefig(path, dpi=130)


def _draw_gains(axes: Axes, summaries: Mapping[str, Summary]) -> None:
    for rule, summary in summaries.items():
        point = (summary.episodes, summary.gain_points)
        axes.scatter(*point, color=_colour(rule), s=60)
        axes.annotate(
            rule, point, xytext=(0, 8), textcoords="offset points", ha="center", color=_colour(rule)
        )
    axes.set(xscale="log", xlim=(1_400, 60_000), ylim=(0, 42))
    axes.set(xlabel="Episodes per life (log scale)", ylabel="True gain per life, points")
    axes.set_xticks([2_000, 5_000, 10_000, 20_000, 40_000])
    axes.minorticks_off()
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.grid(alpha=0.2)


def _draw_errors(axes: Axes, summaries: Mapping[str, Summary]) -> None:
    rules = list(summaries)
    bars = axes.barh(rules, [summaries[rule].false_share for rule in rules], color=list(map(_colour, rules)))
    axes.bar_label(bars, fmt="{:.1%}", padding=3)
    axes.invert_yaxis()
    axes.margins(x=0.18)
    axes.set_xlabel("Adoptions that were no gain")
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _colour(rule: str) -> str:
    return OURS if rule.startswith("Pawl") else THEIRS
