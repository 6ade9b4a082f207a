"""Compares a reply with a target that is words: free text, the letter of a choice, or yes or no."""

import re
from dataclasses import dataclass
from typing import Self

from evals.grading.answers import vocabulary
from evals.grading.answers.target import Quote, Verdict, folded, spaced, tokens

_OPTION = re.compile(r"(?:^|\s)\(?([A-Za-z])[).:] +(.+?)(?=\s+\(?[A-Za-z][).:] |$)", re.MULTILINE)
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}


@dataclass(frozen=True)
class Words:
    text: str
    question: str

    def appears_in(self, reply: str) -> bool:
        return any(_place(form, reply) for form in self._forms())

    def compare(self, quote: Quote) -> Verdict:
        if not _place(quote.text, quote.reply):
            return "ungraded"
        for form in self._forms():
            if found := _place(form, quote.text):
                # Beside an option that the question offers, another word of the question may be its rival.
                spare = frozenset() if _place(form, self.question) else quote.spare
                if Quote(found.string, "", spare).is_just(*found.span()) and not _has_more_signs(found):
                    return self._spelling(quote) if form == self.text else "right"
                return "ungraded"
        return "ungraded" if _place(quote.text, self.text) and quote.text != quote.reply else "wrong"

    def _forms(self) -> list[str]:
        """The target and, for a weekday or a month, its other names, except those that the question uses."""
        others = vocabulary.calendar_names().get(self.text.casefold(), []) if self.text.isalpha() else []
        return [self.text, *(name for name in others if not _place(name, self.question))]

    def _spelling(self, quote: Quote) -> Verdict:
        """Case and accents count where the question has the same letters, and in a symbol such as Co or NaCl."""
        ours = spaced(self.text)
        if ours in spaced(quote.text) and ours in spaced(quote.reply):
            return "right"
        but_for_its_first_letter = ours[1:] in spaced(quote.reply)
        if _place(ours, self.question) and ours not in spaced(self.question):
            return "ungraded" if but_for_its_first_letter else "wrong"
        is_a_symbol = (len(ours) == 2 and ours.istitle()) or re.fullmatch(r"\w*[a-z][A-Z]\w*", ours)
        return "wrong" if is_a_symbol and not but_for_its_first_letter else "right"


@dataclass(frozen=True)
class Choice:
    letter: str
    options: dict[str, str]
    """By letter, in upper case."""

    @classmethod
    def read(cls, target: str, question: str) -> Self | None:
        if not (found := re.fullmatch(r"\(?([A-Za-z])\)?", target)):
            return None
        options = {letter.upper(): text.strip(" ,;.?") for letter, text in _OPTION.findall(question)}
        letter = found[1].upper()
        return cls(letter, options) if {"A", "B", letter} <= options.keys() or target != found[1] else None

    def appears_in(self, reply: str) -> bool:
        return any(_place(form, reply) for form in (self.letter, self.options.get(self.letter, self.letter)))

    def compare(self, quote: Quote) -> Verdict:
        said = [word for word in tokens(quote.text) if word not in ("option", "-")]
        if not set(said) <= set(tokens(quote.reply)):
            return "ungraded"
        if len(said) == 1 and re.fullmatch(r"[a-z]", said[0]):
            return "right" if said[0].upper() == self.letter else "wrong"
        chosen = set()
        for letter, text in self.options.items():
            own, words = letter.lower(), [word for word in tokens(text) if word != "-"]
            if said in ([own, *words], [*words, own]) or folded(quote.text) == folded(text):
                chosen.add(letter)
        return "ungraded" if len(chosen) != 1 else "right" if chosen == {self.letter} else "wrong"


@dataclass(frozen=True)
class YesOrNo:
    value: bool

    @classmethod
    def read(cls, target: str) -> Self | None:
        return None if (value := _YES_OR_NO.get(target.casefold())) is None else cls(value)

    def appears_in(self, reply: str) -> bool:
        """Always true, since a reply can say yes or no in any number of ways."""
        return True

    def compare(self, quote: Quote) -> Verdict:
        said = _YES_OR_NO.get(quote.text.casefold())
        return "ungraded" if said is None else "right" if said == self.value else "wrong"


def _place(piece: str, text: str) -> re.Match[str] | None:
    """Where `piece` stands in the folded text, and not inside a word, a number or a name such as C++."""
    piece = folded(piece)
    before = r"(?<![a-z0-9])" if re.match(r"[a-z0-9]", piece) else ""
    after = r"(?![a-z0-9+#]|[.,]\d)" if re.search(r"[a-z0-9+#]\Z", piece) else ""
    return re.search(before + re.escape(piece) + after, folded(text)) if piece else None


def _has_more_signs(found: re.Match[str]) -> bool:
    """Whether a target made of signs, such as `] )`, has more beside it, which makes another answer."""
    return not re.search(r"\w", found[0]) and found[0] != found.string
