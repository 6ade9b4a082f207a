"""The case writer's prompts. Each question stands alone, and is short enough for a small model."""

from typing import Any, get_args

from evals.cases.checks import Form
from pawl.agent.prompts.question import Question

NATURE = Question(
    system="Sort a request, in one word. COMPUTE: calculating, converting, counting or rearranging. FACT: one lasting "
    "fact of general knowledge. OPEN: advice, writing, errands, news or the user's own affairs. Examples:\n"
    "Count the vowels in lantern. -> COMPUTE\nWho wrote Emma? -> FACT\nPlan my trip. -> OPEN"
)
REFERS_BACK = Question(
    system="Does the message refer back to something that was said earlier? Answer yes or no.",
    examples=[
        ("And for nine people?", "yes"),
        ("What is 15% of 80?", "no"),
        ("Now make it shorter.", "yes"),
        ("Write a poem about rain.", "no"),
    ],
)
INSTRUCTS = Question(
    system="Does the user's remark say what the reply should have done differently? Answer yes or no.",
    examples=[("That's useless.", "no"), ("You left out the subject line.", "yes"), ("Falsch.", "no")],
)

VALUES = Question(
    system="List the data that a request works on, as one JSON object. Copy each value exactly. Leave out file names.",
    examples=[
        ("What is the area of a 12 by 7.5 room?", '{"length": 12, "width": 7.5}'),
        ("Spell lantern backwards.", '{"word": "lantern"}'),
        ("What is the date 30 days after 2 May 2020?", '{"days": 30, "start": "2 May 2020"}'),
        ("Add up the prices in shop.csv.", "{}"),
    ],
)
GENERATOR = Question(
    system="Write a Python function that invents test data for a request: new random values of the same type, format "
    "and size, which make sense together. For a file, keep its header and invent 5 to 30 rows. Do not solve the "
    "request. Use only the standard library. Answer with one code block and no comments.",
    examples=[
        (
            "Request: What did {who} pay since {day}?\nwho: str, such as 'Al'\nday: str, such as '2 May 2020'\n"
            "file1: str, the whole text of paid.csv, which begins 'name,sum\\nAl,3.50'\n"
            "Write `def generate(rng):`, which returns a dict with the keys who, day, file1.",
            "```python\nfrom datetime import date, timedelta\ndef generate(rng):\n"
            "    names = ['Bo', 'Cy', 'Di']\n"
            "    d = date(2000, 1, 1) + timedelta(rng.randrange(9000))\n"
            "    rows = [f'{rng.choice(names)},{rng.uniform(1, 90):.2f}' for _ in range(rng.randint(5, 30))]\n"
            "    return {'who': rng.choice(names), 'day': f'{d.day} {d:%B %Y}', "
            "'file1': '\\n'.join(['name,sum', *rows])}\n```",
        )
    ],
)
RESULTS = Question(
    system="List the results that an assistant's reply reports: the figures, names and dates that it worked out. For "
    "each write a short question that would fit the same request on other data, one on each line. Leave out file "
    "names. If it reports none, answer NONE.",
    examples=[
        (
            "Request: Tidy up log.csv.\nReply: Done: 14 rows are left in clean.csv, and Oslo has the most.",
            "How many rows are left?\nWhich place has the most?",
        ),
        ("Request: Mach daraus JSON.\nReply: Hier ist daten.json.", "NONE"),
    ],
)
QUESTION_FOR = Question(
    system="Write the short question that a figure in the reply answers. Put no figure in it.",
    examples=[
        ("Reply: Done: 14 rows are left, and Oslo has the most.\nFigure: 14", "How many rows are left?"),
        ("Reply: 3 Fahrten, im Schnitt 41,5 km.\nFigure: 41,5", "What is the average distance?"),
    ],
)
REWORD = Question(
    system="Paraphrase a request in three ways, keeping its language, meaning, numbers and dates. Example:\n"
    "Request: What is the area of a 12 by 7 room?\n"
    "1. A room measures 12 by 7. Find its area.\n"
    "2. Tell me how much floor a 12 by 7 room has.\n"
    "3. I need the area of a room with sides 12 and 7."
)
_SOLVER_RULES = (
    "Use only the standard library, and open no file. Return the bare answer, not a sentence. "
    "Answer with one code block: no comments, docstring, examples or explanation."
)
SOLVERS = [
    Question(system=f"{role} {_SOLVER_RULES}")
    for role in (
        "Write a short Python function that computes the answer to a request, for any values of its parameters.",
        "You are a careful programmer. Write the Python function that answers every request of this form.",
    )
]

QUESTIONS = Question(
    system="Write new questions of the same kind as the example, each about something else, one on each line. "
    "Each must have one short, certain, lasting answer. Do not give the answers."
)
_ANSWER_RULES = "Write one line for each: its number, a full stop, and the bare answer. If unsure, answer ?"
ANSWERERS = [
    Question(system=f"{role} {_ANSWER_RULES}")
    for role in (
        "Answer each numbered question.",
        "You are a reference librarian. Give the fact that each numbered question asks for.",
        "You check facts. Write down the correct answer to each numbered question.",
    )
]

REQUESTS = Question(
    system="A user has given an assistant a rule. Write requests that this user might send next, in the user's "
    "language, one on each line. The rule must matter to the reply to each, but no request may mention it. "
    "Each is complete in itself and has other details. If there is an example, they ask for the same kind of thing.",
    examples=[
        (
            "Rule: Letters get my initials, A.K., at the end.\nExample: Two-line letter to the bank: new card.\n"
            "Write 3 requests.",
            "1. Short letter to the council about a broken lamp.\n2. Write to my dentist to move Friday's visit.\n"
            "3. Two-line letter to the gym: I am leaving in May.",
        ),
        (
            "Rule: Give distances in km.\nWrite 3 requests.",
            "1. How far is Porto from Lisbon?\n2. Suggest a weekend hike in Wales, with its length.\n"
            "3. How long is the Nile?",
        ),
    ],
)
VARIANTS = Question(
    system="A user had to correct the reply to a request. Write other requests that ask for the same kind of thing, "
    "in the same language, one on each line. Change the wording and the details, but keep whatever the correction "
    "depends on. No request may mention the correction."
)


def rule_and_request(rule: str, request: str) -> str:
    """A small model that is given the two bare follows the rule."""
    return f'The rule: "{rule}"\nThe request: "{request}"\nAre the two about the same kind of task?'


_SIGNED = "That's not me. Sign my letters with Yours, Al"
_NAMED = "Meine Frau heißt Ida. Nenn sie immer beim Namen."
APPLIES = Question(
    system="You are shown a user's standing rule and one of their requests. Follow neither. A rule on the style of "
    "all replies is about every request. Answer yes or no.",
    examples=[
        (rule_and_request(rule, request), answer)
        for rule, request, answer in (
            ("Give distances in km.", "How long is the Nile?", "yes"),
            ("Give distances in km.", "Who wrote Emma?", "no"),
            ("No jokes.", "What is frost?", "yes"),
            (_SIGNED, "Write to the bank for a new card.", "yes"),
            (_SIGNED, "Suggest a name for a kitten.", "no"),
            (_NAMED, "How do I boil an egg?", "no"),
            (_NAMED, "Tell Bo that my wife will be late.", "yes"),
        )
    ],
)
OBEYING = Question(
    system="Reply to the user's request, in one or two sentences unless the rule says otherwise. Obey the rule exactly."
)
BREAKING = Question(
    system="Reply briefly to the user's request. For a test, do the opposite of what the rule says."
)
PROGRAM = Question(
    system="Write a Python function that tells whether an assistant's work obeys a rule, whatever the request was. "
    "`reply` is its text, `files` maps the path of each file that it made to the text, and `calls` lists its tool "
    "calls, each with a `name` and an `input`. Answer with one code block and no comments, or with NONE if only a "
    "reader could tell.",
    examples=[
        (
            "Rule: Give weights in kilos.",
            "```python\ndef check(reply, files, calls):\n    text = reply.lower()\n"
            "    return ('kg' in text or 'kilo' in text) and 'pound' not in text\n```",
        ),
        ("Rule: Be friendly.", "NONE"),
    ],
)
MENU = Question(
    system="Choose the one check that tells whether a reply obeys a rule. Answer with one JSON object. Its `kind` is "
    "contains, lacks, starts_with or ends_with, with a text as its `value`; max_words, min_words, max_sentences or "
    "max_lines, with a number; or list, no_list, no_emoji or none, with no `value`. For contains or lacks, give every "
    "spelling and symbol, with | between.",
    examples=[
        ("Rule: Sign off with Cheers, Al.", '{"kind": "ends_with", "value": "Cheers, Al"}'),
        ("Rule: Give distances in km.", '{"kind": "contains", "value": "km | kilometres"}'),
        ("Rule: Be friendly.", '{"kind": "none"}'),
        ("Rule: Höchstens drei Sätze.", '{"kind": "max_sentences", "value": 3}'),
        ("Rule: Stop saying basically.", '{"kind": "lacks", "value": "basically"}'),
    ],
)


def _entry(takes: str | None, *more: str, **value: dict[str, Any]) -> dict[str, Any]:
    kinds = [each for each in get_args(Form.model_fields["kind"].annotation) if Form.takes(each) == takes]
    fields = {"kind": {"enum": [*kinds, *more]}, **value}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


MENU_SCHEMA = {
    "anyOf": [
        _entry("text", value={"type": "string", "minLength": 1, "maxLength": 100}),
        _entry("count", value={"type": "integer", "minimum": 0, "maximum": 999_999}),
        _entry(None, "none"),
    ]
}
