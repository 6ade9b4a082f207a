"""Reads a stream together with the events that it inherits as a fork."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pawl.store.record.chain import Record
from pawl.store.record.events import Event


@dataclass(frozen=True)
class _Stretch:
    stream: str
    offset: int
    """How many events come before it."""
    length: int | None
    """None for the stream itself, which goes on."""


class Lineage:
    """A stream and its ancestors as one sequence. Positions continue the parent's: they are stable and hide forks."""

    def __init__(self, record: Record, stream: str) -> None:
        self._record = record
        cuts: list[Event] = []
        while cut := record.forked_from(cuts[-1].stream if cuts else stream):
            cuts.append(cut)
        offset = sum(cut.seq for cut in cuts)
        self._stretches = [_Stretch(stream, offset, None)]
        for cut in cuts:
            offset -= cut.seq
            self._stretches.append(_Stretch(cut.stream, offset, cut.seq))

    def position(self, own: Event) -> int:
        return self._stretches[0].offset + own.seq

    def pages(
        self, kinds: Sequence[str], size: int, before: int | None = None, after: int = 0
    ) -> Iterator[list[Event]]:
        """Pages of events, newest first and read lazily. Each `seq` is the event's position."""
        for stretch in self._stretches:
            bounds = [] if stretch.length is None else [stretch.length + 1]
            bounds += [] if before is None else [before - stretch.offset]
            end, start = min(bounds, default=None), after - stretch.offset
            while page := self._record.latest(stretch.stream, kinds, size, end, start):
                end = page[-1].seq
                if stretch.offset:
                    page = [event.model_copy(update={"seq": event.seq + stretch.offset}) for event in page]
                yield page
                if len(page) < size:
                    break
            if start >= 0:
                return
