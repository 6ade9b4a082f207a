"""From a message that was admitted to a turn: at once, or by way of the channel's adapter."""

from channels.adapters import Adapter
from channels.waking import Waker
from runtime.context import Runtime
from substrate.arrivals import Admitted, Arrivals
from substrate.attachments import File
from substrate.events.channels import ArrivalHandled, ArrivalOutcome, channel_stream


class Intake:
    def __init__(self, runtime: Runtime, control: Waker, channel: str) -> None:
        self._store, self._control, self._channel = runtime.store, control, channel
        self._adapter, self._arrivals = Adapter(runtime, channel), Arrivals(runtime.store.db, channel)

    def must_hold(self) -> bool:
        """A message also waits behind those that are held, so that it does not overtake them."""
        return self._adapter.defines("inbound") or bool(self._arrivals.held(limit=1))

    def receive(self, message: Admitted, text: str) -> str:
        return self._store.turns.receive(
            message.conversation,
            text,
            message.id,
            sender=message.sender,
            reply_to=message.reply_to,
            files=[File(name, self._store.artifacts.get(key)) for name, key in message.files],
            # The agent wrote the adapter, and must not put words in the owner's mouth.
            typed_chars=message.typed_chars if text == message.text else 0,
        )

    async def resume(self) -> None:
        """Hand over what a crash left, before a newer message can overtake it."""
        for conversation, turn in self._store.turns.unanswered():
            if conversation.startswith(f"{self._channel}:"):
                await self._control.deliver_turn(conversation, turn)
        await self.release_held()

    async def release_held(self) -> None:
        while held := self._arrivals.held(limit=1):
            [(number, message)] = held.items()
            text = await self._adapter.inbound(message)
            outcome = "dropped" if text is None else message.outcome
            with self._store.db.transaction():
                if not self._arrivals.release(number, outcome):  # Its sender stopped it meanwhile.
                    continue
                turn = None if text is None else self.receive(message, text)
                self.note(message.sender_id, outcome, turn)
            if turn:
                await self._control.deliver_turn(message.conversation, turn)

    def drop_held(self, conversation: str) -> bool:
        """The conversation's oldest. Returns whether it had one."""
        held = (number for number, each in self._arrivals.held().items() if each.conversation == conversation)
        return (oldest := next(held, None)) is not None and self._arrivals.release(oldest, "dropped")

    def note(self, sender: str, outcome: ArrivalOutcome, turn: str | None) -> None:
        handled = ArrivalHandled(sender=sender[:100], outcome=outcome, turn=turn)
        self._store.record.publish(channel_stream(self._channel), handled)
