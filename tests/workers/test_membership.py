"""Which workers may work together."""

import pytest

from evals.episodes import crew
from pawl.base.errors import BadInput, NotReady
from pawl.settings.loading import load_settings
from pawl.settings.temporal import QUEUES
from pawl.store.roster import Roster
from workers.membership import Membership
from workers.wiring import make_runtime


@pytest.fixture
def join(store, real_sandbox):
    def joined(*queues, guarded=False, **overrides):
        settings = load_settings(store.home, {"worker": {"queues": queues}, **overrides})
        runtime = make_runtime(settings, store, real_sandbox)
        (membership := Membership(settings, runtime, "127.0.0.1:1", guarded=guarded)).beat()
        return membership

    return joined


def test_a_worker_that_would_score_or_spend_otherwise_than_the_leader_is_turned_away(join, store):
    early = join("evaluation", limits={"rounds": 3})
    join("turns")
    with pytest.raises(NotReady, match="limits"):
        early.beat()
    with pytest.raises(NotReady, match=r"\[spend\]"):
        join("training", spend={"daily_usd": 500})
    with pytest.raises(BadInput, match="not encrypted"):
        join("evaluation", temporal={"payload_key": "ab" * 32})
    join("evaluation", gate={"parallel": 9})
    early.leave()
    assert [each.lanes for each in Roster(store.db).live("evaluation")] == [9]


@pytest.mark.parametrize("queues", [QUEUES, ("evaluation",)])
def test_a_worker_that_differs_from_a_plain_pawl_up_takes_no_work_at_all(join, store, queues):
    join(*QUEUES, guarded=True)
    with pytest.raises(NotReady, match="limits"):
        join(*queues, limits={"rounds": 3})
    assert Roster(store.db).live() == []
    further = join(*queues)
    join(*QUEUES, guarded=True, limits={"rounds": 3})
    with pytest.raises(NotReady, match="limits"):
        further.beat()


def test_a_plain_pawl_up_is_in_the_roster_for_as_long_as_cases_are_on_offer(join, store):
    plain = join(*QUEUES, guarded=True)
    assert Roster(store.db).live() == []
    crew._offers(store).put("eval", crew._Offer())
    plain.beat()
    assert [each.id for each in Roster(store.db).live()] == [plain.member.id]


def test_a_worker_is_gone_once_its_process_is_or_it_falls_silent(join, store, monkeypatch):
    roster, member = Roster(store.db), join("evaluation").member
    no_process = {"pid": 2**22 + 1}
    roster.sign(member.model_copy(update={"id": "dead", **no_process}))
    roster.sign(member.model_copy(update={"id": "far", "pid_space": "another host", **no_process}))
    assert {each.id for each in roster.live()} == {member.id, "far", *([] if member.pid_space else ["dead"])}
    monkeypatch.setattr("pawl.store.roster.LAPSE_SECONDS", 0)
    assert roster.live() == []
