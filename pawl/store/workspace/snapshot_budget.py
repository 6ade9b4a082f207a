"""Drops old snapshots and restore points to stay within limits, but never a snapshot that the owner asked for."""

from pawl.store.workspace.snapshot_file import Snapshot, SnapshotFile, holds_any

MAX_AGENTS = 50
MAX_BEFORE_REWINDS = 20
"""For the snapshots taken before rewinds. The owner's and the agent's are counted apart."""
PAST_BYTES = 1_000_000_000
"""The space for past states, on top of the largest one, so that a turn which destroys everything can be undone."""
_LATER_STEP_WEIGHT = 1000
"""Makes data that only mid-turn restore points hold go long before the state at a turn's start."""


def fit(file: SnapshotFile, turn: str = "") -> None:
    """Drop what exceeds the limits. The first restore point of `turn`, which is running, is spared."""
    if surplus := _too_many(file.all()):
        for each in surplus:
            file.drop(each)
        file.sweep()
    if file.past_bytes_at_most() > PAST_BYTES:
        _fit_bytes(file, turn)


def _too_many(snapshots: list[Snapshot]) -> list[Snapshot]:
    """The snapshots over the count limits. Each kind is counted apart, so that none pushes out another."""
    surplus = []
    for kind, most in (
        ((True, False), MAX_AGENTS),
        ((True, True), MAX_BEFORE_REWINDS),
        ((False, True), MAX_BEFORE_REWINDS),
    ):
        alike = [each for each in snapshots if (each.is_agents, each.is_automatic) == kind]
        surplus += [each for each in alike[:-most] if not each.rewinding_to]
    return surplus


def _fit_bytes(file: SnapshotFile, turn: str) -> None:
    """Drop large, old data first, so that bulk from later turns does not push out one small deleted file."""
    snapshots, past = file.all(), file.past_bytes()
    owners = sorted(each.generation for each in snapshots if not each.is_agents)
    spans = [span for span in past if not holds_any(span, owners)]
    if (excess := sum(past[span] for span in spans) - PAST_BYTES - file.largest_bytes()) <= 0:
        return
    spared = [each.generation for each in file.points(turn)[:1] if turn and each.generation is not None]
    for each in snapshots:
        spared += [each.generation, each.rewinding_to.generation] if each.rewinding_to else []
    spared.sort()
    points, doomed = file.points(), set[int]()
    firsts = [each.generation for each in points if each.step == 1 and each.generation is not None]
    chief = sorted([*firsts, *(each.generation for each in snapshots)])

    def burden(span: tuple[int, int]) -> int:
        age = file.generation + 1 - span[1]
        return past[span] * age * (1 if holds_any(span, chief) else _LATER_STEP_WEIGHT)

    for span in sorted(spans, key=burden, reverse=True):
        if excess > 0 and not holds_any(span, spared):
            doomed.update(range(*span))
            excess -= past[span]
    file.drop_points([each for each in points if each.generation in doomed])
    for each in snapshots:
        if each.generation in doomed:
            file.drop(each)
    file.sweep()
