"""The names of workspaces, which a tool can read."""

from pawl.store.conversations.people import guest
from pawl.store.workspace.snapshots import Snapshots


def test_a_lasting_name_has_the_form_of_a_throw_away_one_and_is_never_discarded(store):
    spaces = store.workspaces
    lasting = {spaces.live(), spaces.of(guest("ann/b"))}
    names = [each.name for each in (*lasting, spaces.scratch("live/episode"))]
    assert {(len(name), name[:16] == name[16:]) for name in names} == {(32, False)}
    for owner in ("live", "guest:ann", "guest:ann%2Fb"):
        spaces.discard(owner)
    assert set(store.home.workspaces.iterdir()) == lasting


def test_an_earlier_pawls_workspaces_keep_their_files_and_snapshots(store):
    spaces, ann = store.workspaces, guest("ann")
    spaces.live().rmdir()
    former = [store.home.workspaces / (spaces._name(stream) * 2) for stream in ("live", ann.person)]
    for folder in former:
        folder.mkdir()
        (folder / "whose").write_text(folder.name)
        Snapshots(folder, None).take(folder.name)
    for owner in ("live", ann.person):
        spaces.discard(owner)
    assert [spaces.live(), spaces.of(ann)] == former

    spaces.rename_lasting()
    spaces.rename_lasting()
    for old, new in zip(former, [store.home.workspace, spaces.of(ann)], strict=True):
        labels = [each.label for each in Snapshots(new, None).all()]
        assert (old.exists(), (new / "whose").read_text(), labels) == (False, old.name, [old.name])
