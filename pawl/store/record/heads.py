"""Signed heads, which attest that the root stream once ended at an event, and the bytes signed for erasures."""

from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field, ValidationError

from pawl.base.encoding import canonical, decode_text
from pawl.base.errors import BadInput

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_MOST_BYTES = 10_000


class Head(BaseModel, frozen=True):
    agent: str
    seq: int = Field(ge=1, lt=2**63)
    hash: str
    at: str
    public_key: str
    signature: str

    @classmethod
    def signed(cls, key: "Ed25519PrivateKey", agent: str, seq: int, hashed: str) -> "Head":
        at = datetime.now(UTC).isoformat(timespec="seconds")
        head = cls(agent=agent, seq=seq, hash=hashed, at=at, public_key=public_key(key), signature="")
        return head.model_copy(update={"signature": key.sign(head._claim()).hex()})

    @classmethod
    def read(cls, path: Path) -> "Head":
        """Raises `BadInput` unless the file holds a head that its own key signed."""
        try:
            with path.open("rb") as file:
                head = cls.model_validate_json(decode_text(file.read(_MOST_BYTES)))
        except OSError as error:
            raise BadInput(f"The signed head {path} cannot be read: {error.strerror}.") from error
        except (ValidationError, UnicodeDecodeError) as error:
            raise BadInput(f"{path} is not a signed head, such as `pawl sign --json` prints.") from error
        if not is_signed(head.public_key, head.signature, head._claim()):
            raise BadInput(f"The signature in {path} does not fit its content.")
        return head

    def _claim(self) -> bytes:
        return canonical(["pawl head", self.agent, self.seq, self.hash, self.at])


def erasure_claim(genesis: str, previous_hash: str, why: str, spans: list[tuple[int, int]]) -> bytes:
    """The bytes to sign for an erasure. The two hashes tie it to one place in one stream."""
    return canonical(["pawl erasure", genesis, previous_hash, why, spans])


def scrubbing_claim(genesis: str, previous_hash: str, digests: list[tuple[int, str]]) -> bytes:
    return canonical(["pawl scrubbing", genesis, previous_hash, digests])


def redaction_claim(hashes: dict[str, str]) -> bytes:
    return canonical(["pawl redaction", hashes])


def public_key(key: "Ed25519PrivateKey") -> str:
    return key.public_key().public_bytes_raw().hex()


def is_signed(by: str, signature: str, claim: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature  # Slow to import.
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(by)).verify(bytes.fromhex(signature), claim)
    except (InvalidSignature, ValueError):
        return False
    return True
