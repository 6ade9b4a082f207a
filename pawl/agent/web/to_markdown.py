"""A program that turns the HTML on its standard input into Markdown. It imports nothing of Pawl's.

A large or broken page can keep the parser busy, and only a process of its own can be stopped.
"""

import re
import signal
import sys
from contextlib import suppress
from urllib.parse import urljoin

from bs4 import BeautifulSoup
from markdownify import MarkdownConverter

_UNSEEN = ("script", "style", "noscript", "template", "svg", "iframe")


def to_markdown(url: str, html: str) -> str:
    page = BeautifulSoup(html, "html.parser")
    for tag in page.find_all(_UNSEEN):
        tag.extract()
    if page.title:
        page.title.append("\n")
    for name, attribute in (("a", "href"), ("img", "src")):
        for tag in page.find_all(name):
            if (target := str(tag.get(attribute, ""))).startswith("data:"):
                del tag[attribute]
            elif target:
                with suppress(ValueError):
                    tag[attribute] = urljoin(url, target)
    converter = MarkdownConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
    try:
        text = converter.convert_soup(page)
    except (RecursionError, ValueError):  # Tags that are never closed nest without end.
        text = page.get_text("\n")
    return re.sub(r"\n\s*\n", "\n\n", text).strip()


if __name__ == "__main__":
    signal.alarm(int(sys.argv[1]))
    address, _, source = sys.stdin.buffer.read().decode().partition("\n")
    sys.stdout.buffer.write(to_markdown(address, source).encode(errors="replace"))
