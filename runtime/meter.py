"""Holds a model call's worst-case cost in the ledger while the call runs."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator

from substrate.errors import SpendRefused
from substrate.spend import Purpose, Reservation, SpendLedger, SpendSettings


class Meter:
    """One for all the models of a worker."""

    def __init__(self, ledger: SpendLedger, caps: SpendSettings) -> None:
        self.ledger, self._caps = ledger, caps
        self._running: dict[Reservation, asyncio.Future[None]] = {}

    @contextlib.asynccontextmanager
    async def hold(self, usd: float, purpose: Purpose, model: str, stream: str) -> AsyncIterator[Reservation]:
        """Raises `SpendRefused`. Unless the caller settles it, all of `usd` stays charged."""
        await self.ledger.limits.give_way(stream)
        while True:
            reservation = Reservation.of(usd, purpose, model, stream)
            try:
                self.ledger.reserve(reservation, self._caps)
                break
            except SpendRefused:
                if not self._running:
                    raise
            # Most of a worst case comes back, so a call that only running ones crowd out waits for them.
            self.ledger.check(reservation, self._caps, without=self._running)
            await asyncio.wait(self._running.values(), return_when=asyncio.FIRST_COMPLETED)
        self._running[reservation] = asyncio.get_running_loop().create_future()
        began = time.monotonic()
        try:
            yield reservation
        finally:
            self._running.pop(reservation).set_result(None)
            self.ledger.limits.add(stream, reservation.day, seconds=time.monotonic() - began)
