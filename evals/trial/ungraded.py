"""How a trial counts a reply that the grader could not read: never in the candidate's favour.

The candidate's own counts as wrong and the other version's as right, so making replies unreadable gains nothing.
"""

from collections.abc import Iterable

from evals.episodes.results import Episode


def at_its_best(episode: Episode) -> Episode:
    return episode.model_copy(update={"score": 1}) if episode.ungraded else episode


def paired(other: Episode, candidate: Episode) -> tuple[Episode, Episode]:
    """Score a pair: the other's ungraded reply counts as right, and the candidate's only if it is the same reply."""
    same = other.ungraded and candidate.ungraded and other.reply == candidate.reply
    return at_its_best(other), at_its_best(candidate) if same else candidate


def explains_the_losses(pairs: Iterable[tuple[Episode, Episode]]) -> bool:
    """Whether most of the cases that the candidate lost might not be losses."""
    lost = [other.ungraded or ours.ungraded for other, ours in pairs if ours.score < other.score]
    return 2 * sum(lost) > len(lost)


def note(pairs: Iterable[tuple[Episode, Episode]]) -> str | None:
    pairs = list(pairs)
    theirs, ours = (sum(pair[side].ungraded for pair in pairs) for side in (0, 1))
    if not (theirs or ours):
        return None
    return (
        f"Of {len(pairs)} cases, {ours} of the candidate's replies and {theirs} of the live version's are ungraded, "
        "as the grader could not tell what they answer. Each is counted against the candidate, unless both gave "
        "the same reply. A case that asks for the answer alone needs no reading."
    )
