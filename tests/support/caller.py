"""Tool calls as the broker makes them, with no harness or model to wait for."""

import itertools

from pawl.agent.calls import Round, Used
from pawl.agent.context import RoundAccess, Tool
from pawl.agent.protocol import CallTool
from pawl.agent.tools.builtin import episode_builtins, live_builtins
from pawl.agent.tools.calling import ToolCalls
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.store.conversations.people import OWNER
from pawl.store.conversations.turns import conversation_stream
from pawl.store.record.events import MessageReceived, Replied


class Caller:
    """It also has a tool `browser`, which gives its `url` back unless `fails` has an error for it."""

    def __init__(self, runtime):
        self._runtime, self._store, self._numbers = runtime, runtime.store, itertools.count()
        self.fails = {}
        self.hears("Hello")

    def hears(self, text, conversation="main", sender=OWNER, *, tested=False, files=()):
        """Start a turn: a live one, or one in a new sealed stream."""
        store = self._store
        if tested:
            self.stream, self.turn = f"trial/{next(self._numbers)}", "turn"
            store.record.open_stream(self.stream, "sealed")
            store.record.append(self.stream, MessageReceived(message_id=self.turn, text=text))
            store.turns.start(self.stream, self.turn, store.incumbent(), text)
        else:
            self.stream = conversation_stream(conversation)
            self.turn = store.turns.receive(conversation, text, sender=sender, files=files)
            store.turns.start_live(self.stream, self.turn)
        browser = Tool(Signature("browser", "Open a page.", {"url": str}), self._browse, for_guests=True)
        tools = [*(episode_builtins if tested else live_builtins)(store), browser]
        scope = RoundAccess(self.stream, store.home.workspace, tools, control=None if tested else self)
        self._calls = ToolCalls(Round(self._runtime, scope, store.incumbent(), self.turn, 0, Used()))

    def replies(self, text):
        self._store.turns.end(self.stream, Replied(turn=self.turn, text=text))

    async def __call__(self, tool, /, **arguments):
        call = CallTool(op="tool", call_id="call", name=tool, input=arguments)
        return (await self._calls.call(call, f"{self.turn}:{next(self._numbers)}")).content

    async def _browse(self, _site, arguments):
        return ToolOutput(self.fails.get("browser", arguments["url"]), is_error="browser" in self.fails)
