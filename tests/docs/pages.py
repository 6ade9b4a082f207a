"""Finds the repository's files, and the parts of a Markdown page."""

import functools
import subprocess

from markdown_it import MarkdownIt

from tests.interface.source import ROOT


def tracked(*patterns):
    """The files that git tracks, without the seed harness, whose pages are prompts."""
    command = ["git", "ls-files", "-z", "--", *patterns, ":!harness"]
    names = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


@functools.cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def place(page, token):
    return f"{page.relative_to(ROOT)}:{token.map[0] + 1}"


def code_blocks(language):
    """Yields the place and the text of each such block in the manual and the README."""
    for page in tracked("docs/*.md", "README.md"):
        for token in tokens(page):
            if token.type == "fence" and token.info.strip() == language:
                yield place(page, token), token.content


def assert_all_sound(checked):
    """`checked` has a place and a fault, or None, for each thing that was looked at."""
    __tracebackhide__ = True
    checked = list(checked)
    assert checked, "Nothing was found to check."
    faults = [f"{where}: {fault}" for where, fault in checked if fault]
    assert not faults, "\n".join(["", *faults])
