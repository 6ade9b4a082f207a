"""What is dropped to keep a workspace's past within bounds. A snapshot that the owner asked for never is."""

from pawl.store.workspace.snapshot_file import Snapshot, SnapshotFile, holds_any

MAX_AGENTS = 50
MAX_BEFORE_REWINDS = 20
"""The owner's and the agent's are counted apart."""
PAST_BYTES = 1_000_000_000
"""On top of the size of the largest state kept, so that a turn which destroys everything can still be undone."""
_LATER_STEP_WEIGHT = 1000
"""What only a point within a turn holds goes long before what the turn began with."""


def fit(file: SnapshotFile, turn: str = "") -> None:
    """The first restore point of `turn`, which is running, is spared."""
    if surplus := _too_many(file.all()):
        for each in surplus:
            file.drop(each)
        file.sweep()
    if file.past_bytes_at_most() > PAST_BYTES:
        _fit_bytes(file, turn)


def _too_many(snapshots: list[Snapshot]) -> list[Snapshot]:
    """Each kind is counted apart, so that none pushes out another."""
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
    """What is large and old goes first, so that bulk from later turns does not push out one small deleted file."""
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
