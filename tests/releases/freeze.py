"""`scripts/freeze NAME`: use a real Pawl, with the scripted model, until it has one of everything; then save it.

When Pawl learns to store a new kind of thing, add it to `live` and its command to `commands`.
"""

import asyncio
import io
import json
import os
import re
import socket
import sqlite3
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path

from temporalio.client import Client

from evals.cases.case import Case
from pawl.base.home import Home
from pawl.store.db.database import REVISION
from tests.releases.frozen import BACKUP, FOLDER, Frozen, parse
from tests.support.command_line import CommandLine
from tests.support.histories import write_histories
from tests.support.model_server import Hold, ModelServer, text
from tests.support.samples import GOOD, edit, products, skill, wait_until, write_suite
from workers.guardian import lifecycle

SETTINGS = """\
model = "scripted"

[provider]
context_tokens = 100000

[spend]
daily_usd = 7.5

[spend.prices.scripted]
input = 1
output = 2

[gate]
starter = false
auditor = "off"
practice_cases = 8
regression_cases = 1

[proposer]
candidates = 1
practice_episodes = 0

[limits]
rounds = 30

# Short, so that the deadlines have passed on whatever day the home is opened.
[canary]
days = 0.0015
probation_days = 0.0015
shadow_turns = 1
"""
LESSON = "Subtract carefully.\n"
LEFT_OUT = ("logs", "run", "checkouts")
"""This machine's paths and process ids, and a cache."""
MOST_BYTES = 900_000


def subtracts(request):
    if asked := re.fullmatch(r"What is (\d+) minus (\d+)\?", request.question):
        return text(str(int(asked[1]) - int(asked[2]) + (LESSON.strip() not in request.system)))
    return None


def live(pawl, model, folder):
    """Returns the ids of what it leaves in each state. Pawl is still running, in the middle of a turn."""
    pawl("init")
    (pawl.home / "pawl.toml").write_text(SETTINGS)
    pawl("secret", "set", "hook_secret", "--for", "channel:hook", stdin="whsec_" + "a2V5" * 10)
    pawl("channel", "add", "hook", "--kind", "webhook", "--set", "port=8787")
    pawl("channel", "pair", "hook", "--sender", "ann")
    pawl("channel", "disable", "hook")
    pawl("network", "allow", "docs.example.org")
    pawl("memory", "add", "I am allergic to walnuts.")
    differences = [
        Case(input=f"What is {900 + 3 * n} minus {n}?", target=str(900 + 2 * n)) for n in range(56)
    ]
    for name, cases in (("products", products(48)), ("differences", differences)):
        pawl("suite", "add", write_suite(folder / f"{name}.jsonl", cases), "--name", name)

    model.script = subtracts
    pawl("up", "--detach", PAWL_CANARY__DAYS="1e-9")  # So that a canary ends at once, and the owner is asked.
    ids = {"task": pawl("schedule", "add", "What is on my list?", "--cron", "0 8 29 2 *")["id"]}
    pawl("schedule", "add", "--command", "echo once", "--after", "1s")
    (folder / "trip.txt").write_text("Lisbon in May, by train.\n")
    pawl("feedback", pawl("say", "Read this.", "--file", folder / "trip.txt", "-c", "travel")["turn"], "up")
    pawl("say", 'call remember {"text": "The owner likes trains."}', "-c", "travel")
    pawl("fork", "-c", "travel", "--name", "by-boat")
    pawl("say", 'call shell {"command": "echo first > diary"}')
    pawl("snapshot", "take", "the first page")
    pawl("say", 'call shell {"command": "echo second >> diary"}')
    wrong = pawl("say", "What is 12 times 12?", "--id", "asked-before")
    pawl("feedback", wrong["turn"], "down", "--correction", "144")
    pawl("say", "This is nobody's business.", "-c", "private")
    pawl("erase", "private", "--yes")
    pawl("clone", "scout", "--allowance", "0.5")
    pawl("backup", pawl.home / BACKUP)

    def reaches(state, change):
        wait_until(lambda: pawl("show", change["id"])["state"] not in {"running", "canary"} - {state})
        assert (now := pawl("show", change["id"]))["state"] == state, now["reason"]
        ids[state] = change["id"]

    def submit(name, files, suite):
        pawl("harness", "export", folder / name)
        return pawl("improve", "--from", edit(folder / name, files), "--suite", suite)

    pawl("skill", "add", edit(folder, {"report/SKILL.md": skill()}) / "report", "--yes")
    model.proposals = [GOOD["tools/multiply.py"]]
    reaches("adopted", pawl("improve", "--suite", "products"))
    regretted = pawl("skill", "add", edit(folder, {"memo/SKILL.md": skill("memo")}) / "memo", "--yes")
    pawl("rollback")
    reaches("rolled_back", regretted)
    pawl("say", "What is 13 times 13?")
    pawl("harness", "export", folder / "live")
    prompt = (folder / "live/prompts/system.md").read_text() + LESSON
    reaches("awaiting_approval", submit("prompt", {"prompts/system.md": prompt}, "differences"))

    pawl("up", "--detach")
    reaches("canary", submit("note", {"prompts/notes/care.md": LESSON}, "differences"))
    model.script = hold = Hold(lambda request: True)
    ids["unanswered"] = pawl("say", "Are you there?", "--id", "unanswered", "--no-wait")["turn"]
    wait_until(hold.reached.is_set)
    return ids


def commands(ids):
    """Those that read, and need no running Pawl."""
    return [
        *("status", "changes", "versions", "autonomy", "conversations", "actions", "initiative", "weights"),
        *(f"{group} list" for group in ("memory", "secret", "channel", "network", "skill", "snapshot")),
        *(f"show {each}" for each in ids.values() if each.startswith("change-")),
        *("schedule list", f"schedule show {ids['task']}", "suite list", "suite show products"),
        *("log -c main", "log -c travel", "search Lisbon", "memory search walnuts", "artifact"),
        *("spend --days 3660", "log -c private", "lineage"),
    ]


def traces_of_this_machine():
    """Temporal names workers NAME@HOST and their queues HOST:UUID, and keeps the stack of each activity that failed."""
    folders = {FOLDER.parent.parent, Path(sys.prefix), Path(sys.base_prefix), Path.home()} - {Path("/")}
    paths = [re.escape(f"{folder}/") for folder in sorted(folders, reverse=True)]
    host = re.escape(socket.gethostname())
    return re.compile("|".join([rf"(?<=\w@){host}", rf"{host}(?=:[0-9a-f]{{8}}-)", *paths]).encode())


def compact(database, mask=None):
    """Masking keeps every length, as Temporal's rows are protocol buffers."""

    def masked(value):
        if isinstance(value, str):
            return masked(value.encode()).decode()
        return mask.sub(lambda found: b"x" * len(found[0]), value) if isinstance(value, bytes) else value

    with closing(sqlite3.connect(database, isolation_level=None)) as connection:
        connection.create_function("masked", 1, masked)
        columns = connection.execute(
            "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        ).fetchall()
        for table, column in columns if mask else []:
            if connection.execute(
                f'SELECT 1 FROM "{table}" WHERE masked("{column}") != "{column}"'
            ).fetchall():
                connection.execute(f'UPDATE "{table}" SET "{column}" = masked("{column}")')
        connection.execute("VACUUM")


def pack(home, traces):
    def entry(member):
        if member.name.removeprefix("./").removeprefix("clones/scout/") in LEFT_OUT:
            return None
        if member.isfile() and (found := traces.search((home / member.name).read_bytes())):
            sys.exit(f"{member.name} holds {found[0]!r}, which names this machine. Nothing was frozen.")
        return member.replace(uid=0, gid=0, uname="", gname="", mtime=int(member.mtime), deep=False)

    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:xz") as archive:
        archive.add(home, ".", filter=entry)
    if packed.tell() > MOST_BYTES:
        sys.exit(f"The home packs to {packed.tell():,} bytes, over {MOST_BYTES:,}. Give it less to keep.")
    return packed.getvalue()


async def save_open_histories(address, folder):
    query = "ExecutionStatus = 'Running' AND TaskQueue STARTS_WITH 'pawl-'"
    await write_histories(await Client.connect(address), query, folder)


def freeze(frozen, folder, model):
    pawl = CommandLine(folder / "home", {"ANTHROPIC_BASE_URL": model.url})
    try:
        ids = live(pawl, model, folder)
        asyncio.run(save_open_histories(pawl("status")["temporal_address"], folder / "histories"))
    finally:
        lifecycle.down(Home(pawl.home))
    assert pawl("verify")["ok"]
    assert pawl("show", ids["canary"])["state"] == "canary", "its canary ended before Pawl had stopped"
    printed = {
        each: parse(each, pawl.run(*each.split(), "--json").stdout, pawl.home) for each in commands(ids)
    }
    traces = traces_of_this_machine()
    compact(pawl.home / "pawl.db")
    compact(pawl.home / "temporal.db", traces)
    packed = pack(pawl.home, traces)

    frozen.archive.parent.mkdir()
    frozen.archive.write_bytes(packed)
    frozen.manifest.write_text(json.dumps({"schema": REVISION, "ids": ids, "printed": printed}) + "\n")
    edit(frozen.histories, {path.name: path.read_text() for path in (folder / "histories").iterdir()})
    print(f"Froze {frozen.archive.parent} ({len(packed):,} bytes packed) and {frozen.histories}.")


def main():
    if len(sys.argv) != 2 or not re.fullmatch(r"\w[\w.-]*", sys.argv[1]):
        sys.exit("Usage: scripts/freeze NAME, such as the release's number.")
    if (frozen := Frozen(sys.argv[1])).archive.parent.exists() or frozen.histories.exists():
        sys.exit(f"{frozen.name} is frozen already, and a frozen release never changes. Choose another name.")
    for variable in [
        name for name in os.environ if name.startswith(("ANTHROPIC_", "OPENAI_", "OTEL_", "PAWL_"))
    ]:
        del os.environ[variable]
    # The record keeps the folders that edits came from, so they must be nobody's own.
    with tempfile.TemporaryDirectory(prefix="pawl-", dir="/tmp") as folder, closing(ModelServer()) as model:
        freeze(frozen, Path(folder).resolve(), model)


if __name__ == "__main__":
    main()
