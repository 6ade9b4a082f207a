"""Guesses from its layout whether a message was pasted or quoted. It uses no model, so no wording can fool it."""

import regex

MAX_TYPED_CHARS = 500
_QUOTATION = regex.compile(
    r"""["«»“”„「『`][^"«»“”„」』`]{40,}["«»“”」』`]|(?<!\w)['\u2018].{40,}['\u2019](?!\w)|^>|\p{Cf}{2}"""
)
_LIST_ITEM = regex.compile(r"\s*(?:\d+[.)]|[-*•]) ")


def may_be_pasted(said: str) -> bool:
    """Whether it is unlike a typed correction, which is short: a line or two, or one line with a list under it."""
    lines = said.splitlines()
    further = [line for line in lines[1:] if not _LIST_ITEM.match(line)]
    introduces = bool(further) and lines[0].rstrip().endswith((":", "\uff1a"))
    quotes = any(map(_QUOTATION.search, lines))
    return len(said) > MAX_TYPED_CHARS or len(further) > 1 or introduces or quotes
