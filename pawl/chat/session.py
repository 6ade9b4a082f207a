"""One sitting of `pawl chat`: where it is, what it has shown, and what each line does."""

import asyncio
import re
import signal
from pathlib import Path

from pawl import rules
from pawl.chat.commands import COMMANDS, Leave
from pawl.chat.views import View
from pawl.client import Approval, Client
from pawl.console import shorten, tell
from pawl.files import read_files
from pawl.operations import Agent, stop_turn
from pawl.reports import report_change
from pawl.status import tell_news
from substrate import actions
from substrate.errors import BadInput, PawlError
from substrate.events import MessageReceived, Replied, TurnFailed
from substrate.rule_commands import IN_CHAT
from substrate.turns import conversation_stream

RECALLED_MESSAGES = 100
_ENDINGS = ["replied", "turn_failed"]


class Session:
    def __init__(self, agent: Agent, view: View, *, typed: bool) -> None:
        self.store, self.client, self.view = agent.store, Client(agent), view
        self.typed = typed
        """False if the lines are piped in. They then make no rule."""
        self.conversation = "main"
        self.last_turn: str | None = None
        self.files: list[Path] = []
        self.offered: list[Approval] = []
        """As they were shown, so that `/approve` means what the owner read."""
        self._seen = 0
        self._shown: set[str] = set()

    def enter(self, conversation: str) -> None:
        last = self.store.record.latest(conversation_stream(conversation), _ENDINGS, 1)
        self.conversation, self._seen = conversation, last[0].seq if last else 0
        self.last_turn = getattr(last[0].payload, "turn", None) if last else None

    def typed_before(self) -> list[str]:
        """Oldest first."""
        stream = conversation_stream(self.conversation)
        latest = (
            each.payload for each in self.store.record.latest(stream, ["message_received"], RECALLED_MESSAGES)
        )
        return [
            each.text for each in latest if isinstance(each, MessageReceived) and each.sender.role == "owner"
        ][::-1]

    async def take(self, line: str) -> bool:
        """Returns False when the user leaves."""
        line = re.sub(r"\A\s*\n", "", line.rstrip())  # The first line of pasted code keeps its indent.
        try:
            if command := re.fullmatch(r"/([a-z]+)(?:\s+(.*))?", line.lstrip(), re.DOTALL):
                if command[1] not in COMMANDS:
                    raise BadInput(f"There is no /{command[1]}. See /help, or send it as //{command[1]}.")
                await COMMANDS[command[1]].run(self, command[2] or "")
            elif line:
                await self.show(await self._send(re.sub(r"^/(?=/[a-z]+(\s|$))", "", line)))
        except Leave:
            return False
        except PawlError as error:
            tell(f"Error: {error}")
        return True

    async def _send(self, text: str) -> str:
        """A refused message keeps its files for the next try, unless they are the fault."""
        files, self.files = self.files, []
        read_files(files)
        self.files = files
        turn = await self.client.send(
            text, conversation=self.conversation, files=files, typed_chars=None if self.typed else 0
        )
        self.files = []
        return turn

    async def show(self, turn: str) -> None:
        loop, before = asyncio.get_running_loop(), signal.getsignal(signal.SIGINT)
        stream = self.store.turns.received(turn)[0].stream
        loop.add_signal_handler(signal.SIGINT, stop_turn, self.store, stream.removeprefix("conversation/"))
        try:
            await self.view.turn(self.client.follow(turn))
        finally:
            loop.remove_signal_handler(signal.SIGINT)
            signal.signal(signal.SIGINT, before)
        self.last_turn = turn
        self._shown.add(turn)

    async def has_news(self) -> bool:
        store = self.store
        return bool(
            self._unshown() or store.notices.unseen() or rules.untold(store) or await self._unoffered()
        )

    async def catch_up(self) -> None:
        """Show what has happened unasked: a scheduled task's reply, a notice, a rule, something to approve."""
        for turn in self._unshown():
            tell(f"In reply to: {shorten(self.store.turns.message(turn).text, 65)}")
            await self.show(turn)
        tell_news(self.store, IN_CHAT)
        for approval in await self._unoffered():
            if approval.id.startswith(actions.PREFIX):
                tell(f"The agent asks to run: {approval.summary}")
            else:
                report_change(self.store, self.store.changes.get(approval.id), as_json=False)
            tell(f"{approval.id} waits for /approve or /reject.")
            self.offered.append(approval)

    def _unshown(self) -> list[str]:
        unshown: list[str] = []
        for event in self.store.record.read(conversation_stream(self.conversation), after=self._seen):
            if isinstance(event.payload, Replied | TurnFailed) and event.payload.turn not in self._shown:
                unshown.append(event.payload.turn)
            if not unshown:
                self._seen = event.seq
        return unshown

    async def _unoffered(self) -> list[Approval]:
        waiting = await self.client.approvals()
        self.offered = [each for each in self.offered if each in waiting]
        return [each for each in waiting if each not in self.offered]
