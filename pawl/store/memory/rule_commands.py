"""The `/rules` and `pawl rule` commands, with the same text in a terminal and in a channel."""

from dataclasses import dataclass

from pawl.base.errors import BadInput
from pawl.base.wording import counted, with_full_stop
from pawl.store.changes.complaints import Complaints
from pawl.store.memory.rule_families import RuleFamily
from pawl.store.memory.rules import WHERE_IDS_ARE, Rule, quoted
from pawl.store.store import Store

IN_CHAT, IN_SHELL = "/rules", "pawl rule"
ARGUMENTS = "[add TEXT | edit ID TEXT | remove ID | confirm ID]"


@dataclass(frozen=True)
class Answer:
    text: str
    compared: Rule | None = None
    """The rule that the rule reader will now compare with the others. If it replaces one, it is `untold` again."""


def obey(store: Store, words: str, *, typed: bool = True) -> Answer:
    """Run a `/rules` command, given the words after it. Only for the verified owner. Raises `BadInput`."""
    rules, (verb, rest) = store.rules, _first(words)
    if verb in ("add", "edit", "confirm") and not typed:
        raise BadInput(f"Text that is piped in makes no rule. Run `{IN_SHELL} {verb}`.")
    match verb:
        case "" | "list" if not rest:
            return Answer(listing(store, IN_CHAT))
        case "remove":
            return Answer(removal(store, rules.remove(read_id(rest)), IN_CHAT))
        case "add":
            rule = rules.add(rest)
        case "edit":
            number, text = _first(rest)
            rule = rules.edit(read_id(number), text)
        case "confirm":
            rule = rules.confirm(read_id(rest))
        case _:
            raise BadInput(f"That is no use of {IN_CHAT}. Write {IN_CHAT} {ARGUMENTS}.")
    rules.mark_told([rule])
    return Answer(rules.line(rule, IN_CHAT), rule)


def read_id(text: str) -> int:
    if not ((text := text.strip()).isdecimal() and len(text) < 10):
        raise BadInput(f"Give one rule's number, not {text[:40]!r}. {WHERE_IDS_ARE}")
    return int(text)


def listing(store: Store, command: str, *, replaced: bool = False) -> str:
    """The rules as text. Each takes one line, so that its text cannot pass for another rule."""
    known = store.rules.all()
    families = store.rule_families.all()
    in_force = [each for each in known if each.state == "kept"]
    untested = Complaints(store).why_untested(in_force)
    kept = [
        _row(each) + ("  [not tested]" if each.id in untested else _how_often(families.get(each.id)))
        for each in in_force
    ]
    parts = [kept or [f"No rule is in force. Correct a reply, or use `{command} add TEXT`."]]
    if untested:
        parts.append(list(untested.values()))
    if offered := [_row(each) for each in known if each.state == "offered"]:
        parts.append([f"Not in force until `{command} confirm ID`:", *offered])
    if replaced and (gone := [each for each in known if each.state == "replaced"]):
        parts.append(["Replaced:", *(f"{_row(each)} (by rule {each.replaced_by})" for each in gone)])
    if unread := backlog(store):
        parts.append([unread])
    return "\n\n".join("\n".join(part) for part in parts)


def backlog(store: Store) -> str | None:
    """A line on what the rule reader has yet to read, and why. None if nothing waits."""
    if not (entries := store.unheard.all()):
        return None
    by_hand = sum(each.kind == "rule" for each in entries)
    counts = {"message": len(entries) - by_hand, "new rule": by_hand}
    what = " and ".join(counted(count, noun) for noun, count in counts.items() if count)
    problem = store.unheard.problem()
    why = f"The last try failed: {store.vault.scrub(problem)}" if problem else "Pawl reads while it runs."
    return f"Still to be read: {what}. {why}"


def removal(store: Store, rule: Rule, command: str) -> str:
    earlier = (
        f" It had replaced rule {each.id}, which `{command} confirm {each.id}` puts back."
        for each in store.rules.replaced_by(rule)
    )
    return with_full_stop(f"Removed rule {rule.id}: {quoted(rule)}") + "".join(earlier)


def _how_often(family: RuleFamily | None) -> str:
    """The rule's newest measurement, to follow its text. Empty if it has none."""
    if not (family and family.measurements):
        return ""
    last, judged = family.measurements[-1], ", says a model judge" * (family.check == "judge")
    return f"  [kept in {last.kept} of {counted(last.cases, 'test')}{judged}]"


def _row(rule: Rule) -> str:
    return f"{rule.id}. {' '.join(rule.text.split())}"


def _first(words: str) -> tuple[str, str]:
    first, rest, *_ = *words.split(maxsplit=1), "", ""
    return first, rest
