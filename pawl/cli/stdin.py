"""Builds the message of `pawl say` from its arguments and standard input."""

import contextlib
import os
import select
import stat
import sys
from pathlib import Path

from pawl.base.encoding import encoding_of, plain_text
from pawl.base.errors import BadInput
from pawl.cli.output import tell
from pawl.store.conversations.turns import MAX_MESSAGE_CHARS

PIPE_SECONDS = 1
_AS_A_FILE = "Save it, and send it with `--file`."


def compose(words: list[str], *, has_files: bool) -> tuple[str, int | None]:
    """The words, then standard input; and how many characters were typed, unless all were.

    Standard input is waited for only after a `-`, or if there is nothing else to send.
    """
    text = " ".join(word for word in words if word != "-")
    if "-" in words or not (words or has_files) or _is_piped():
        more = _standard_input()
        return "\n\n".join(filter(None, [text, more])), len(text) if more and not sys.stdin.isatty() else None
    return text, None


def _is_piped() -> bool:
    """Whether there is input to read. A caller may leave a pipe open and never write to it, which must not hang."""
    if sys.stdin is None:
        return False
    mode = os.fstat(sys.stdin.fileno()).st_mode
    # The writer may end between the two looks, so the pipe is looked at once more.
    if stat.S_ISFIFO(mode) and not (_has_come(PIPE_SECONDS) or _is_in_a_pipeline() or _has_come(0)):
        tell("Nothing has come on standard input, so it is left out. Add `-` to wait for it.")
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISREG(mode)


def _has_come(seconds: float) -> bool:
    return bool(select.select([sys.stdin], [], [], seconds)[0])


def _is_in_a_pipeline() -> bool:
    """Whether the shell that started Pawl also started a command that writes to it, as in `slow | pawl say`."""
    import psutil  # Seldom needed, and every `pawl say` would wait for it.

    pipe, group = os.fstat(sys.stdin.fileno()), os.getpgrp()
    for other in psutil.Process(os.getppid()).children(recursive=True):
        with contextlib.suppress(OSError):
            if other.pid != os.getpid() and (
                os.path.samestat(Path(f"/proc/{other.pid}/fd/1").stat(), pipe)
                if sys.platform == "linux"
                # A shell at a terminal gives each pipeline a process group of its own.
                else os.getpgid(other.pid) == group != os.getpgid(os.getppid())
            ):
                return True
    return False


def _standard_input() -> str:
    if sys.stdin is None:
        return ""
    if sys.stdin.isatty():
        tell("Type the message, then Ctrl-D.")
    most = 4 * MAX_MESSAGE_CHARS
    if len(data := sys.stdin.buffer.read(most + 1)) > most:
        raise BadInput(f"Standard input is past the limit of {MAX_MESSAGE_CHARS:,} characters. {_AS_A_FILE}")
    text = plain_text(data.decode(encoding := encoding_of(data), errors="replace"))
    if "\0" in text:
        raise BadInput(f"Standard input is not text. {_AS_A_FILE}")
    if not (encoding.startswith("utf") or text.isascii()):
        tell(
            f"Standard input is not UTF-8, so it was read as {encoding}. If that is wrong, convert it with iconv."
        )
    return text.rstrip("\n")
