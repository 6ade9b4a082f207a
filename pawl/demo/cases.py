"""The demo's family of everyday requests: the length of a night shift. A quick program forgets midnight."""

from evals.cases import Case, keyed_number

QUESTIONS = (
    "My shift ran from {start} to {end}. How many minutes did I work?",
    "I clocked in at {start} and out at {end}. How many minutes is that?",
    "How many minutes long is a shift from {start} to {end}?",
)
DAY = 24 * 60


def draw(seed: str, count: int) -> list[Case]:
    """The same cases for the same seed, on any version of Python."""
    cases = []
    for index in range(count):
        numbers = [keyed_number(seed, f"{index} {part}") for part in ("start", "end", "wording")]
        start, end = 18 * 60 + numbers[0] % 330, 2 * 60 + numbers[1] % 360
        question = QUESTIONS[numbers[2] % len(QUESTIONS)].format(start=_clock(start), end=_clock(end))
        cases.append(Case(input=question, target=str(end + DAY - start)))
    return cases


def _clock(minutes: int) -> str:
    return f"{minutes // 60:02}:{minutes % 60:02}"
