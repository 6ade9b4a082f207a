"""Results go to standard output and progress to standard error. Nobody's text is ever taken as markup."""

import json
import sys
from typing import Any

from pawl.base.wording import inert


def show(text: str = "") -> None:
    print(inert(text), flush=True)


def tell(text: str = "") -> None:
    print(inert(text), file=sys.stderr, flush=True)


def result(as_json: bool, value: Any, text: str) -> None:
    print(json.dumps(value) if as_json else inert(text), flush=True)


def show_diff(diff: str, *, stderr: bool = False) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(stderr=stderr, soft_wrap=True)
    for line in inert(diff).splitlines():
        console.print(Text(line, style={"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")))
