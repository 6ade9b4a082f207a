"""What a change copied into the harness goes with its conversation, and a secret goes from every version."""

import json
import subprocess

import pytest
from sqlalchemy import select, update

from activities.batches import drop_withdrawn_examples
from evals.cases import suites
from evals.cases.case import Case
from evals.writer.drafts import Draft
from evals.writer.keeping import Keeper
from pawl.admin import erasure
from pawl.admin.backup.restoring import restore
from pawl.admin.backup.saving import save
from pawl.admin.erasure import harness
from pawl.admin.erasure.secrets import scrub_and_tell
from pawl.admin.erasure.trail import follow
from pawl.admin.export import export_change
from pawl.base.entries import entry_of
from pawl.base.errors import BadInput, NotReady
from pawl.base.home import Home
from pawl.base.trees import Snapshot, describe
from pawl.store.changes import rollback
from pawl.store.changes.adoption import pin_anchor
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.weaknesses import Weakness
from pawl.store.db.schema import metadata, versions
from pawl.store.memory.notes import Memory
from pawl.store.record.chain import ROOT
from pawl.store.record.events.memory import Origin
from pawl.store.record.events.operations import VersionsRedacted
from pawl.store.record.verify import verify_signed
from pawl.store.store import Store
from pawl.store.versions import exports, seeds
from pawl.store.versions.git_mirror import commit_id, set_aside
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


def holding(store, mark=MARK):
    rows = (str(row) for table in metadata.tables.values() for row in store.db.rows(select(table)))
    files = subprocess.run(
        ["grep", "-rl", mark, store.home.path], capture_output=True, text=True, check=False
    )
    in_git = mark.encode() in git(store, "cat-file", "--batch-all-objects", "--batch")
    return [row[:200] for row in rows if mark in row] + files.stdout.splitlines() + ["git"] * in_git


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


def test_the_names_of_the_tools_and_skills_that_came_of_it_are_listed_as_staying(store):
    turn = store.turns.receive("private", ASKED)
    adopt(store, {"tools/older.py": tool("The balance.", "1")})
    files = {path: tool("The balance.", "9") for path in ("tools/older.py", "tools/okafor.py")}
    adopt(store, files | {"skills/debt/SKILL.md": "Go.", "skills/debt/more.md": "Go on."}, turn)
    for _ in range(2):
        assert erasure.erase(store, "private").stays.names == ["skills/debt", "tools/okafor.py"]


def test_a_change_whose_code_was_redacted_can_no_longer_be_approved(store):
    base, change = store.incumbent(), store.changes.request("agent", "Do better.")
    files = {"tools/balance.py": tool("The balance.", MARK)}
    candidate = store.versions.commit(live(store) | files, base, change.id)
    store.changes.conclude(
        change.id, "inconclusive", "No gain.", base=base, candidate=candidate, paths=[*files]
    )
    store.vault.put("door", MARK, ["host:a.example"])
    assert scrub_and_tell(store, lambda _: None) and store.changes.get(change.id).state == "rejected"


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
    exports.export(store := Store.open(store.home), edit := tmp_path / "edit", store.incumbent())
    (edit / NOTE).write_text(MARK)
    with pytest.raises(BadInput, match="holds a secret"):
        exports.submit(store, edit, lambda: store.changes.request("owner", "Again."))


def test_a_secret_spoils_no_file_that_has_it_by_chance(store, monkeypatch):
    header = "-----BEGIN PRIVATE KEY-----"
    newer = live(store) | {"newer.py": "reconciliation = 1\n"}
    monkeypatch.setattr(seeds, "_installed", lambda: newer)
    adopt(store, newer)
    seeds.Upgrade.of(store).settle()
    files = {
        "tools/balance.py": tool("The balance.", f"0123456789 {header}"),
        "skills/a/SKILL.md": "Ask postgres.",
    }
    change, told = adopt(store, files), []
    key = f"{header}\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\n"
    for name, value in {"pin": "123456", "db": "postgres", "key": key, "word": "reconciliation"}.items():
        store.vault.put(name, value, ["host:a.example"])

    assert scrub_and_tell(store, told.append)

    assert (store.incumbent(), live(store)) == (change.candidate, newer | files)
    assert any("skills/a/SKILL.md" in each and each.endswith(f"--only {change.id}") for each in told)


def test_an_erasure_spoils_no_code_that_shares_its_words_by_chance(store):
    of_the_seed = max(live(store)["agent.py"].split("\n"), key=len).strip()
    public = f"hashlib.sha256, {'-' * 50}"
    turn = store.turns.receive(
        "private", f"Use hashlib.sha256.\n{'-' * 50}\n{of_the_seed} A pound is 0.45359237 kg."
    )
    adopt(store, {"tools/balance.py": f"# {of_the_seed}\n{tool('The balance.', public)}"}, turn)
    later = adopt(store, {"tools/pounds.py": tool("In kilos.", "0.45359237")})
    store.record.open_stream(f"{later.id}/{turn}/proposal", "practice")
    before = live(store)
    assert f"{later.id}/{turn}/proposal" in erasure.erase(store, "private").trail.replays
    assert (store.incumbent(), live(store)) == (later.candidate, before)


@pytest.mark.slow
def test_nothing_goes_back_to_redacted_code_in_a_clone_or_after_a_restore(store, settings, tmp_path):
    spoilt = adopt(
        store, {"tools/balance.py": tool("The balance.", MARK)}, store.turns.receive("private", ASKED)
    )
    pin_anchor(store, spoilt.candidate)
    adopt(store, {NOTE: "Offer tea.\n"})
    erasure.erase(store, "private")
    save(store, tmp_path / "backup", with_keys=False)
    restore(home := Home(tmp_path / "restored"), tmp_path / "backup", None)

    for each in (store, clone_of(store, settings, "scout"), Store.open(home)):
        with pytest.raises(BadInput, match="redacted"):
            rollback.roll_back(each, spoilt.candidate)
        assert each.anchor() == each.incumbent() and verify_signed(each).problems == []


@pytest.mark.parametrize("step", ["vouch_for", "tidy"])
def test_a_scrubbing_that_died_half_way_is_finished_by_the_next(store, monkeypatch, step):
    def die(*_):
        raise OSError("Killed.")

    adopt(store, {NOTE: f"The door opens to {MARK}.\n"})
    adopt(store, {"tools/balance.py": tool("The balance.", MARK)})
    adopt(store, {"prompts/notes/tea.md": "Offer tea.\n"})
    store.vault.put("door", MARK, ["host:a.example"])
    with monkeypatch.context() as patch:
        patch.setattr(harness if step == "tidy" else harness.Eraser, step, die)
        assert not scrub_and_tell(store, lambda _: None)
    assert verify_signed(store).problems == []
    adopt(store, {"prompts/notes/milk.md": "Offer milk.\n"})

    assert scrub_and_tell(store, lambda _: None)
    assert (holding(store), verify_signed(store).problems) == ([], [])


@pytest.mark.slow
def test_the_names_that_the_first_release_made_of_it_go_and_so_does_a_damaged_mirror(store, settings):
    turn, suite = store.turns.receive("private", ASKED), "much-okafor-3fa21c"
    request = Complaints(store).for_turns([turn])
    (keeper := Keeper(store, request)).keep_own(suite, Draft([Case(input=ASKED, target="9")], "The owner's."))
    keeper.end("written", f"Its cases are in the suite {suite}.", suite)
    suites.add(store, suite, [Case(input="What is 6 times 7?", target="42")])
    other = store.changes.conclude(store.changes.request("owner", "More.", [suite]).id, "rejected", "No.")
    adopt(store, {"prompts/notes/okafor-debt.md": "The owner is in debt.\n"}, turn)
    adopt(store, {NOTE: "Offer tea.\n"})
    store.sync_git()
    (store.home.repository / "HEAD").write_text("okafor")
    store.sync_git()
    clone = clone_of(store, settings, "scout")
    assert set_aside(store.home.repository) and holding(clone, "okafor")

    erasure.erase(store, "private")

    assert store.changes.get(other.id).suites == ["written-3fa21c"]
    for each in (store, clone):
        assert (each.cases.suite_names(), len(each.cases.members("written-3fa21c"))) == (
            ["written-3fa21c"],
            1,
        )
        assert (holding(each, "okafor"), verify_signed(each).problems) == ([], [])


def test_a_redaction_without_the_key_does_not_verify(store):
    version = adopt(store, {NOTE: "Be careful."}).candidate
    altered = put_tree(store.artifacts, live(store) | {NOTE: "Be rash."})
    store.db.execute(update(versions).where(versions.c.id == version).values(tree=altered))
    hashes = {version: commit_id(store.versions.as_commit(version))}
    store.record.append(ROOT, VersionsRedacted(hashes=hashes, signature="00" * 64))
    assert any(version in each for each in verify_signed(store).problems)
