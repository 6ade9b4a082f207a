"""`pawl rule`: listing, adding, editing, removing and confirming the owner's rules."""

from typing import TYPE_CHECKING, Annotated

import typer

from pawl.cli.commands import Json, open_store, run_async
from pawl.cli.output import result, show

if TYPE_CHECKING:
    from pawl.store.memory.rules import Rule
    from pawl.store.store import Store

app = typer.Typer()
rule_app = typer.Typer(
    help="Your standing instructions, which hold in every conversation.", no_args_is_help=True
)
app.add_typer(rule_app, name="rule")

Id = Annotated[str, typer.Argument(metavar="ID", help="As `pawl rule list` shows it.")]
Words = Annotated[list[str], typer.Argument(metavar="TEXT", help="One instruction or fact.")]


@rule_app.command("list", epilog="Example: pawl rule list --all")
def list_(
    everything: Annotated[bool, typer.Option("--all", help="Offered and replaced ones too.")] = False,
    as_json: Json = False,
) -> None:
    """The rules in force, the oldest first."""
    from pawl.cli.news import tell_kept
    from pawl.service import rules
    from pawl.store.memory.rule_commands import IN_SHELL, listing

    run_async(rules.wait_for_reading(store := open_store(check_settings=False)))
    facts = rules.as_json(rules.listed(store, everything=everything))
    result(as_json, facts, listing(store, IN_SHELL, replaced=everything))
    tell_kept(store, rules.untold(store))


@rule_app.command(epilog='Example: pawl rule add "Give amounts in EUR, with a decimal comma."')
def add(words: Words, as_json: Json = False) -> None:
    """Add a rule. It replaces an older one that it contradicts."""
    store = open_store()  # With the settings, so that their keys are scrubbed.
    _report(store, store.rules.add(" ".join(words)), as_json)


@rule_app.command(epilog='Example: pawl rule edit 3 "Give amounts in CHF."')
def edit(rule_id: Id, words: Words, as_json: Json = False) -> None:
    """Change a rule's words."""
    from pawl.store.memory.rule_commands import read_id

    store = open_store()
    _report(store, store.rules.edit(read_id(rule_id), " ".join(words)), as_json)


@rule_app.command(epilog="Example: pawl rule remove 3")
def remove(rule_id: Id, as_json: Json = False) -> None:
    """Take a rule back, or turn down one that was offered."""
    from pawl.service import rules
    from pawl.store.memory.rule_commands import IN_SHELL, read_id, removal

    store = open_store(check_settings=False)
    rule = store.rules.remove(read_id(rule_id))
    result(as_json, rules.as_json(rules.view(rule)), removal(store, rule, IN_SHELL))


@rule_app.command(epilog="Example: pawl rule confirm 3")
def confirm(rule_id: Id, as_json: Json = False) -> None:
    """Put a rule that was offered, or replaced, in force."""
    from pawl.store.memory.rule_commands import read_id

    store = open_store(check_settings=False)
    _report(store, store.rules.confirm(read_id(rule_id)), as_json)


def _report(store: "Store", rule: "Rule", as_json: bool) -> None:
    from pawl.service import rules

    if as_json:
        result(True, rules.as_json(rules.view(rule)), "")
        return
    run_async(rules.wait_for_reading(store))
    show(store.rules.line(rule := store.rules.get(rule.id)))
    store.rules.mark_told([rule])
