"""The chat's line editor. News interrupts it, and it comes back with what had been typed."""

import asyncio
import signal

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.shortcuts import CompleteStyle

from pawl.base.wording import inert
from pawl.cli.chat.session import COMMANDS, Session
from pawl.cli.output import tell

LOOK_SECONDS = 0.5


class _News(Exception):
    pass


async def converse(session: Session) -> None:
    editor, typed = _editor(session), Document()
    tell("/help lists the commands. Ctrl-D leaves.")

    async def watch() -> None:
        await asyncio.sleep(LOOK_SECONDS)
        while not await session.has_news():
            await asyncio.sleep(LOOK_SECONDS)
        if not editor.app.is_done:
            editor.app.erase_when_done = True
            editor.app.exit(exception=_News)

    def start_watching() -> None:
        editor.app.erase_when_done = False
        editor.app.create_background_task(watch())

    # Outside a reply, Ctrl-C gives up what is in hand. Pressed once too often, it must not end the chat.
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    signal.signal(signal.SIGINT, lambda *_: loop.call_soon_threadsafe(task.cancel))
    while True:
        try:
            await session.catch_up()
            label = "" if session.conversation == "main" else inert(session.conversation)
            default, typed = typed, Document()
            line = await editor.prompt_async(f"{label}> ", default=default, pre_run=start_watching)
            if not await session.take(line):
                return
        except _News:
            # An `/approve` was meant for what had been shown until now.
            if not editor.default_buffer.text.lstrip().startswith("/approve"):
                typed = editor.default_buffer.document
        except asyncio.CancelledError:
            task.uncancel()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return


def _editor(session: Session) -> PromptSession[str]:
    keys = KeyBindings()

    @keys.add("escape", "enter")
    def _(event: KeyPressEvent) -> None:
        event.current_buffer.newline()

    return PromptSession(
        history=InMemoryHistory(session.typed_before()),
        completer=WordCompleter([f"/{name}" for name in COMMANDS], sentence=True),
        complete_while_typing=False,
        key_bindings=keys,
        reserve_space_for_menu=0,
        complete_style=CompleteStyle.READLINE_LIKE,
    )
