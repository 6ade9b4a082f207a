"""A change's certificate for third parties, in Markdown that also reads as plain text.

Every fact is named here, one by one, so that nothing a certificate gains later can leave with it. The
evidence's notes stay out: they may hold a model's words about sealed cases.
"""

import re
from collections.abc import Iterator, Sequence

from evals.cases.case import Case
from evals.cases.leak_check import quotes_cases
from pawl.base.entries import shown
from pawl.base.trees import Tree
from pawl.base.wording import counted, excerpt, inert, shorten, table
from pawl.store.changes.change import Change, Claim
from pawl.store.changes.evidence import Evidence
from pawl.store.memory.rules import Rule

MAX_SECTION_CHARS = 6000
"""Keeps all sections together well under the 65,536 characters of a pull request."""
WITHHELD = "[Withheld: it quotes a case.]"
RULE_WITHHELD = "[Withheld: it quotes one of the owner's rules.]"
AGENTS_GOAL = "[Withheld: the agent wrote it, and may have quoted a conversation.]"
SHORTEST_RULE_QUOTE = 12
"""A shorter text could match by chance."""

_CLAIMS: dict[Claim, str] = {
    "better": "it scores higher on sealed cases",
    "cheaper": "it costs less, and scores at most 5 points lower",
    "requested": "the owner asked for it, and it scores at most 10 points lower",
}


def title(change: Change) -> str:
    """The pull request's title. It cannot be fenced, so it holds only the id and paths, which the build restricts."""
    return shorten(f"Pawl {change.id}: {', '.join(change.paths)}", 120)


def quotes_rules(old: Tree, new: Tree, rules: Sequence[Rule]) -> bool:
    """Whether an edit adds a rule word for word, whatever its case, spacing and punctuation."""
    edited = [path for path in new if new[path] != old.get(path)]
    before, after = (_bare(" ".join(shown(tree.get(path, "")) for path in edited)) for tree in (old, new))
    quotes = (_bare(rule.text) for rule in rules)
    return any(len(each) >= SHORTEST_RULE_QUOTE and each in after and each not in before for each in quotes)


def _bare(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def describe(
    change: Change, base: str, commit: str, cost_usd: float, cases: Sequence[Case], rules: Sequence[Rule]
) -> str:
    staged = change.own_source
    claim = (
        "the owner asked for it; no gain or harm was measured"
        if change.is_owner_install
        else _CLAIMS[change.claim]
    )
    facts = {
        "State": change.state,
        "Claim": "it passes the check below; no gain was measured" if staged else claim,
        "Verdict": "verified" if staged else _verdict(change),
        "Tier": change.tier,
        "Cost": f"${cost_usd:.2f}",
        "Commit": commit,
        "Built on": base,
        "Certificate": change.certificate and f"sha256:{change.certificate}",
    }
    sections = {
        "Goal": change.goal if change.origin != "agent" or change.installation else AGENTS_GOAL,
        "Reason": change.reason,
        "Check": staged and staged.command,
        "Evidence": change.evidence and table(_evidence(change.evidence)),
        "Files": "\n".join(change.paths),
    }
    parts = [
        f"# Certificate of {change.id}",
        "\n".join(f"- {name}: {value}" for name, value in facts.items() if value),
    ]
    for heading, text in sections.items():
        if text:
            shown = RULE_WITHHELD if quotes_rules({}, {"": text}, rules) else text
            parts += [f"## {heading}", _fenced(WITHHELD if quotes_cases({}, {"": text}, cases) else shown)]
    return "\n\n".join(parts) + "\n"


def _verdict(change: Change) -> str:
    return "proved" if change.verdict == "better" else f"not proved ({change.verdict or 'no verdict'})"


def _evidence(evidence: Evidence) -> Iterator[tuple[str, str]]:
    tallies = {
        "Practice": evidence.practice,
        "Sealed": evidence.sealed,
        "Against a fixed earlier version": evidence.anchor,
    }
    tallies |= {f"Also {suite}": tally for suite, tally in evidence.other_suites.items()}
    for name, tally in tallies.items():
        if tally and tally.cases:
            scores = f"{tally.incumbent:.0%} before, {tally.candidate:.0%} after"
            yield name, f"{scores}, on {counted(tally.cases, 'case')} ({tally.wins} won, {tally.losses} lost)"
    if evidence.model_labelled:
        yield (
            "Labels",
            f"{evidence.model_labelled:,} of the sealed cases that it drew from are model-labelled",
        )
    if evidence.threshold:
        yield "Evidence", f"{evidence.e_value:,.1f}; {evidence.threshold:,.0f} is proof"
    if evidence.cost_ratio is not None:
        yield "Tokens", f"{evidence.cost_ratio:.2f} times the incumbent's"


def _fenced(text: str) -> str:
    """Wrap text in a code block, where nothing is a mention, link or image. Backticks that could end it are spaced."""
    safe = re.sub(r"``(?=`)", "`` ", excerpt(inert(text.strip()), MAX_SECTION_CHARS))
    return f"```text\n{safe}\n```"
