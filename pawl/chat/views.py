"""How a turn is shown."""

import json
from collections.abc import AsyncIterator
from typing import Protocol

from markdown_it import MarkdownIt
from rich.console import Console, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.text import Text

from pawl.client import Draft, Reply, ToolCall, ToolResult
from pawl.console import inert, result, shorten, tell

Updates = AsyncIterator[Draft | ToolCall | ToolResult | Reply]

# Rich drops whatever looks like HTML, and an entity could spell a character that `inert` has let pass.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("entity")


class View(Protocol):
    async def turn(self, updates: Updates) -> None: ...


class PlainView:
    def __init__(self, as_json: bool) -> None:
        self._as_json = as_json

    async def turn(self, updates: Updates) -> None:
        async for reply in updates:
            if not isinstance(reply, Reply):
                continue
            facts = {"turn": reply.turn, "reply": reply.text, "version": reply.version}
            if reply.error is None:
                result(self._as_json, facts, reply.text)
                continue
            if self._as_json:
                print(json.dumps({**facts, "reply": None, "error": reply.error}), flush=True)
            tell(f"Error: {reply.error}")


class TerminalView:
    def __init__(self, console: Console | None = None) -> None:
        self._console = console or Console()

    async def turn(self, updates: Updates) -> None:
        console, busy, draft = self._console, Spinner("dots", style="dim"), ""
        with Live(busy, console=console, transient=True, refresh_per_second=12) as live:
            async for update in updates:
                if isinstance(update, Draft):
                    draft = update.text
                    live.update(self._tail(draft) if draft else busy, refresh=True)
                    continue
                live.update(busy)
                if draft and not isinstance(update, Reply):
                    console.print(markdown(draft))
                draft = ""
                console.print(self._lasting(update))
        console.print()

    def _lasting(self, update: ToolCall | ToolResult | Reply) -> RenderableType:
        if isinstance(update, Reply):
            return markdown(update.text) if update.error is None else Text(inert(update.error), "red")
        if isinstance(update, ToolCall):
            line, style = f"> {update.name} {json.dumps(update.input, ensure_ascii=False)}", "cyan"
        else:
            line, style = f"< {update.content}", "red" if update.is_error else "dim"
        return Text(shorten(inert(line), self._console.width), style, no_wrap=True, overflow="ellipsis")

    def _tail(self, text: str) -> RenderableType:
        """Only what fits on the screen can be drawn again."""
        lines = self._console.render_lines(markdown(text), pad=False)
        return SegmentLines(lines[-max(self._console.height - 2, 1) :], new_lines=True)


def markdown(text: str) -> Markdown:
    """A link's address is printed, and is not hidden behind its text."""
    rendered = Markdown("", hyperlinks=False, code_theme="ansi_dark")
    rendered.parsed = _PARSER.parse(inert(text))
    for inline in rendered.parsed:
        for token in inline.children or []:
            if token.type == "softbreak":  # In a chat, a line break is meant.
                token.type = "hardbreak"
    return rendered
