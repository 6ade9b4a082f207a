"""All that the substrate itself says to a model in or after a turn. A recording keeps a copy of its own."""

from pydantic import BaseModel


class Question(BaseModel, frozen=True):
    """One that has a short answer. The examples go ahead of it as earlier turns, which a small model needs."""

    system: str
    examples: list[tuple[str, str]] = []


READER = "You read what a user wrote to their assistant."


class Prompts(BaseModel, frozen=True):
    rules: str = "The user's standing rules, in their own words."
    rule_request: str = "(said about: {})"
    rule_example: str = "(a good reply: {})"
    label: Question = Question(system=f"{READER} Label it.")
    lasting: Question = Question(system=f"{READER} Lasting?")
    quote: Question = Question(system=f"{READER} Quote.")
    closest: Question = Question(system=f"{READER} Closest.")
    conflict: Question = Question(system=f"{READER} Conflict.")
    answer: Question = Question(system=f"{READER} Answer.")
