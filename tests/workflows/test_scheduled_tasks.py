import dataclasses
import json
import re
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from temporalio.service import RPCError

from activities.payloads import FiringRef
from activities.schedules import ScheduleActivities
from pawl.admin.erasure.trail import follow
from pawl.agent.prompts import Prompts
from pawl.agent.silence import says_nothing
from pawl.store.channels.pairing import Pairing
from pawl.store.channels.registry import Channels
from pawl.store.conversations.actions import Actions
from pawl.store.conversations.people import SCHEDULER, Address, Sender, guest
from pawl.store.record.chain import new_id
from pawl.store.schedules.tasks import task_stream
from pawl.store.workspace.restore_points import restore_points, rewind_before
from tests.support.model_server import Hold, api_error, text, tool_call
from tests.support.samples import until
from tests.support.schedules import add_task, payloads, reports, unread
from workers.wiring import make_runtime


def call(name, **arguments):
    return f"call {name} {json.dumps(arguments)}"


def schedule_of(rig, task):
    return rig.client.get_schedule_handle(f"schedule-{rig.store.agent_id}-{task}")


async def say_as(rig, words, conversation="main", **message):
    turn = rig.store.turns.receive(conversation, words, **message)
    await rig.control.deliver_turn(conversation, turn)
    return (await rig.ending(turn, conversation)).text


@pytest.fixture
def fire(rig, settings, real_sandbox):
    """Run a task now, and return how that ended."""

    async def fire(task, **policy):
        store = rig.store
        store.tasks.update(task, asked=True)
        runtime = dataclasses.replace(make_runtime(settings, store, real_sandbox), **policy)
        await ScheduleActivities(runtime, rig.control).fire_task(FiringRef(task=task, firing=new_id()))
        await until(lambda: not store.tasks.get(task).running)
        return store.tasks.get(task).last_outcome

    return fire


async def test_f05_a_report_goes_where_the_task_was_made_whoever_spoke_last(rig, store, model, monkeypatch):
    sent, owner, other = [], Address(channel="one", to="owner"), Address(channel="two", to="guest")
    monkeypatch.setattr(store.outbox, "put", lambda address, words, *_, **__: sent.append((address, words)))
    model.script = digest = Hold(lambda request: "From the scheduler" in request.question)
    await say_as(rig, call("schedule_sandbox_task", prompt="My finances.", after="1s"), reply_to=owner)
    await until(digest.reached.is_set)
    await say_as(rig, "hello", "two", sender=guest("two:eve"), reply_to=other)

    digest.release.set()

    [report] = await until(lambda: reports(store))
    assert sent[1:] == [(other, "You said: hello"), (owner, report)] and "My finances." in report
    assert reports(store, "two") == [] and unread(store) == []
    assert "no tool 'list_scheduled_tasks'" in await say_as(
        rig, call("list_scheduled_tasks"), "two", sender=guest("two:eve")
    )
    assert "no tool 'schedule_sandbox_task'" in await say_as(
        rig, call("schedule_sandbox_task", prompt="Hello.", after="1h"), "two", sender=guest("two:eve")
    )
    history = await rig.client.get_workflow_handle(
        (await schedule_of(rig, store.tasks.all()[0].id).describe()).info.recent_actions[0].action.workflow_id
    ).fetch_history()
    assert not any(b"finances" in event.SerializeToString() for event in history.events)


async def test_f13_a_check_spares_the_model_and_a_run_sees_only_itself(rig, store, model, fire):
    await rig.say("A long and private conversation.")
    task = add_task(store, prompt="Read the news.", check="grep . news 2>/dev/null || exit 1", every="30m")
    assert [await fire(task) for _ in range(3)] == ["quiet"] * 3
    assert len(model.requests) == 1

    (store.home.workspace / "news").write_text("A storm.")
    model.answers(text("**NOTHING_TO_REPORT.**"), text("Take a coat."), text("NOTHING_TO_REPORT"))
    assert [await fire(task) for _ in range(3)] == ["quiet", "reported", "quiet"]

    assert unread(store) == ["Take a coat."]
    assert [len(request["messages"]) for request in model.requests[1:]] == [1, 1, 1]
    assert "> A storm." in model.requests[-1].question and "> Take a coat." in model.requests[-1].question
    await rig.say("Why?")
    assert "Take a coat." in model.requests[-1].last[-1]["text"]


@pytest.mark.settings(
    spend={"scheduled_share": 0.001, "prices": {"priced": {"input": 2, "output": 10}}}, model="priced"
)
async def test_f13_runs_have_a_cap_of_their_own_and_meeting_it_is_told_once(rig, store, model, fire):
    task = add_task(store, prompt="Look around.", every="30m")
    assert [await fire(task) for _ in range(2)] == ["failed"] * 2
    assert model.requests == [] and len(reports(store)) == 1
    assert await rig.say("Hello.") == "You said: Hello."


@pytest.mark.slow
async def test_a_run_is_silent_only_by_its_own_act_or_a_sure_judgement(store, model, fire):
    async def sent(reply, substance, expectation):
        answers = {"substance": substance, "expectation": expectation}
        model.reader = lambda request: (
            text(given) if isinstance(given := answers[request.reading], str) else given
        )
        model.answers(text(reply))
        before = len(reports(store))
        await fire(task)
        return reports(store)[before:]

    down = api_error(401, "authentication_error")
    task = add_task(store, prompt="Die Post.", every="1h")
    assert await sent("Nichts Neues.", "Nothing new.", down) == ["Nichts Neues."]
    for no_answer in (down, "Hard to say."):
        [told] = await sent("NOTHING_TO_REPORT", down, no_answer)
        assert "Die Post." in told and "NOTHING" not in told
    assert await sent("Ein Brief.\nNOTHING_TO_REPORT", "Alert: post.", "check") == ["Ein Brief."]
    assert await sent("NOTHING_TO_REPORT", down, down) == []
    assert await sent("Nichts Neues.", "Nothing new.", "reminder") == []
    assert payloads(store, task_stream(task), "task_ended")[-1].text == "Nichts Neues."
    assert await sent("Nichts Neues.", "Hard to say.", down) == ["Nichts Neues."]

    task = add_task(store, prompt="Die Post.", every="1h")
    assert await sent("Nichts Neues.", "Nothing new.", "always") == ["Nichts Neues."]
    task = add_task(store, prompt="Die Post.", every="1h")
    assert await sent("Die Post!", "Alert: post.", "reminder") == ["Die Post!"]
    assert await sent("NOTHING_TO_REPORT", down, down) == ["Reminder: Die Post."]

    task = add_task(store, prompt="Die Post.", after="1h")
    for answers in (("NOTHING_TO_REPORT", down, down), ("Nichts Neues.", "Nothing new.", "check")):
        [told] = await sent(*answers)
        assert "Die Post." in told and "NOTHING" not in told
    task = add_task(store, prompt="Die Post.", after="1h", check="true")
    assert await sent("NOTHING_TO_REPORT", "Nothing new.", "check") == []


@pytest.mark.parametrize(("lead", "is_held"), [(3, True), (2, False)])
async def test_the_embedded_model_holds_a_reply_back_only_at_long_odds(lead, is_held):
    async def ask(request):
        return json.dumps([0, -lead])

    runtime = SimpleNamespace(model=SimpleNamespace(small=True, embedded=True), prompts=Prompts())
    assert await says_nothing(ask, runtime, "Tell me when it ships.", "Not yet.") == is_held


async def test_f05_only_the_verified_owner_names_a_channel(rig, store):
    for name in ("phone", "mail"):
        Channels(store).add(name, {"phone": "telegram", "mail": "email"}[name], {})
        Pairing(store, name).admit("ann", "owner", f"ann's {name}")
    by_mail = {"sender": Sender(verified=False), "reply_to": Address(channel="mail", to="ann's mail")}

    async def asked(channel, **message):
        before = len(store.tasks.all())
        await say_as(
            rig, call("schedule_sandbox_task", prompt="Pills.", after="1h", channel=channel), **message
        )
        return [each.recipient.reply_to.to for each in store.tasks.all()[before:]]

    assert await asked("Telegram", **by_mail) == await asked("pigeon") == []
    assert await asked("email", **by_mail) == ["ann's mail"]
    assert await asked("Telegram") == ["ann's phone"]
    assert follow(store, "main", keep_forks=False).tasks == {each.id for each in store.tasks.all()}


async def test_f19_a_run_is_marked_and_can_neither_schedule_nor_touch_other_tasks(rig, store, model, fire):
    task = add_task(store, prompt="Remind me in a minute to stretch.", every="1h")
    other = add_task(store, prompt="Another.", every="1h")
    model.answers(
        tool_call("schedule_sandbox_task", "a", prompt="Remind me in a minute to stretch.", after="1m"),
        tool_call("cancel_scheduled_task", "b", task_id=other),
        tool_call("delete_scheduled_task", "c", task_id=other),
        tool_call("cancel_scheduled_task", "d", task_id=task),
        text("Stretch!"),
    )
    await fire(task)

    stream = f"conversation/{task}"
    assert [each.is_error for each in payloads(store, stream, "tool_finished")] == [True, True, True, False]
    [started] = payloads(store, stream, "turn_started")
    assert started.sender == SCHEDULER and started.text.startswith("[From the scheduler, not from the user]")
    assert [each.state for each in store.tasks.all()] == ["cancelled", "scheduled"]
    assert reports(store) == ["Stretch!"]


async def test_f19_an_unverified_owner_gains_nothing_by_scheduling(rig, store, fire):
    await say_as(
        rig, call("schedule_sandbox_task", prompt="Hello.", every="1h"), sender=Sender(verified=False)
    )
    await fire(task := store.tasks.all()[0].id)
    [started] = payloads(store, f"conversation/{task}", "turn_started")
    assert started.sender == Sender(role="scheduler", verified=False)


async def test_f19_leave_to_schedule_is_not_handed_down(store, model, fire):
    task = add_task(store, prompt="Plan my day.", every="1d", reply_to=Address(channel="one", to="owner"))
    parent = store.tasks.update(task, may_schedule=True)
    model.answers(tool_call("schedule_sandbox_task", prompt="Lunch.", after="4h"))
    await fire(task)
    child = store.tasks.all()[1]
    assert child.recipient == parent.recipient and not child.may_schedule


@pytest.mark.slow
@pytest.mark.settings(scheduler={"min_interval_seconds": 1})
async def test_a_command_repeats_in_the_workspace_until_it_is_cancelled(rig, store):
    said = await rig.say(call("schedule_sandbox_task", command="echo . >> dots; wc -l < dots", every="1s"))
    [task] = re.findall(r"task-\w+", said)
    await until(lambda: sum("printed" in each for each in reports(store)) >= 2)
    assert [each[-2:] for each in reports(store) if "printed" in each][:2] == ["\n1", "\n2"]

    assert await rig.say(call("cancel_scheduled_task", task_id=task)) == f"Cancelled {task}."
    assert f"{task} (cancelled): Every second" in await rig.say(call("list_scheduled_tasks"))
    with pytest.raises(RPCError):
        await schedule_of(rig, task).describe()
    await rig.say(call("delete_scheduled_task", task_id=task))
    assert await rig.say(call("list_scheduled_tasks")) == "There are no scheduled tasks."


async def test_f06_cancelling_ends_the_command_or_turn_in_progress(rig, store, model):
    model.script = hold = Hold(lambda request: True)
    past = datetime.now(UTC) - timedelta(minutes=1)
    command = add_task(store, past, command="touch began; sleep 600", after="1s")
    prompt = add_task(store, past, prompt="Think.", after="1s")
    await rig.control.sweep()
    await until(lambda: hold.reached.is_set() and (store.home.workspace / "began").exists())
    [run] = (await schedule_of(rig, command).describe()).info.recent_actions

    for task in (command, prompt):
        assert store.firings.cancel(task).last_outcome == "stopped"

    await rig.client.get_workflow_handle(run.action.workflow_id).result()
    assert store.turns.unanswered() == [] and reports(store) == []
    hold.release.set()


async def test_f18_temporal_s_schedules_are_rebuilt_from_the_record_and_misses_are_found(rig, store):
    now = datetime.now(UTC)
    late = add_task(store, now - timedelta(minutes=3), command="echo late", after="1m")
    stale = add_task(store, now - timedelta(hours=15), command="echo stale", after="1h")
    await rig.control.sweep()
    await until(lambda: all(task.is_over for task in store.tasks.all()))
    assert [store.tasks.get(task).last_outcome for task in (late, stale)] == ["reported", "missed"]
    assert payloads(store, task_stream(stale), "task_fired") == [] and len(reports(store)) == 2


async def test_f17_temporal_is_given_the_true_times_across_both_changes_of_the_clock(rig, store):
    async def next_two(start, cron):
        task = add_task(store, start, command="true", cron=cron)
        await rig.control.sync_schedules()
        times = (await schedule_of(rig, task).describe()).info.next_action_times
        return [f"{each:%m-%d %H:%M}" for each in times[:2]]

    assert await next_two(datetime(2055, 3, 14, tzinfo=UTC), "30 2 * * *") == ["03-14 07:00", "03-15 06:30"]
    assert await next_two(datetime(2055, 11, 7, tzinfo=UTC), "30 1 * * *") == ["11-07 05:30", "11-08 06:30"]
    assert await next_two(datetime(2055, 1, 1, tzinfo=UTC), "0 0 * 2 MON#5") == ["02-29 05:00"]


async def test_a_broken_check_and_a_failed_turn_are_each_told_once(store, model, fire):
    broken = add_task(store, prompt="Look.", check="no-such-program", every="1h")
    refused = add_task(store, prompt="Look.", every="1h")
    model.script = lambda _: api_error(401, "authentication_error")
    assert [await fire(task) for task in (broken, broken, refused, refused)] == ["failed"] * 4
    assert len(reports(store)) == 2 and "status 127" in reports(store)[0]


@pytest.mark.settings(policy={"ask_before": ["shell"]})
async def test_a_schedule_is_no_way_round_a_mark_on_the_shell(rig, store, model, fire):
    async def approve(action):
        decided = Actions(store).decide(action.id, approve=True)
        await rig.control.deliver_turn(decided.conversation, decided.turn)
        await rig.ending(decided.turn, decided.conversation)

    for what in ({"command": "echo approved"}, {"prompt": "Look.", "check": "true"}):
        assert "approval" in await rig.say(call("schedule_sandbox_task", every="1h", **what))
    assert store.tasks.all() == []
    await approve(Actions(store).pending()[0])
    assert await fire(store.tasks.all()[0].id) == "reported"

    from_before_the_mark = add_task(store, command="touch ran", every="1h")
    assert await fire(from_before_the_mark) == "failed"
    assert await fire(from_before_the_mark, ask_before=(), withheld=("shell",)) == "failed"

    model.answers(tool_call("shell", command="touch ran"), text("I asked."), text("It is done."))
    await fire(add_task(store, prompt="Touch it.", every="1h"))
    assert not (store.home.workspace / "ran").exists()
    await approve(Actions(store).pending()[-1])
    assert reports(store)[-2:] == ["I asked.", "It is done."]


async def test_a_command_whose_secret_was_scrubbed_never_runs_with_the_mask(store, fire):
    store.vault.put("door", "hunter2hunter2", ["tool:door"])
    assert await fire(add_task(store, command="echo '[secret door]' > key", every="1h")) == "failed"
    assert not (store.home.workspace / "key").exists()


@pytest.mark.settings(limits={"tool_result_chars": 400})
async def test_an_output_too_long_for_its_report_is_kept_whole_and_what_a_run_deletes_comes_back(store, fire):
    (budget := store.workspaces.live() / "budget.csv").write_text("rent,900")
    await fire(task := add_task(store, command="rm budget.csv; seq 1000", every="1h"))
    [report], path = reports(store), f"task-output/{task}.txt"
    assert path in report and "\n500\n" not in report
    assert (store.home.workspace / path).read_text().split() == [str(n) for n in range(1, 1001)]
    rewind_before(store, restore_points(store).all()[0].turn)
    assert budget.read_text() == "rent,900"
