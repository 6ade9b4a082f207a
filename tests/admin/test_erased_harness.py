"""What a change copied into the harness goes with its conversation, and a secret goes from every version."""

import json
import subprocess

import pytest
from sqlalchemy import select, update

from activities.batches import drop_withdrawn_examples
from evals.cases.case import Case
from evals.writer.drafts import Draft
from evals.writer.keeping import Keeper
from pawl.admin import erasure
from pawl.admin.erasure.secrets import scrub_and_tell
from pawl.admin.erasure.trail import follow
from pawl.admin.export import export_change
from pawl.base.entries import entry_of
from pawl.base.errors import BadInput, NotReady
from pawl.base.trees import Snapshot, describe
from pawl.store.changes import rollback
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.weaknesses import Weakness
from pawl.store.db.schema import metadata, versions
from pawl.store.memory.notes import Memory
from pawl.store.record.chain import ROOT
from pawl.store.record.events.memory import Origin
from pawl.store.record.events.operations import VersionsRedacted
from pawl.store.record.verify import verify_signed
from pawl.store.store import Store
from pawl.store.versions import exports
from pawl.store.versions.git_mirror import commit_id
from pawl.store.versions.stored_trees import put_tree
from tests.support.family import clone_of
from tests.support.samples import unchecked

MARK = "zq7xjk9wvq"
ASKED = f"How much is left on my account {MARK}?"
OTHER = {"request": "What is 6 times 7?", "reply": "42"}
NOTE = "prompts/notes/bank.md"


def git(store, *words):
    return subprocess.run(
        ["git", "-C", store.home.repository, *words], capture_output=True, check=True
    ).stdout


def holding(store):
    rows = (str(row) for table in metadata.tables.values() for row in store.db.rows(select(table)))
    files = subprocess.run(
        ["grep", "-rl", MARK, store.home.path], capture_output=True, text=True, check=False
    )
    in_git = MARK.encode() in git(store, "cat-file", "--batch-all-objects", "--batch")
    return [row[:200] for row in rows if MARK in row] + files.stdout.splitlines() + ["git"] * in_git


def adopt(store, files, turn=None):
    base, change = store.incumbent(), store.changes.request("agent", "Do better.")
    new = (old := store.versions.tree(base)) | files
    store.changes.propose(change.id, old, Snapshot(files=new))
    candidate = store.versions.commit(new, base, f"{describe(old, new)}\n\n{change.id}")
    weakness = turn and Weakness(id="w", kind="complaint", summary="", goal="", weight=1, turns=[turn])
    store.versions.checkout(candidate)
    built = {"base": base, "candidate": candidate, "tier": "low", "paths": list(files), "weakness": weakness}
    return unchecked(store, change, **built)


def tool(docstring, value):
    return f'def balance() -> str:\n    """{docstring}"""\n    return "{value}"\n'


def live(store):
    return store.versions.tree(store.incumbent())


@pytest.mark.slow
def test_examples_and_advice_go_from_every_version_and_from_a_clone(store, settings):
    turn = store.turns.receive("private", ASKED)
    examples = adopt(store, {"examples/a.json": json.dumps([{"request": ASKED, "reply": "Nine."}, OTHER])})
    note = adopt(store, {NOTE: "The owner is in debt.\n"}, turn)
    later = adopt(store, {"prompts/notes/tea.md": "Offer tea.\n"})
    export_change(store, settings, later.id)
    clone, worker = clone_of(store, settings, "scout"), Store.open(store.home)
    assert NOTE in live(worker)

    done = erasure.erase(store, "private")

    assert done.trail.harness == {"examples/a.json", NOTE}
    for each in (worker, clone, clone_of(store, settings, "afterwards")):
        mounted = each.versions.checkout(each.incumbent())
        assert json.loads((mounted / "examples/a.json").read_text()) == [OTHER]
        assert not (mounted / NOTE).exists() and each.incumbent() == later.candidate
        assert (holding(each), verify_signed(each).problems) == ([], [])
    branch = export_change(store, settings, later.id)
    assert git(store, "diff", "--name-only", branch.base, branch.branch) == b"prompts/notes/tea.md\n"
    git(store, "fsck")
    for change in (note, examples):
        rollback.carry_out(store, rollback.plan_undo(store, change.id))
    assert "examples/a.json" not in live(store) and "prompts/notes/tea.md" in live(store)


@pytest.mark.parametrize(
    ("source", "left", "state"),
    [
        (tool(f"Answers '{ASKED}'", "9"), tool("Answers '[erased]'", "9"), "adopted"),
        (tool("The balance.", MARK), None, "rolled_back"),
    ],
)
def test_a_tool_loses_what_it_quotes_and_is_rolled_back_if_that_was_code(store, source, left, state):
    change = adopt(store, {"tools/balance.py": source}, store.turns.receive("private", ASKED))
    adopt(store, {NOTE: "Offer tea.\n"})
    erasure.erase(store, "private")
    assert (live(store).get("tools/balance.py"), store.changes.get(change.id).state) == (left, state)
    assert NOTE in live(store) and (holding(store), verify_signed(store).problems) == ([], [])


def test_a_proposer_that_has_a_copy_holds_the_erasure_up_and_one_that_read_it_is_erased(store):
    store.turns.receive("private", ASKED)
    adopt(store, {"examples/a.json": json.dumps([{"request": ASKED, "reply": "Nine."}])})
    other = store.changes.advance(store.changes.request("owner", "More.").id, base=store.incumbent())
    store.record.open_stream(stream := f"{other.id}/proposal", "practice")
    store.turns.start(stream, "turn", store.incumbent(), live(store)["examples/a.json"])
    with pytest.raises(NotReady, match=other.id):
        erasure.erase(store, "private")
    store.changes.conclude(other.id, "cancelled", "No.")
    erasure.erase(store, "private")
    assert holding(store) == [] and not follow(store, "private", keep_forks=False).harness


async def test_an_example_goes_with_the_note_that_its_request_made(store):
    turn = store.turns.receive("main", ASKED)
    note = Memory(store).add(ASKED, Origin(turn=turn))
    request = Complaints(store).advance(Complaints(store).for_turns([turn]).id, "Writing.", read=[turn])
    Keeper(store, request).keep_own("own", Draft([Case(input=ASKED, target="9")], "The owner's."))
    adopt(store, {"examples/a.json": json.dumps([{"request": ASKED, "reply": "Nine."}, OTHER])})
    Memory(store).forget(note.id, None, Origin())
    await drop_withdrawn_examples(store)
    assert json.loads(live(store)["examples/a.json"]) == [OTHER]
    assert (store.pinned_cases.withdrawn.all(), verify_signed(store).problems) == ({}, [])


def test_a_secret_goes_from_every_version_and_none_comes_in_again(store, tmp_path):
    adopt(store, {NOTE: f"The door opens to {MARK}.\n"})
    coded = adopt(store, {"tools/balance.py": tool("The balance.", MARK)})
    packed = adopt(store, {"skills/a/SKILL.md": "Go.", "skills/a/b.bin": entry_of(b"\xff" + MARK.encode())})
    seed = store.versions.tree(store.versions.lineage(store.incumbent())[-1])
    store.vault.put("door", MARK, ["host:a.example"])
    store.vault.put("common", "import", ["host:a.example"])

    assert scrub_and_tell(store, lambda _: None)

    assert live(store) == seed | {NOTE: "The door opens to [secret door].\n"}
    assert {store.changes.get(each.id).state for each in (coded, packed)} == {"rolled_back"}
    assert "skills/a/b.bin" not in store.versions.tree(packed.candidate)
    assert (holding(store), verify_signed(store).problems) == ([], [])
    store.vault.remove("common")
    exports.export(store := Store.open(store.home), edit := tmp_path / "edit", store.incumbent())
    (edit / NOTE).write_text(MARK)
    with pytest.raises(BadInput, match="holds a secret"):
        exports.submit(store, edit, lambda: store.changes.request("owner", "Again."))


def test_a_redaction_without_the_key_does_not_verify(store):
    version = adopt(store, {NOTE: "Be careful."}).candidate
    altered = put_tree(store.artifacts, live(store) | {NOTE: "Be rash."})
    store.db.execute(update(versions).where(versions.c.id == version).values(tree=altered))
    hashes = {version: commit_id(store.versions.as_commit(version))}
    store.record.append(ROOT, VersionsRedacted(hashes=hashes, signature="00" * 64))
    assert any(version in each for each in verify_signed(store).problems)
