"""A newer Pawl's seed harness reaches an evolved agent as a change, and in no other way."""

import asyncio
import shutil

import pytest

from evals.weaknesses import priors
from pawl.base.trees import Snapshot, read_directory
from pawl.service import Pawl
from pawl.store import decisions
from pawl.store.changes import adoption, rollback
from pawl.store.store import SEED
from pawl.store.versions import seeds
from pawl.store.versions.merging import Merge
from tests.support.family import clone_of
from tests.support.live import told
from tests.support.samples import GOOD, edit, products, until

FILES = read_directory(SEED).files
MAP, PROMPT = "SELF.md", "prompts/system.md"


@pytest.fixture
def install(tmp_path, monkeypatch):
    """As if a Pawl were installed whose seed has these edits."""

    def install(files):
        shutil.rmtree(folder := tmp_path / "seed", ignore_errors=True)
        monkeypatch.setattr(seeds, "SEED", edit(edit(folder, FILES), files))

    return install


def evolve(store, files):
    base = store.incumbent()
    candidate = store.versions.commit(store.versions.tree(base) | files, base, "edited something")
    change = store.changes.request("agent", "Evolve.")
    store.changes.advance(change.id, base=base, candidate=candidate, tier="low", verdict="better")
    return adoption.adopt(store, change.id).candidate


@pytest.mark.settings(canary={"days": 1e-9})
@pytest.mark.slow
async def test_a_newer_seed_is_merged_built_gated_and_approved_and_a_rollback_forgets_it(
    rig, open_gate, store, model, command, install, monkeypatch
):
    async def control(agent):
        return rig.control

    async def pawl(*words, **options):
        return await asyncio.to_thread(command, *words, **options)

    monkeypatch.setattr(Pawl, "control", control)
    rig.add_suite("products", products(4))
    evolved = evolve(store, GOOD | {MAP: f"Mine.\n{FILES[MAP]}"})
    install(second := {MAP: f"{FILES[MAP]}Newer.\n", PROMPT: "Be newer.\n"})
    seeds.announce(store)
    seeds.announce(store)
    assert told(store).count("newer seed harness (edited SELF.md, edited prompts/system.md)") == 1
    assert (len(store.changes.all()), model.requests) == (1, []), "being told starts and spends nothing"

    change = await rig.outcome((await pawl("harness", "upgrade", "--no-wait"))["id"])
    await until(lambda: store.changes.get(change.id).state not in ("running", "canary"))
    change = store.changes.get(change.id)
    assert change.state == "awaiting_approval", change.reason
    assert (change.tier, change.claim, store.incumbent()) == ("high", "requested", evolved)
    assert "proposes a seed already" in (await pawl("harness", "upgrade", status=1))["error"]
    assert (await rig.approve(change.id)).state == "adopted"
    assert await rig.say("What is 12 times 12?") == "144"
    assert model.requests[-1].system.startswith("Be newer.")
    assert store.versions.tree(store.incumbent())[MAP] == f"Mine.\n{FILES[MAP]}Newer.\n"
    assert (await pawl("harness", "upgrade"))["state"] == "current"
    assert change.id not in [each.change for each in priors.outcomes(store)]

    install({})
    assert seeds.standing(store).state == "older"
    install(second | {PROMPT: "Be newest.\n"})
    assert seeds.Upgrade.of(store).merge.conflicts == {}, "the second seed is the base now"
    install(second)
    rollback.roll_back(store)
    assert (seeds.standing(store).state, seeds.standing(store).change) == ("declined", change.id)


def propose(store, resolved=None, **settled):
    return seeds.Upgrade.of(store, **settled).propose(
        lambda goal: store.changes.request("owner", goal), resolved
    )


def test_a_conflict_proposes_nothing_until_the_owner_has_resolved_it(store, command, install, tmp_path):
    evolve(store, {PROMPT: "Mine.\n"})
    install({PROMPT: "Newer.\n", "improver/wording.py": None})
    seeds.announce(store)
    assert f"conflicts with what the agent evolved in {PROMPT}" in told(store)
    assert f"{PROMPT}: both edited the same lines" in command("harness", "upgrade", status=1)["error"]
    assert command("harness", "upgrade", "--dry-run", "--keep", PROMPT)["paths"] == ["improver/wording.py"]

    plain, merge = tmp_path / "plain", tmp_path / "merge"
    command("harness", "export", plain)
    assert "not a merge" in command("harness", "upgrade", "--from", plain, status=1)["error"]
    assert list(command("harness", "upgrade", "--export", merge)["conflicts"]) == [PROMPT]
    assert f"markers in {PROMPT}" in command("harness", "upgrade", "--from", merge, status=1)["error"]
    exported_from = store.versions.tree(store.incumbent())
    evolve(store, GOOD)
    assert len(store.changes.all()) == 2

    change = propose(store, edit(merge, {PROMPT: "Mine, and newer.\n"}))
    wanted = {path: text for path, text in FILES.items() if path != "improver/wording.py"}
    assert store.changes.proposal(change) == (
        exported_from,  # So Build keeps the tool that was adopted meanwhile.
        Snapshot(files=wanted | {PROMPT: "Mine, and newer.\n"}),
    )


def test_a_seed_is_offered_once_and_again_only_if_the_owner_asks(store, command, install):
    assert command("status")["seed"]["state"] == "current"
    install({PROMPT: "Second.\n"})
    seeds.announce(store)
    decisions.close(store, propose(store).id, "cancelled")
    assert command("status")["seed"]["state"] == "available"
    store.changes.conclude(propose(store).id, "rejected", "No.")
    seeds.announce(store)
    assert (seeds.standing(store).state, told(store).count("newer seed")) == ("declined", 1)
    again = propose(store)
    assert (seeds.standing(store).state, seeds.standing(store).change) == ("proposed", again.id)

    install({PROMPT: "Third.\n"})
    assert command("harness", "upgrade", "--skip")["state"] == "declined"
    seeds.announce(store)
    install({PROMPT: "Fourth.\n"})
    seeds.announce(store)
    assert told(store).count("newer seed") == 2


def test_a_clone_descends_from_its_parents_seed(store, settings, install):
    install({PROMPT: "Second.\n"})
    seeds.note_descent(store, evolve(store, {PROMPT: "Second.\n"}), propose(store).seed)
    install({PROMPT: "Third.\n"})
    clone = clone_of(store, settings, "twin")
    assert seeds.Upgrade.of(clone).merge == Merge(FILES | {PROMPT: "Third.\n"}, [], {})
    clone.db.close()


def test_a_seed_that_brings_nothing_new_needs_no_change(store, command, install):
    evolve(store, {PROMPT: "The same idea.\n"})
    install({PROMPT: "The same idea.\n"})
    seeds.announce(store)
    assert (seeds.standing(store).state, told(store)) == ("current", "")
    evolve(store, {PROMPT: "Mine.\n"})
    install({PROMPT: "Theirs.\n"})
    assert command("harness", "upgrade", "--keep", PROMPT)["state"] == "current"
    assert len(store.changes.all()) == 2
