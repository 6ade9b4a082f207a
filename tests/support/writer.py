"""The scripted model's side of writing cases."""

import re

from pawl.store.conversations.people import OWNER
from pawl.store.conversations.turns import conversation_stream
from pawl.store.record.events import Replied
from tests.support.model_server import labelled, text

PRODUCT = "def solve(number1, number2):\n    return number1 * number2"


def solver(body):
    return f"def solve(number1, number2):\n    return {body}"


class Writer:
    """Gives its solvers in turn, and then the last for ever."""

    def __init__(self, *solvers, rewordings=(), nature="COMPUTE", words="", questions=(), answer=None):
        self.solvers, self.rewordings = list(solvers or [PRODUCT]), rewordings
        self.nature, self.words, self.questions, self.answer = nature, words, list(questions), answer

    def __call__(self, request):
        system, asked = request.system, request.question
        if system.startswith("Sort a request"):
            return text(self.nature)
        if system.startswith("A request works on"):
            return text(self.words or "None.")
        if system.startswith("Paraphrase a request"):
            return text("\n".join(f"{at}. {each}" for at, each in enumerate(self.rewordings, 1)) or "No.")
        if "Return the bare answer" in system:
            return text(f"```python\n{self.solvers.pop(0) if self.solvers[1:] else self.solvers[0]}\n```")
        if "new questions" in system:
            return text("\n".join(self.questions.pop(0)) if self.questions else "No more.")
        if "numbered question" in system:
            lines = re.findall(r"^(\d+)\. (.*)", asked, re.MULTILINE)
            return text("\n".join(f"{number}. {self.answer(question, system)}" for number, question in lines))
        return None


def reads(label=None, answer=None):
    """For `model.reader`: the label of each message that `label` has, and what is quoted from any correction."""

    def reader(request):
        if request.reading == "label" and request.said in (label or {}):
            return labelled(label[request.said])
        return text(answer) if request.reading == "answer" and answer else None

    return reader


def complain(store, request, correction=None, *, reply="No idea.", sender=OWNER, rating="down", files=()):
    """A live turn that has ended, and its rating."""
    stream = conversation_stream(sender.person)
    turn = store.turns.receive(sender.person, request, sender=sender, files=files)
    store.turns.start_live(stream, turn)
    store.turns.end(stream, Replied(turn=turn, text=reply))
    if rating:
        store.turns.rate(turn, rating, correction)
    return turn
