"""Pawl's own messages on a page, and what the pages say has happened."""

import re
from datetime import UTC, datetime

import pytest

from evals import weaknesses
from evals.cases import suites
from pawl.base.errors import BadInput, Conflict
from pawl.service import Pawl, uploads
from pawl.store.changes import adoption
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.evidence import Evidence, FamilyTally
from pawl.store.conversations.attachments import File
from pawl.store.memory.restatements import Restatement, restatements
from pawl.views import changes, complaints, status, teaching
from pawl.web.messages import Messages
from tests.support.live import adopted, in_canary, proved
from tests.support.planted import WON, build
from tests.support.samples import GOOD, products
from tests.support.writer import complain
from tests.web.test_guard import signed_in


def test_a_command_that_the_console_can_do_becomes_a_link_and_any_other_stays(store):
    change, seed = adopted(store, "a"), store.versions.lineage(store.incumbent())[-1][:12]
    page, shown = f"[/changes/{change.id}]", Messages(store).shown
    for said, expected in {
        "Run `pawl resume` first.": "Use [/initiative]“Resume” on the Initiative page first.",
        "`pawl changes` lists them.": "[/changes]The Changes page lists them.",
        f"{change.id} <b>waits</b>.": f"{page}Change #1 &lt;b&gt;waits&lt;/b&gt;.",
        f"First run `pawl rollback --only {change.id}`.": f"First use {page}“Roll back” on the page of change #1.",
        f"Version {seed} is live.": "[/lineage]The seed version is live.",
        "See `pawl suite review my.sums --show-sealed`.": "See [/suites/my.sums]the page of my.sums.",
        "It needs `pawl package add a b`.": "It needs [/packages?add=a+b]“Add a b” on the Packages page.",
        "`pawl snapshot points` lists them.": "[/workspace/history]The Workspace page lists them.",
        "Run `pawl harness upgrade` again.": "Use [/seed]“Test it” on the Seed page again.",
        "Run `pawl eval --model old`.": "Run <code>pawl eval --model old</code>.",
        "Then run `pawl up`.": "Then run <code>pawl up</code>.",
        "There is no change-000000000000.": "There is no change-000000000000.",
    }.items():
        assert re.sub(r'<a href="(.*?)">(.*?)</a>', r"[\1]\2", shown(said)) == expected
    assert "The anchor is a fixed, earlier version" in shown("It is worse than the anchor version.")


def test_a_canary_that_the_owner_cut_short_does_not_read_done(store):
    change = in_canary(store)
    adoption.approve(store, change.id, store.home.read_owner_token())
    steps = changes.whole(store, adoption.adopt(store, change.id)).steps
    assert {step.name: step.progress for step in steps if step.progress != "done"} == {
        "shadow": "skipped",
        "canary": "cut_short",
        "probation": "current",
    }


def test_families_that_did_not_move_are_folded_away(site, store):
    both = dict(WON) | {
        "suite": "s",
        "kind": "tag",
        "example": None,
        "claimed": False,
        "size": 20,
        "harmed": False,
    }
    found = [FamilyTally(**both | {"wins": 0, "losses": 0}, name="Level"), FamilyTally(**both, name="Moved")]
    change = build(store, "Multiply.", GOOD, evidence=Evidence(model="m", families=found))
    page = signed_in(site)[0].get(f"/changes/{change.id}").text.partition("Families of cases")[2]
    assert re.findall("Level|Moved|<details", page)[:3] == ["Moved", "<details", "Level"]


def test_a_notice_that_asks_for_a_decision_goes_once_that_is_made(store):
    change = store.changes.advance(proved(store, "a").id, state="awaiting_approval")
    for text in (
        f"{change.id} waits for you. Why.",
        f"What Pawl did:\n- Waits for you: {change.id}",
        "Other.",
    ):
        store.notices.tell(text)
    assert len(status.notices(store)) == 3
    store.changes.conclude(change.id, "rejected", "No.")
    assert [each["text"] for each in status.notices(store)] == ["Other."]


async def test_a_weakness_gets_no_second_change_while_one_is_open(store):
    turn, agent = complain(store, "What is 3 times 4?", "12"), Pawl(store)
    [weakness] = weaknesses.weaknesses(store, agent.settings.gate)
    store.changes.advance(proved(store, "a").id, weakness=weakness)
    with pytest.raises(Conflict):
        await agent.initiative.fix_turn(turn)


def test_a_fix_from_before_a_complaint_has_not_fixed_it(store):
    suites.add(store, "products", products(4))
    adoption.adopt(store, build(store, "Multiply.", GOOD).id)
    request = Complaints(store).for_turns([turn := complain(store, "What is 3 times 4?")])
    Complaints(store).advance(request.id, "Wrote 4.", state="written", suite="products")
    assert complaints.of_turns(store, [turn])[turn].outcome == "cases"


def test_a_correction_is_repeated_by_its_words_its_request_or_its_rule(store):
    for request, said in (("A?", "One."), ("B?", "one"), ("a?", "Two."), ("C?", "Three."), ("D?", None)):
        complain(store, request, said)
    store.turns.rate(complain(store, "E?", "One."), "up", None)
    assert dict(teaching.repeats(store)) == {"corrections": 4, "repeated": 2}
    again = complain(store, "Always use EUR.", rating=None)
    restatements(store.db).put(again, Restatement(rule=1, at=datetime.now(UTC)))
    assert dict(teaching.repeats(store)) == {"corrections": 5, "repeated": 3}


def test_an_upload_stays_in_its_folder_and_a_broken_archive_is_named(tmp_path):
    with pytest.raises(BadInput, match="outside its folder"), uploads.on_disk([File("../a.csv", b"")]):
        pass
    with pytest.raises(BadInput, match=r"Cannot unpack a\.zip"):
        uploads.unzip(File("a.zip", b"PK"), tmp_path)
