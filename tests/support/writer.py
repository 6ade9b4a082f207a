"""The scripted model's side of writing cases."""

import itertools
import json
import re

from evals.grading.conduct import JUDGE
from evals.writer import prompts
from pawl.agent.prompts.question import Question
from pawl.store.conversations.people import OWNER
from pawl.store.conversations.turns import conversation_stream
from pawl.store.record.events import Replied
from tests.support.model_server import labelled, text

PROMPTS = {each.system: name.lower() for name, each in vars(prompts).items() if isinstance(each, Question)}
PROMPTS[JUDGE.system] = "judge"
SIGN = "Always end with Bye, Al"
PRODUCT = "def solve(number1, number2):\n    return number1 * number2"


def solver(body):
    return f"def solve(number1, number2):\n    return {body}"


def entry(kind, value=None):
    """The model's choice from the menu of checks."""
    return json.dumps({"kind": kind} if value is None else {"kind": kind, "value": value})


def _values(request):
    return {
        f"number{at}": json.loads(each) for at, each in enumerate(re.findall(r"\d+(?:\.\d+)?", request), 1)
    }


def _generator(task):
    """Draws each number with as many digits as the owner's has."""
    drawn = []
    for name, kind, whole in re.findall(r"^(\w+): (int|float), such as (\d+)", task, re.MULTILINE):
        low, high = max(2, 10 ** (len(whole) - 1)), 10 ** len(whole)
        drawn.append(f"{name!r}: rng.{'randrange' if kind == 'int' else 'uniform'}({low}, {high})")
    return f"def generate(rng):\n    return {{{', '.join(drawn)}}}"


class Writer:
    """Answers the case writer's questions. `answers` overrides them, by a prompt's name, with a text or a function.

    It gives its solvers in turn, and then the last for ever.
    """

    def __init__(self, *solvers, rewordings=(), nature="COMPUTE", questions=(), answer=None, **answers):
        self.solvers, self.questions, self.answer = list(solvers or [PRODUCT]), list(questions), answer
        self.answers = {
            "nature": nature,
            "refers_back": "no",
            "instructs": "no",
            "values": lambda asked: json.dumps(_values(asked)),
            "generator": _generator,
            "reword": "\n".join(f"{at}. {each}" for at, each in enumerate(rewordings, 1)) or "No.",
            "questions": lambda _: "\n".join(self.questions.pop(0)) if self.questions else "No more.",
            **answers,
        }

    def __call__(self, request):
        system, asked = request.system, request.question
        if system in [each.system for each in prompts.SOLVERS]:
            return text(f"```python\n{self.solvers.pop(0) if self.solvers[1:] else self.solvers[0]}\n```")
        if system in [each.system for each in prompts.ANSWERERS]:
            lines = re.findall(r"^(\d+)\. (.*)", asked, re.MULTILINE)
            return text("\n".join(f"{number}. {self.answer(question, system)}" for number, question in lines))
        given = self.answers.get(PROMPTS.get(system))
        return given and text(given(asked) if callable(given) else given)


class SignOff(Writer):
    """For the rule `SIGN`. Its judge is right: a task is done by a reply that begins with "About"."""

    def __init__(self, **answers):
        numbers = itertools.count()

        def judge(asked):
            shown, _, question = asked.partition("\nQuestion: ")
            reply = json.loads(shown).get("reply", "")
            return "yes" if (reply.endswith("Bye, Al") if "obey" in question else "About" in reply) else "no"

        defaults = {
            "requests": lambda _: "\n".join(f"Explain topic {next(numbers)}." for _ in range(12)),
            "applies": lambda asked: "yes" if 'request: "Explain' in asked else "no",
            "obeying": "About that. Bye, Al",
            "breaking": "About that.",
            "program": "NONE",
            "menu": entry("ends_with", "Bye, Al"),
            "judge": judge,
        }
        super().__init__(nature="OPEN", **{**defaults, "variants": defaults["requests"], **answers})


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
