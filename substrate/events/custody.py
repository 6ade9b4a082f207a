"""What is done to the record itself: signing it, and removing content from it."""

from typing import Literal

from pydantic import BaseModel, Field


class SigningStarted(BaseModel, frozen=True):
    """In the root stream. From here on the record is known to have a signed head."""

    kind: Literal["signing_started"] = "signing_started"
    public_key: str
    reset: str | None = Field(default=None, description="What was wrong, if the owner had it start anew.")


class ContentErased(BaseModel, frozen=True):
    """Accounts for the missing payloads of earlier events in its stream."""

    kind: Literal["content_erased"] = "content_erased"
    why: Literal["owner", "retention"]
    spans: list[tuple[int, int]] = Field(description="The first and last sequence number of each run.")
    signature: str = Field(description="So that whoever can only write the database cannot forge one.")
    guests: bool = Field(default=False, description="The conversation is a guest's.")


class SecretsScrubbed(BaseModel, frozen=True):
    """Accounts for payloads of earlier events in its stream that were rewritten without a secret."""

    kind: Literal["secrets_scrubbed"] = "secrets_scrubbed"
    digests: list[tuple[int, str]] = Field(
        description="Each one's sequence number, and its new salted digest."
    )
    signature: str


class Gone(BaseModel, frozen=True):
    """Never stored. It stands in for an erased payload, when its event is asked for by id or key."""

    kind: Literal["gone"] = "gone"


CustodyEvent = SigningStarted | ContentErased | SecretsScrubbed | Gone
