"""Splits text in any script into words and stems, for search."""

import functools
import unicodedata
from typing import Any

MAX_WORD_CHARS = 64
MAX_QUERY_WORDS = 200

# These scripts put no space between a word and the next, or its particles.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
# Accents, and the vowel points of Hebrew and Arabic, which writers leave out at will.
_OPTIONAL_MARKS = r"[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u0655\ufe00-\ufe0f]"
_COMMON = """
a about after all also am an and any are as at be because been before but by can could d did do does for from get had
has have he her here him his how i if in into is it its just ll m me my no not now of on or our out please re s she
should so some t than that the their them then there these they this those to up us ve was we were what when where
which who why will with would you your
das dem den der des ein eine einen ich ist mein meine mit nicht und von wie zu
de del du el elle en es est et il je l la las le les los mi mon ne pas por pour que qui se um uma un una une y
в и как мне мои на не что это я 的 了 是 我 你 在 吗 有 这 那 我的 什么 什 么 です ます
"""
_COMMON_WORDS = frozenset(_COMMON.split())


@functools.cache
def _patterns() -> tuple[Any, Any, Any]:
    import regex  # Slow to import, and most commands read no words.

    run = rf"({_UNSPACED}+)|([[\p{{L}}\p{{N}}\p{{M}}]--{_UNSPACED}]+)"
    return regex.compile(run, regex.VERSION1), regex.compile(_OPTIONAL_MARKS), regex.compile(r"\p{Han}")


def words(text: str) -> list[str]:
    """The words, without case or accents. In scripts without spaces, each character pair and ideograph is a word."""
    run, marks, ideograph = _patterns()
    plain = unicodedata.normalize("NFC", marks.sub("", unicodedata.normalize("NFKD", text).casefold()))
    found: list[str] = []
    for unspaced, word in run.findall(plain):
        if len(unspaced) > 1:
            found += [unspaced[at : at + 2] for at in range(len(unspaced) - 1)]
            found += ideograph.findall(unspaced)
        else:
            found.append(unspaced or word[:MAX_WORD_CHARS])
    return found


def telling(text: str) -> list[str]:
    """The distinct words of `text`, without stop words."""
    return [word for word in dict.fromkeys(words(text)) if word not in _COMMON_WORDS]


def stem(word: str) -> str | None:
    """A prefix that the word's inflections share, in any language. A final `…` keeps it apart from whole words."""
    length = 5 if word.isascii() else 4
    return f"{word[:length]}…" if len(word) >= length and not any(map(str.isdigit, word)) else None
