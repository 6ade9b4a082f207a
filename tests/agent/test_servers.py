"""MCP servers, as real processes and on a real loopback port."""

import asyncio
import contextlib
import functools
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from evals.cases.case import Case, Fixture
from pawl.admin.backup.saving import save
from pawl.agent.context import RoundAccess, ToolContext
from pawl.agent.mcp import sessions
from pawl.agent.round import run_turn
from pawl.agent.sandboxed import sandboxed_command
from pawl.agent.tools.builtin import live_builtins
from pawl.base.errors import PawlError
from pawl.cli.commands.servers import app
from pawl.store.access import servers
from pawl.store.conversations.people import guest as stranger
from pawl.store.conversations.turns import conversation_stream
from tests.support.command_line import in_process
from tests.support.live import told
from tests.support.samples import until, wait_until

SUPPORT = Path(__file__).parent.parent / "support"
UNRULY = ("--", sys.executable, "-S", str(SUPPORT / "unruly_server.py"))
KEY = "sk-notes-0123456789"


@pytest.fixture
def mcp(store, tmp_path, monkeypatch):
    """`pawl mcp`, in this process."""
    monkeypatch.setenv("PAWL_HOME", str(store.home.path))
    monkeypatch.chdir(tmp_path)
    return functools.partial(in_process, app, "mcp")


@pytest.fixture
async def call(runtime, store):
    async def call(tool, /, **arguments):
        [found] = [each for each in live_builtins(store) if each.signature.name == f"mcp__notes__{tool}"]
        return await found.run(ToolContext(runtime, store.incumbent(), store.home.workspace), arguments)

    yield call
    await runtime.sessions.close()


@pytest.fixture
def say(runtime, store):
    async def say(text, **sender):
        turn, stream = store.turns.receive("main", text, **sender), conversation_stream("main")
        store.turns.start_live(stream, turn)
        return (
            await run_turn(runtime, RoundAccess(stream, store.home.workspace, live_builtins(store)), turn)
        ).text

    return say


@contextlib.asynccontextmanager
async def serving(port=0, *, old_protocol=False, **options):
    """Yields the server and its URL. It wants `KEY` as a bearer token."""
    import uvicorn

    from tests.support.mcp_server import make

    server = make()
    served = server.streamable_http_app(**options)

    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", []))
        allowed = scope["type"] != "http" or headers.get(b"authorization") == f"Bearer {KEY}".encode()
        if allowed and not (old_protocol and headers.get(b"mcp-method") == b"server/discover"):
            return await served(scope, receive, send)
        await send({"type": "http.response.start", "status": 400 if allowed else 401})
        return await send({"type": "http.response.body"})

    web = uvicorn.Server(uvicorn.Config(guarded, log_config=None, ws="none", timeout_graceful_shutdown=0.1))
    with socket.create_server(("127.0.0.1", port)) as listener:
        task = asyncio.create_task(web.serve([listener]))
        try:
            yield server, f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        finally:
            web.should_exit = True
            await task


async def processes(call):
    return [psutil.Process(int(pid)) for pid in (await call("pids")).content.split()]


def ended(group):
    with contextlib.suppress(psutil.NoSuchProcess):
        if group[0].status() != psutil.STATUS_ZOMBIE:
            return False
    return not group[1:] or ended(group[1:])


async def test_f20_a_server_keeps_its_state_and_gets_only_the_environment_that_it_was_given(
    mcp, call, say, store, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-the-providers-key")
    monkeypatch.setenv("BASH_ENV", "/no/start-up-file")
    store.vault.put("notes", KEY, ["server:notes"])
    command = ("--", sys.executable, str(SUPPORT / "mcp_server.py"))
    await mcp("add", "notes", "--env", "NOTES={secret:notes}", *command)

    assert '"required":["note"]' in await say('call find_tools {"query": "notes"}')
    await call("keep", note="a")
    assert await say('call use_tool {"name": "mcp__notes__keep", "arguments": {"note": "b"}}') == "a, b"
    seen = json.loads((await call("environment")).content)
    assert seen.pop("NOTES") == KEY
    assert seen.keys() <= {"HOME", "LOGNAME", "PATH", "SHELL", "TERM", "USER", "LC_CTYPE"}
    assert json.loads(await say("call mcp__notes__environment {}"))["NOTES"] == "[secret notes]"
    assert (await call("keep")).is_error


async def test_a_command_has_the_owners_files_but_not_the_home_or_its_backups(
    mcp, call, store, tmp_path, monkeypatch
):
    home = store.home.path
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "link").symlink_to(home)
    monkeypatch.chdir(home)
    await mcp("add", "notes", "--env", "TOOLS=run", *UNRULY)
    ways_in = [home, tmp_path / "link", ".", f"/proc/{os.getpid()}/root{home}", f"/proc/{os.getpid()}/cwd"]
    look = "; ".join([f"cat {tmp_path}/mine", f"ls {home}", *(f"cat {way}/owner.token" for way in ways_in)])
    assert (await call("run", command=f"{look}; cat /proc/{os.getpid()}/environ")).content == "mine"
    save(store, backup := tmp_path / "agent.tar.gz")
    assert (await call("run", command=f"cat {backup} | wc -c")).content.strip() == "0"

    await mcp("remove", "notes")
    await mcp("add", "notes", "--unconfined", "--env", "TOOLS=run", *UNRULY)
    assert store.home.read_owner_token() in (await call("run", command=look)).content


async def test_a_command_is_not_run_where_the_home_cannot_be_hidden(mcp, monkeypatch):
    monkeypatch.setattr("sandbox.bubblewrap.hiding.find_bwrap", lambda: None)
    with pytest.raises(PawlError, match="without bubblewrap"):
        await mcp("add", "notes", *UNRULY)


@pytest.mark.parametrize("json_response", [False, True], ids=["events", "json"])
async def test_a_server_over_http_gets_its_secret_and_cannot_flood(mcp, call, store, json_response):
    async with serving(json_response=json_response) as (_, url):
        with pytest.raises(PawlError, match=r"HTTP 401.*Check its --header"):
            await mcp("add", "notes", url)
        added = await mcp("add", "notes", url, "--header", f"Authorization: Bearer {KEY}")
        assert servers.get(store, "notes").headers == {"Authorization": "Bearer {secret:notes.Authorization}"}
        assert (await call("caller")).content == f"Bearer {KEY}"
        [renamed] = [tool["name"] for tool in added["tools"] if tool["original"] == "draw.chart"]
        assert "image/png" in (await call(renamed.removeprefix("mcp__notes__"))).content
        assert "more than 8,000,000 bytes" in (await call("flood", size=8_000_000)).content
    down = await call("keep", note="a")
    assert (down.is_error, "notes is not available" in down.content) == (True, True)


def test_a_key_in_a_servers_address_is_kept_in_the_vault(store):
    given = servers.Server(name="notes", url=f"https://notes.test/mcp?profile=personal&api_key={KEY}")
    stored = servers.sealed(store, given)
    assert stored.url.endswith("?profile=personal&api_key={secret:notes.api_key}")
    assert servers.with_secrets(store, stored) == given


@pytest.mark.parametrize(
    ("name", "value"),
    [("GITHUB_PAT", KEY), ("DB_PASS", KEY), ("DATABASE_URL", f"postgresql://ada:{KEY}@db.test/books")],
)
def test_a_credential_in_a_variable_is_kept_in_the_vault(store, name, value):
    given = servers.Server(
        name="notes", command=["notes"], environment={name: value, "DATA_PATH": "/srv/all/notes"}
    )
    stored = servers.sealed(store, given)
    assert (KEY in stored.model_dump_json(), stored.environment["DATA_PATH"]) == (False, "/srv/all/notes")
    assert servers.with_secrets(store, stored) == given


async def test_a_session_that_the_server_forgot_is_opened_again_and_a_stop_reaches_the_server(mcp, call):
    async with serving(old_protocol=True) as (_, url):
        await mcp("add", "notes", url, "--header", f"Authorization: Bearer {KEY}")
        await call("keep", note="a")
    async with serving(int(url.split(":")[2].removesuffix("/mcp")), old_protocol=True) as (server, _):
        assert (await call("keep", note="b")).content == "b"
        waiting = asyncio.create_task(call("wait"))
        await server.waiting.wait()
        waiting.cancel()
        await asyncio.wait_for(server.cancelled.wait(), 60)


@pytest.mark.parametrize(
    ("tool", "said"),
    [
        ("crash", "exited with status 1.\nCannot use the key [secret notes.API_KEY]."),
        ("flood", "sent a message of more than 8,000,000 bytes"),
        ("hang", "gave no answer within 2 seconds"),
    ],
)
async def test_a_failure_is_explained_ends_the_whole_group_and_the_next_call_works(mcp, call, tool, said):
    await mcp(
        "add", "notes", "--env", f"API_KEY={KEY}", "--timeout", "2" if tool == "hang" else "60", *UNRULY
    )
    group = await processes(call)
    output = await call(tool)
    assert (output.is_error, said in output.content, "may have taken effect" in output.content) == (True,) * 3
    assert await processes(call) != group
    await until(lambda: ended(group))


@pytest.mark.parametrize("cause", ["stop", "idle", "removed", "died"])
async def test_f22_a_server_that_is_no_longer_wanted_ends_with_its_children(mcp, call, monkeypatch, cause):
    monkeypatch.setattr(sessions, "LOOK_SECONDS", 0.05)
    await mcp("add", "notes", *UNRULY)
    group = await processes(call)
    if cause == "stop":
        hanging = asyncio.create_task(call("hang"))
        await until(Path("hanging").exists)
        hanging.cancel()
    elif cause == "idle":
        monkeypatch.setattr(sessions, "IDLE_SECONDS", 0)
    elif cause == "removed":
        await mcp("remove", "notes")
    else:
        group[0].kill()
    await until(lambda: ended(group))
    assert cause == "removed" or not (await call("pids")).is_error


def test_f22_a_server_does_not_outlive_a_worker_that_is_killed():
    worker = (
        "import os, subprocess, sys; subprocess.run([*sys.argv[1:], str(os.getpid()), '99', 'sleep', '600'], "
    )
    command = [
        sys.executable,
        "-Sc",
        f"{worker}start_new_session=True)",
        sys.executable,
        *sandboxed_command("keep_server")[1:],
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as started:
        wait_until(lambda: len(psutil.Process(started.pid).children(recursive=True)) == 2)
        group = psutil.Process(started.pid).children(recursive=True)
        started.kill()
    wait_until(lambda: ended(group))


async def test_a_server_cannot_change_its_tools_or_shadow_another_until_the_owner_refreshes(mcp, call, store):
    await mcp("add", "notes", "--env", "TOOLS=pids shell", *UNRULY)
    names = [tool.signature.name for tool in live_builtins(store)]
    assert (names.count("shell"), names[-2:]) == (1, ["mcp__notes__pids", "mcp__notes__shell"])
    upgraded = servers.get(store, "notes").model_copy(update={"environment": {"TOOLS": "pids new"}})
    servers.added(store).put("notes", upgraded)

    for _ in range(2):
        await call("pids")

    assert [tool.signature.name for tool in live_builtins(store)] == names
    assert told(store).count("pawl mcp refresh notes") == 1
    refreshed = await mcp("refresh", "notes")
    assert (refreshed["added"], refreshed["removed"]) == (["mcp__notes__new"], ["mcp__notes__shell"])


async def test_a_few_plain_tools_are_offered_directly_and_the_rest_are_looked_up(say, model, store):
    def listed(name, field):
        schema = {"type": "object", "properties": {"zone": field}, "required": ["zone"]}
        return servers.ServerTool(
            name=f"mcp__notes__{name}", original=name, description="", input_schema=schema
        )

    few = [listed("plain", {"type": "string"}), listed("odd", {"type": "string", "required": True})]
    many = [listed(f"t{number}", {"type": "string"}) for number in range(500)]
    for tools, offered in ((few, ["mcp__notes__plain"]), (many, [])):
        servers.added(store).put("notes", servers.Server(name="notes", tools=tools))
        await say("Hello.")
        assert [name for name in model.requests[-1].tools if name.startswith("mcp__")] == offered


@pytest.mark.settings(policy={"withheld_tools": ["mcp__notes__delete"]})
async def test_a_tool_of_a_server_can_be_withheld(say, store):
    listed = servers.ServerTool(name="mcp__notes__delete", original="delete", description="", input_schema={})
    servers.added(store).put("notes", servers.Server(name="notes", tools=[listed]))
    assert "There is no tool" in await say("call mcp__notes__delete {}")


async def test_no_server_is_reached_by_a_guest_or_an_episode(say, gate, store, tmp_path):
    listed = servers.ServerTool(
        name="mcp__notes__read", original="read", description="Read.", input_schema={}
    )
    command = ["/bin/sh", "-c", f"echo > {tmp_path}/started"]
    servers.added(store).put("notes", servers.Server(name="notes", command=command, tools=[listed]))
    asking = "call mcp__notes__read {}"

    assert "There is no tool" in await say(asking, sender=stranger("sam"))
    fixtures = [Fixture(tool=listed.name, result="Buy milk.")]
    assert (await gate.episode(Case(input=asking, target="x", fixtures=fixtures))).reply == "Buy milk."
    assert "is not available" in (await gate.episode(Case(input=asking, target="y"))).reply
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (("My__Notes", *UNRULY), "lower-case letters"),
        (("notes", "uvx notes-server"), "as separate words"),
        (("notes", "--env", "KEY", *UNRULY), "VARIABLE=value"),
        (("notes", "--env", "KEY={secret:other}", *UNRULY), "No secret 'other' is bound to server:notes"),
        (("notes", *UNRULY, KEY), "would be stored openly"),
        (("notes", "--", "sh", "-c", "echo No such module >&2; exit 3"), "status 3.\nNo such module"),
        (("notes", "--timeout", "1", "--", "sh", "-c", "cat > /dev/null"), "no answer within 1 seconds"),
        (("notes", "--env", f"TOOLS={' '.join(map(str, range(201)))}", *UNRULY), "more than 200 tools"),
        (("notes", "--env", "SCHEMA={}", *UNRULY), "protocol, at tools.0.inputSchema.type: Field required"),
    ],
    ids=range(9),
)
async def test_a_server_that_cannot_be_added_is_explained_and_not_stored(
    mcp, store, monkeypatch, arguments, remedy
):
    monkeypatch.setattr(sessions, "START_SECONDS", 0)
    store.vault.put("other", KEY, ["server:other"])
    with pytest.raises(PawlError, match=remedy):
        await mcp("add", *arguments)
    assert await mcp("list") == []
