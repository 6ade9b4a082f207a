"""`read_output`: pages through a tool result that was cut short. Its handle is its position in the conversation."""

import json
import re
from typing import Any

from pawl.agent.context import Builtin, ToolContext
from pawl.agent.models.routing import route
from pawl.agent.tools.output import ToolOutput
from pawl.agent.tools.signatures import Signature
from pawl.base.errors import BadInput
from pawl.store.conversations.lineage import Lineage
from pawl.store.memory.withdrawn import Withdrawn
from pawl.store.record.events import ToolFinished

PAGE_CHARS = 4000
SMALLEST_PAGE_CHARS = 300
CHARS_BEFORE_A_MATCH = 200

READ_OUTPUT = Signature(
    "read_output",
    "Read a tool's result that was cut short, from the character `offset` on. "
    "With `find`, start where that text next occurs.",
    {"handle": int, "offset": int, "find": str},
    optional=frozenset({"offset", "find"}),
)


def pointer(handle: int) -> str:
    return f'[Cut short. For all of it, use_tool read_output {{"handle": {handle}, "offset": 0}}]\n'


def page_end(ctx: ToolContext, text: str, start: int, most_chars: int) -> int:
    """Where a page ends. It must fit a small context whole: if it were cut too, paging on would skip its middle."""
    most_bytes = route(ctx.runtime, ctx.version, "chat")[0].context_tokens * 3 // 8
    page = text[start : start + most_chars]
    while len(page) > SMALLEST_PAGE_CHARS and len(json.dumps(page, ensure_ascii=False).encode()) > most_bytes:
        page = page[: len(page) * 7 // 8]
    return start + len(page)


async def _read(ctx: ToolContext, arguments: dict[str, Any]) -> ToolOutput:
    # A secret that was set after the call could otherwise be read in halves.
    text, start = ctx.store.vault.scrub(_output(ctx, arguments["handle"])), arguments.get("offset", 0)
    if not 0 <= start <= len(text):
        raise BadInput(f"The output has {len(text):,} characters. Give an offset from 0 to {len(text)}.")
    if wanted := arguments.get("find"):
        if not (match := re.compile(re.escape(wanted[:PAGE_CHARS]), re.IGNORECASE).search(text, start)):
            return ToolOutput(f"That text does not occur from offset {start} on.")
        start = max(start, match.start() - CHARS_BEFORE_A_MATCH)
    end = page_end(ctx, text, start, min(PAGE_CHARS, ctx.runtime.ceilings.tool_result_chars // 2 + 1))
    onward = f"The next offset is {end}." if end < len(text) else "That is the end."
    return ToolOutput(f"{text[start:end]}\n[Characters {start} to {end} of {len(text)}. {onward}]")


def _output(ctx: ToolContext, handle: int) -> str:
    """A result's full text. Only from this conversation, so no handle reaches another person's or a sealed case's."""
    if 0 < handle < 2**62:
        for page in Lineage(ctx.store.record, ctx.stream).pages(["tool_finished"], 1, handle + 1, handle - 1):
            if isinstance(result := page[0].payload, ToolFinished):
                whole = result.full_output
                text = ctx.store.artifacts.get(whole).decode() if whole else result.content
                return Withdrawn(ctx.store, ctx.stream, ctx.turn).text(page[0], text)
    raise BadInput("No result in this conversation has that handle. Give the one that came with the excerpt.")


TOOLS = [Builtin(READ_OUTPUT, _read, _read, group="history", repeatable=True, for_guests=True)]
