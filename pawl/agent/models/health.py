"""What a worker remembers of a model's recent failures. A restart forgets it, at the price of one more try."""

import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from pawl.base.errors import ModelError, ModelUnavailable

FIRST_REST_SECONDS = 60
LONGEST_REST_SECONDS = 900
REJECTIONS_KEPT = 1000


@dataclass
class Health:
    clock: Callable[[], float] = time.monotonic
    reported: bool = False
    """The owner has been told that another model stands in."""
    _rest: float = 0
    _rests_until: float = 0
    _rejections: OrderedDict[str, str] = field(default_factory=OrderedDict)

    @property
    def resting(self) -> bool:
        return self.clock() < self._rests_until

    def answered(self) -> None:
        self._rest, self._rests_until, self.reported = 0, 0, False

    def failed(self, error: ModelError) -> None:
        if not self.resting:  # Calls that fail together are one outage.
            self._rest = min(self._rest * 2 or FIRST_REST_SECONDS, LONGEST_REST_SECONDS)
        asked = error.retry_after if isinstance(error, ModelUnavailable) else None
        rest = min(asked.total_seconds(), LONGEST_REST_SECONDS) if asked else self._rest
        self._rests_until = self.clock() + rest

    def rejected(self, request: str, reason: str) -> None:
        self._rejections[request] = reason
        if len(self._rejections) > REJECTIONS_KEPT:
            self._rejections.popitem(last=False)

    def rejection_of(self, request: str) -> str | None:
        return self._rejections.get(request)
