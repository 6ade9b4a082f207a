"""An erasure reaches what a clone or a parent took of the conversation."""

import shlex
import subprocess
from datetime import UTC, datetime

import pytest

from evals.cases import suites
from evals.cases.case import Case
from evals.cases.clones import Exposure
from evals.cases.written import Family, families
from evals.trial.offering import offer
from pawl.admin import erasure
from pawl.base.home import Home
from pawl.store.memory.notes import Memory
from pawl.store.memory.rules import Source
from pawl.store.record.events import ToolFinished
from pawl.store.record.events.memory import Origin
from pawl.store.record.verify import verify_signed
from pawl.store.store import Store
from pawl.store.versions import weights
from pawl.store.workspace.restore_points import restore_points
from tests.admin.test_erased_files_and_secrets import MARK, PRIVATE, holding
from tests.support.adapters import add_adapter
from tests.support.family import adopt, clone_of
from tests.support.live import serve
from tests.support.samples import products

pytestmark = pytest.mark.parametrize("database", ["sqlite"])
CASE = Case(input=f"Who is {MARK}?", target="A friend")


def teach(store):
    """A note, a rule, a case and an adapter from one conversation. Returns the change that adopted the adapter."""
    turn, _ = serve(store, CASE.input, "private")
    Memory(store).add(f"{MARK} is a friend.", Origin(turn=turn, conversation="private"))
    source = Source(conversation="private", turn=turn)
    store.rules.keep(f"Greet {MARK}.", source, CASE.input, datetime.now(UTC), sure=True)
    suites.add(store, suites.CONVERSATIONS, [CASE], "practice")
    family = Family(id="own", suite=suites.CONVERSATIONS, origin="complaint", verified=MARK, cases=[CASE.id])
    families(store).put(family.id, family)
    change = adopt(store, add_adapter(store, MARK, turns=[turn]))
    store.record.append(
        PRIVATE, ToolFinished(turn=turn, round=0, call_id="", name="request_change", content=change.id)
    )
    return change


def test_what_clones_took_goes_and_the_listed_commands_remove_the_rest(store, settings, command, pawl):
    suites.add(store, "products", products(4))
    Memory(store).add("Likes tea.", Origin())
    store.rules.add("Be brief.")
    change = teach(store)
    restore_points(store).keep(PRIVATE, serve(store, "Write it down.", "private")[0])
    (store.workspaces.live() / "report").write_text(MARK)
    clone = clone_of(store, settings, "scout", extras=["memory", "workspace"])
    later = clone_of(clone, settings, "later", extras=["memory"])
    clone.rules.edit(2, f"Greet {MARK} warmly.")
    clone.rules.add("Its own.")

    foreseen = command("erase", "private", "--dry-run")
    assert holding(later)
    done = command("erase", "private", "--yes")

    counts = {"notes": 1, "rules": 1, "cases": 1, "harness_files": 0, "adapters": 1, "problem": None}
    assert done["relatives"] == foreseen["relatives"]
    assert done["relatives"] == [
        {"name": name, "home": str(each.home.path), **counts}
        for name, each in (("scout", clone), ("later", later))
    ]
    assert [each.text for each in clone.rules.in_force()] == ["Be brief.", "Its own."]
    assert ([each.text for each in Memory(later).newest()], later.cases.suite_names()) == (
        ["Likes tea."],
        ["products"],
    )
    commands = done["stays"]["commands"]["relatives"]
    assert commands == command("erase", "private", "--yes")["stays"]["commands"]["relatives"]
    for step in "; ".join(commands).split("; "):
        first, *words = shlex.split(step)
        if first == "rm":
            subprocess.run([first, *words], check=True)
        else:
            pawl.run(*words[1:], PAWL_HOME=first.removeprefix("PAWL_HOME="))
    for each in (clone, later):
        assert (holding(each), verify_signed(each).problems, each.incumbent()) == ([], [], change.base)
    [adapter] = pawl("weights", PAWL_HOME=str(clone.home.path))
    assert (adapter["state"], adapter["withdrawn"]) == ("inherited", True)
    assert clone_of(clone, settings, "last", version=change.candidate)


def test_what_a_parent_took_with_an_offer_goes(store, settings):
    suites.add(store, "products", products(4))
    clone = clone_of(store, settings, "scout")
    offered = offer(store, clone, teach(clone).id, ["products"], unseal=False).change
    assert CASE in suites.every_case(store)

    erasure.erase(clone, "private")

    assert (holding(store), verify_signed(store).problems) == ([], [])
    assert store.changes.get(offered.id).state == "cancelled"
    assert all(map((stored := weights.Adapters(store.artifacts)).is_withdrawn, stored.all().values()))
    assert CASE.facts in Exposure.of(clone).judged, "its like proves no later offer"


def test_a_relative_that_is_away_is_named_and_reached_by_the_same_command_later(
    store, settings, command, tmp_path
):
    teach(store)
    clone_of(store, settings, "scout", home=tmp_path / "scout", extras=["memory"]).db.close()
    (tmp_path / "scout").rename(moved := tmp_path / "moved")

    stays = command("erase", "private", "--yes")["stays"]

    assert "pawl lineage --found" in stays["relatives"][0] and holding(store) == []
    assert stays["commands"]["relatives"] == ["pawl erase -c private"]
    command("lineage", "--found", moved)
    command("erase", "-c", "private", "--yes")
    assert holding(Store.open(Home(moved))) == []
