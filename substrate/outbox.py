"""Messages that are to go out through a channel."""

from substrate.database import Database
from substrate.events.channels import DeliveryQueued
from substrate.people import Address
from substrate.record import Record


class Outbox:
    def __init__(self, database: Database, record: Record) -> None:
        self._db, self._record = database, record

    def put(self, address: Address, text: str, key: str, turn: str | None = None) -> None:
        """A repeated `key` adds nothing. A reaction to the message will rate `turn`."""
        self._record.publish(f"channel/{address.channel}", DeliveryQueued(delivery=key), key)
