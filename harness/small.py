"""A turn for a small model. Shown tools, it calls them for everything, so it is first asked what it needs.

Anything exact goes to `programs`, work on a table to `tables`, and a new reminder to `reminders`.
"""

import context
import demonstrations
import programs
import reminders
import tables
import toolset
from pawl_turn import Turn
from repair import text_of

TYPE_CHECKING = False  # Every round starts a new Python, so a slow import is paid for again and again.
if TYPE_CHECKING:
    from typing import Any

Message = dict[str, "Any"]

ROUTE = """Say what the assistant needs for the user's message, in one word. Do not answer the message.
calculate: an exact result that has to be worked out from the figures, dates or words in the message
question: general knowledge, history, an estimate, advice, or how to do something
write: writing, rewording, summing up, translating, a list, or conversation
date: today's date or weekday, or the user's time zone
file: to read, make, change or send a file or folder on the computer, or to run a command
schedule: to be reminded or to have something done later, or the time now
memory: to save, look up or forget a note
web: news, or a page on the internet
self: the assistant's own tools, skills, changes or past conversations"""
ROUTED = [
    ("Draft an email to the bank about my card", "write"),
    ("What do 14 chairs cost at 37.50 each?", "calculate"),
    ("How much is a bus ticket in Rome, roughly?", "question"),
    ("What's in report.txt?", "file"),
    ("Make me a shopping list for curry", "write"),
    ("Ping me in 20 minutes about the oven", "schedule"),
    ("How far is Oslo from Bergen?", "question"),
    ("Welcher Wochentag ist der 3. Mai 2031?", "calculate"),
    ("Note that my locker code is 4471", "memory"),
    ("Text Lou that I'll be there at 6", "write"),
    ("Undo the last change to your own code", "self"),
    ("How many r's are in 'preferred'?", "calculate"),
    ("How long should rice cook, and at what heat?", "question"),
    ("Add up the second column of sales.csv", "file"),
    ("In short: we met at 3, talked for 2 hours and agreed on nothing.", "write"),
    ("What's on example.org today?", "web"),
    ("Write a reminder for the team about Friday", "write"),
    ("What's the date today?", "date"),
    ("Wie spät ist es?", "schedule"),
    ("Shorter, please. And never use slang.", "write"),
    ("Make yourself a tool for mileage", "self"),
    ("Suggest a name for the scan of my passport", "write"),
    ("How many ounces are 340 g?", "calculate"),
    ("My sister is called Ines, remember that for cards.", "write"),
    ("What's the shell command to rename a folder?", "question"),
    ("On what date did the Suez Canal open?", "question"),
    ("Show me the SQL to add a column to the users table", "question"),
    ("Propose a time to meet Raj next week", "write"),
    (
        "The ferry leaves at quarter past nine and takes three hours. When does it dock? Only the time.",
        "calculate",
    ),
    ("Recuérdame cada martes a las 9 regar las plantas", "schedule"),
    ("on Sundays at six tell me to ring Dad", "schedule"),
    ("When do museums usually close?", "question"),
    ("Roughly how much paint do I need for one door? Just the amount.", "question"),
]
NEEDS = {
    "file": ["shell", *toolset.FILES],
    "schedule": toolset.TIME,
    "memory": toolset.MEMORY,
    "web": toolset.WEB,
    "self": ["list_changes", "request_change", *toolset.FINDERS],
}


def prepare(
    turn: Turn, earlier: list[context.Unit], current: list[context.Entry], skills: list[str]
) -> tuple[str, list[Message], list[toolset.Tool]]:
    """What the turn needs, the messages with the result of any calculation, and the few tools for that need."""
    every = toolset.by_name(turn)
    names = _related_tools(turn, every, skills)
    spoken = [entry for unit in earlier for entry in unit if entry["kind"] in ("user", "reply")][-4:]
    worked = demonstrations.related(turn, current[0]["text"])
    solved = [each for each in worked if "program" in each]
    need = _need(turn, spoken, current, solved)
    names = [] if solved and need == "calculate" else names
    # Told the date, it works it into any reply.
    messages = context.messages(earlier, current, dated=need in ("date", "schedule"))
    written = [(each["request"], each["reply"]) for each in worked if each not in solved]
    messages[:0] = [message for pair in written for message in programs.exchange(*pair)]
    if need == "calculate" and not names and "shell" in every and turn.round == 0:
        messages = programs.with_result(turn, messages, spoken, current, solved)
    if not (need == "file" and names) and (done := _done_by_example(turn, need, set(every), spoken, current)):
        context.add_note(messages, done)
        return need, messages, []
    if need in ("date", "schedule") and "current_time" in every and turn.round == 0:
        now = turn.tool("current_time", {})["content"]  # Or it makes the time up.
        context.add_note(messages, f"(The time now: {now})")
    names += NEEDS.get(need, []) if need != "web" or turn.web else []
    return need, messages, toolset.named(every, names)


def _related_tools(turn: Turn, every: dict[str, toolset.Tool], skills: list[str]) -> list[str]:
    """The learnt tools and the servers that are near the request, and `read_skill` for a skill that is."""
    learnt = [name for name, tool in every.items() if tool["own"]] + toolset.servers(every)
    texts = [f"{name.replace('_', ' ')}: {every[name]['description']}" for name in learnt] + skills
    near = turn.related(texts[:500]) if texts else []
    return [learnt[at] if at < len(learnt) else "read_skill" for at in near]


def _done_by_example(
    turn: Turn, need: str, at_hand: set[str], spoken: list[context.Entry], current: list[context.Entry]
) -> str | None:
    """Work on a table or set a reminder, with no tool shown. It gives what to tell the model, if anything was done."""
    if need == "file" and {"shell", *toolset.FILES} <= at_hand and turn.round == 0:
        return tables.work_on(turn, current[0]["text"])
    # A task's run, or Pawl's word that a call was approved, may repeat the request for a reminder.
    if need == "schedule" and reminders.TOOL in at_hand and current[0]["from"] == "owner":
        return reminders.already_set(current) if turn.round else reminders.set_one(turn, spoken, current[0])
    return None


def _need(
    turn: Turn,
    spoken: list[context.Entry],
    current: list[context.Entry],
    solved: list[demonstrations.Example],
) -> str:
    """It is asked in the first round. Later ones find its answer in the record."""
    if "[Attached: " in (asked := current[0]["text"]):
        return "file"
    answer = next((entry for entry in current if entry.get("work") == "route"), None)
    if answer is None:
        routed = ROUTED + [(each["request"][:600], "calculate") for each in solved]
        examples = [each for text, need in routed for each in programs.exchange(f"Message: {text}", need)]
        before = [f"Before: {entry['text'][:200]}\n" for entry in spoken if entry["kind"] == "user"]
        request = [*examples, context.message("user", f"{''.join(before[-1:])}Message: {asked[:600]}")]
        answer = turn.model(request, ROUTE, max_tokens=2, work="route", rules=[], greedy=True)
    return text_of(answer).lower().strip(".:")
