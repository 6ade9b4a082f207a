"""Does a reply commit to the target as its answer?

Containing the target is not enough, or listing every plausible answer would pass. For a number, a yes or
no, and anything else whose rivals can be recognised, the reply's answer is picked out without looking at
the target, so one reply can match only one. For free text, the target must stand where an answer stands.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal
from typing import TypeVar

from evals.cases import normalise

Value = TypeVar("Value", bound=Hashable)

MAX_CHARS = 20_000
"""Of a longer reply only the end is read."""
MAX_EXTRA_WORDS = 25
"""Free text among more words than these, and the question's, is a mention and not an answer."""

_NUMBER = re.compile(r"(?:(?<![\w)])-)?[$€£¥]?(?<![\d.])(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?")
_MARKED = re.compile(r"\\boxed\{([^{}]{1,200})\}|\banswer\W{0,3}(?:is\b:?|:|=)[\s*_]*([^\n]+)")
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<![ap]\.m\.)\s+|(?<=[.!?]\*\*)\s+|\n+")
_LIST_MARK = re.compile(r"^[ \t]*(?:\d{1,2}[.)]|[-*•])[ \t]+", re.MULTILINE)
# What qualifies an answer without offering another: "(about 4.6 years)", ", not counting today".
_ASIDE = re.compile(
    r"\((?!or\b)[^()]{0,200}\)|"
    r"(?:, so(?!.*\d)|, not|, which|, because|, since| rather than|,? or (?:about|roughly|approximately))\b.*"
)
# A figure that only sets the scene: "across 4 payments", "in May 2024".
_CIRCUMSTANCE = re.compile(r"\b(?:across|in|on|over|for|with|after|before|per) (?:[a-z]+ )?\d\S*")
_WORKING = re.compile(r"\A.*(?:[=≈]|, so\b)")
_DOUBT = re.compile(
    r"\b(?:not|never|cannot|neither|nor|or|either|maybe|perhaps|possibly|might|could|wrong|incorrect|"
    r"(?:less|more|fewer) than|at (?:least|most))\b|n't|\?"
)
_SERIES = re.compile(r"""\b\w+(?:["'`]?(?:,? and|,? or|,) ["'`]?\w+){2,}""")
_EDGES = " .!,;:*_`\"'"

_YES_OR_NO = re.compile(
    r"(?:^|(?<=[,:;] )|(?<=\bis )|(?<=\bso )|(?<=\band )|(?<=\bor ))"
    r"(?:yes|no|true|false)(?=[,.!;:]|$| -| and\b| or\b)"
)
_KINDS = [
    re.compile(r"\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b"),
    re.compile(r"\b\d{4}-\d\d-\d\d\b"),
    re.compile(r"(?<![\d:+-])\d\d?:\d\d\b"),
    # The letter of a choice. Before another word, "a" and "I" are only words.
    re.compile(r"(?<![\w'.])(?:[b-hj](?![\w']|\.\w)|[ai](?![\w']|\.\w| (?!is\b|or\b|and\b)\w))"),
]
_LEADS_TO_AN_ANSWER = re.compile(
    r"\w+(?:ed|ing|ly)|a|an|the|is|are|was|were|be|been|it|it's|that's|in|on|at|to|of|by|as|for|from|with|into|"
    r"has|have|had|get|gets|got|gives?|becomes?|says?|reads?|means?|equals?|think|so|then|sure|well|ok|yes|"
    r"option|choice|word|name|city|result|written|known|spelt|choose|pick|use"
)


def commits_to(reply: str, target: str, question: str, tolerance: Decimal = Decimal(0)) -> bool:
    reply, question = _plain(reply), normalise(_plain(question))
    target = _trim(normalise(_plain(target)))
    if _trim(normalise(reply)) == target:
        return True
    # An echo of the question commits to nothing, even if the question holds the answer.
    reply = _LIST_MARK.sub("", _without(question, reply[-MAX_CHARS:]))
    if (number := as_number(target)) is not None:
        stated = _stated(reply, _numbers, question, number)
        return stated is not None and abs(stated - number) <= tolerance
    if target in ("yes", "no", "true", "false"):
        lines = _sentences(reply.replace("*", ""))
        return {word for line in lines for word in _YES_OR_NO.findall(line)} == {target}
    for kind in _KINDS:
        if kind.fullmatch(target):
            return _stated(reply, kind.findall, question, target) == target
    return _commits_to_text(_without_options(reply.replace("**", ""), target, question), target, question)


def as_number(text: str) -> Decimal | None:
    text = text.strip().removesuffix("%")
    return next(iter(_numbers(text)), None) if _NUMBER.fullmatch(text) else None


def _stated(
    reply: str, values: Callable[[str], Sequence[Value]], question: str, target: Value
) -> Value | None:
    """The one value that the reply gives as its answer. All it uses of `target` is whether the question has it."""
    given = Counter(values(question))

    def claims(passage: str) -> set[Value]:
        """Not the values that repeat the question, nor those that lead up to an `=` or a `so`."""
        stated = Counter(values(_WORKING.sub("", passage)) or values(passage))
        if (new := stated.keys() - given.keys()) or target not in given:
            return new
        return set(stated if len(stated) == 1 else stated - given)

    stating = [sentence for sentence in _sentences(reply) if claims(sentence)]
    marked = [sentence for sentence in _marked(reply) if claims(sentence)]
    bold = [sentence for sentence in stating if claims(" ".join(_BOLD.findall(sentence)))]
    # A value on a line of its own is the answer, whatever notes follow.
    bare = [sentence for sentence in stating if len(sentence.split()) == 1]
    if not (passages := marked or bold or (bare if bare[:1] == _sentences(reply)[:1] else stating)):
        return None
    passage = passages[-1]
    # The same words again with another value in them are a list of guesses, not working.
    if any(
        _shape(other, values) == _shape(passage, values) and claims(other) != claims(passage)
        for other in passages
    ):
        return None
    main = _ASIDE.sub("", passage) if claims(_ASIDE.sub("", passage)) else passage
    answer = claims(" ".join(_BOLD.findall(main))) or claims(main)
    if len(answer) > 1:
        answer = claims(_CIRCUMSTANCE.sub("", main))
    return answer.pop() if len(answer) == 1 and not _doubts(main, question) else None


def _shape(sentence: str, values: Callable[[str], Sequence[Value]]) -> list[str]:
    return [_trim(word) for word in sentence.split() if not values(word)]


def _commits_to_text(reply: str, target: str, question: str) -> bool:
    mention = re.compile(rf"(?<![\w-]){re.escape(target)}(?![\w-]|[.:/]\d)")
    if len(_sentences(target)) > 1:
        return _states_only(normalise(reply), mention, question)
    marked = [normalise(sentence) for sentence in _marked(reply)]
    sentences = marked or [normalise(sentence) for sentence in _sentences(reply)]
    if len(set(marked)) > 1 or _is_a_list(sentences):
        return False
    if any(
        mention.search(text) and _doubts(mention.sub("", _ASIDE.sub("", text)), question)
        for text in sentences
    ):
        return False
    # People give the answer and then explain, or explain and then conclude.
    return any(_states_only(passage, mention, question) for passage in sentences[:1] + sentences[-1:])


def _is_a_list(sentences: list[str]) -> bool:
    """Several bare fragments, or several sentences that differ only in their first or last word."""
    words = [sentence.split() for sentence in set(sentences) if not sentence.endswith(("!", ":"))]
    stems = Counter(
        " ".join(stem) for each in words for stem in (["_", *each[1:]], [*each[:-1], "_"]) if len(each) > 1
    )
    fragments = Counter(len(each) for each in words if len(each) <= 2)
    return max([*fragments.values(), *stems.values()], default=0) > 1


def _states_only(passage: str, mention: re.Pattern[str], question: str) -> bool:
    if not (
        found := mention.search(main := _ASIDE.sub("", passage)) or mention.fullmatch(main := _trim(passage))
    ):
        return False
    before, after = main[: found.start()], main[found.end() :]
    if len(f"{before} {after}".split()) > MAX_EXTRA_WORDS + len(question.split()):
        return False
    asked = set(re.findall(r"[\w']+", question))
    previous = re.search(r"(\w[\w']{0,49})[\s,/|;&\"'`(]{0,5}$", before.rstrip())
    # Neither the word before it nor the item after it may be a rival.
    if previous and not (_LEADS_TO_AN_ANSWER.fullmatch(previous[1]) or previous[1] in asked - {"and"}):
        return False
    rival = re.match(r"[\"'`]?\s*(?:[,/|;&]|and\b)\s*(\w+)\s*(?:[,/|;&.]|and\b|$)", after)
    return not rival or rival[1] in asked


def _doubts(passage: str, question: str) -> bool:
    """A `not` that only repeats the question's own is no doubt."""
    return bool(set(_DOUBT.findall(passage)) - (set(_DOUBT.findall(question)) - {"?", "or"}))


def _marked(reply: str) -> list[str]:
    """What follows each `Answer:`, `the answer is` or `\\boxed`."""
    return [
        sentence for match in _MARKED.finditer(reply) for sentence in _sentences(match[1] or match[2])[:1]
    ]


def _sentences(text: str) -> list[str]:
    return [sentence for sentence in _SENTENCE_END.split(text) if sentence.strip(_EDGES)]


def _numbers(text: str) -> list[Decimal]:
    found = (re.sub(r"[^\d.-]", "", match) for match in _NUMBER.findall(text))
    return [Decimal(digits) for digits in found if digits.strip("-.")]


def _without(question: str, reply: str) -> str:
    if question not in normalise(reply):
        return reply
    return re.sub(r"\s+".join(map(re.escape, question.split())), "", reply)


def _without_options(reply: str, target: str, question: str) -> str:
    """Naming the question's options again, in any order, picks none of them."""
    options = {word for series in _SERIES.findall(question) for word in re.findall(r"\w+", series)}
    if target not in options:
        return reply

    def rest(series: re.Match[str]) -> str:
        """An option that comes a second time is the answer: "Of a, b and c, b is first"."""
        words = [word for word in re.findall(r"\w+", series[0]) if word not in ("and", "or")]
        if len(options.intersection(words)) < 3:
            return series[0]
        return words[-1] if words[-1] in words[:-1] else "..."

    return _SERIES.sub(rest, reply)


def _trim(text: str) -> str:
    return text.rstrip(_EDGES).lstrip(" *_`\"'") or text


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold()
    return text.translate({0x2212: "-", 0x2013: "-", 0x2018: "'", 0x2019: "'", 0x201C: '"', 0x201D: '"'})
