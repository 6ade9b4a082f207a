"""`pawl actions`, and approving or rejecting the tool calls that wait for the owner."""

import typer

from pawl.cli.commands import Json, open_store, run_async
from pawl.cli.output import result, tell

app = typer.Typer()


@app.command(epilog="Example: pawl actions")
def actions(as_json: Json = False) -> None:
    """List the tool calls that wait for `pawl approve` or `pawl reject`."""
    from pawl.store.conversations.actions import Actions

    found = Actions(open_store(check_settings=False)).pending()
    facts = [
        {**each.model_dump(exclude={"sender"}), "person": each.sender.person, "digest": each.digest}
        for each in found
    ]
    lines = [f"{each.id}, for {each.sender.person} in {each.conversation}:\n  {each.call}" for each in found]
    result(as_json, facts, "\n".join(lines) or "No call waits. `policy.ask_before` names the tools that do.")


def decide(action_id: str, approve: bool, digest: str | None, as_json: bool) -> bool:
    """Approve or reject a tool call, and print the reply. Returns False, doing nothing, for any other kind of id."""
    from pawl.service.operations import Pawl, explain
    from pawl.store import decisions
    from pawl.store.conversations.actions import PREFIX
    from pawl.store.processes import running

    if not action_id.startswith(PREFIX):
        return False
    store = open_store(check_settings=False)
    action, signal = decisions.decide_action(store, action_id, approve, digest)

    async def follow_up() -> str:
        agent = await Pawl.connect(store)
        await signal(agent.control)
        ending = await agent.wait_for_turn(action.conversation, action.turn)
        return ending.text if ending.kind == "replied" else explain(ending)

    state = "approved" if approve else "rejected"
    tell(f"{state.capitalize()} {action.id}.")
    reply = run_async(follow_up()) if running(store.home) else None
    facts = {"id": action.id, "state": state, "turn": action.turn, "reply": reply}
    result(as_json, facts, reply or "The agent goes on at the next `pawl up`.")
    return True
