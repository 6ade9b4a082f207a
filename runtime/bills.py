"""What a provider can have billed for a call that reported no final usage."""

import time
from dataclasses import dataclass

from substrate.messages import Usage

BYTES_A_TOKEN = 3
"""Real text has about four, so this errs on the dear side."""
UNSEEN_TOKENS_A_SECOND = 100
"""A model may think without streaming a word of it."""
SECONDS_TO_STOP = 1
"""It writes on until it notices that nobody listens."""


@dataclass
class Bill:
    """The provider fills it in as the call goes, so that it is there however the call ends."""

    sent_at: float | None = None
    begun: bool = False
    """The model has begun its answer. A status of 200 does not show that."""
    reported: Usage | None = None
    answer_bytes: int = 0

    def send(self) -> None:
        self.sent_at = time.monotonic()

    def estimate(self, request_bytes: int, max_tokens: int) -> Usage:
        if self.sent_at is None:
            return Usage()
        known = self.reported
        if not (known and known.tokens > known.output_tokens):
            known = Usage(input_tokens=request_bytes // BYTES_A_TOKEN)
        unseen = int((time.monotonic() - self.sent_at + SECONDS_TO_STOP) * UNSEEN_TOKENS_A_SECOND)
        written = max(known.output_tokens, self.answer_bytes // BYTES_A_TOKEN + unseen)
        return known.model_copy(update={"output_tokens": min(written, max_tokens)})
