"""The console in real Chromium."""

import json
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import httpx
import pytest

from pawl.store.memory.rules import Source
from pawl.store.processes import Services
from pawl.store.record.verify import verify
from pawl.web.rendering import url
from tests.support.live import serve
from tests.support.model_server import halting
from tests.support.planted import build, plant
from tests.support.samples import GOOD, wait_until
from tests.support.writer import Writer

MARKUP = "'\"><b id=planted><img src=/planted></textarea></title>[a](javascript:b)![c](/planted)\u202e"
QUESTION = "What is 347 times 29?"
SETTINGS = {
    "PAWL_POLICY__PROPOSE_ONLY": "true",
    "PAWL_GATE__PRACTICE_CASES": "2",
    "PAWL_GATE__AUDITOR": "off",
}


def press(page, name):
    page.get_by_role("button", name=name).last.click()


def go(page, name):
    page.get_by_role("navigation", name="Pages").get_by_role("link", name=name).click()


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")


@pytest.mark.slow
def test_from_a_bad_reply_through_approval_to_rollback(pawl, store, model, visit):
    address, seed = pawl("up", "--detach", **SETTINGS)["console"], store.incumbent()
    assert Services.read(store.home).console.process is None, "it starts only when it is visited"
    link = pawl("console")["link"]
    page = visit(link)
    assert page.url.startswith(f"{address}/s/") and "All running" in page.inner_text("#standing")

    go(page, "Chat")
    model.answers(halting(f"{MARKUP} The answer", " is 10064.", release := threading.Event()))
    say(page, QUESTION)
    page.locator(".draft", has_text="The answer").wait_for()
    assert not page.locator("#planted").count()
    release.set()
    page.locator(".prose", has_text="The answer is 10064.").wait_for()
    press(page, "Bad reply")
    page.get_by_label("What should it have said?").fill("10063")
    page.keyboard.press("Enter")
    page.get_by_text("Your correction: 10063").wait_for()

    model.proposals = [GOOD["tools/multiply.py"]] * 9
    model.script = Writer()
    go(page, "Weaknesses")
    press(page, "Try a fix")
    page.get_by_role("link", name="See the change").click()
    page.locator("#heading", has_text="Waits for you").wait_for()
    [change] = store.changes.all()
    assert f"it won {change.evidence.sealed.wins} and lost none" in page.inner_text("#verdict")
    assert "return a * b" in page.inner_text("#diff") and store.incumbent() == seed
    assert change.id in page.get_by_role("link", name="Temporal UI").get_attribute("href")
    press(page, "Approve")
    page.locator("#heading", has_text="Adopted").wait_for()

    go(page, "Chat")
    say(page, QUESTION)
    page.locator(".prose", has_text="10063").wait_for()
    page.get_by_role("link", name="Trace").last.click()
    page.locator(".trace", has_text="Result of multiply").wait_for()

    (first := Services.read(store.home).console.process).stop()
    page.goto(f"{address}/changes/{change.id}")
    page.get_by_text("Roll back…").click()
    press(page, "Roll back now")
    page.locator("#heading", has_text="Rolled back").wait_for()
    assert store.incumbent() == seed and not verify(store.db).problems
    second = wait_until(lambda: (now := Services.read(store.home).console.process) != first and now)

    secrets = [store.home.read_owner_token(), link.partition("=")[2], page.context.cookies()[0]["value"]]
    page.close()
    pawl("down")
    kept = b"".join(
        file.read_bytes() for file in [*store.home.logs.iterdir(), *store.home.path.glob("*.db*")]
    )
    assert not [each for each in secrets if each.encode() in kept or each in json.dumps(model.requests)]
    assert not second.alive
    with pytest.raises(httpx.ConnectError):
        httpx.get(address, trust_env=False)


@pytest.mark.slow
def test_markup_in_every_field_stays_text_and_each_page_fits_a_phone(site, store, visit, command, tmp_path):
    fields = set()

    def mark(field):
        fields.add(field)
        return f"[{field}]{MARKUP}"

    planted = plant(store, mark)
    source = Source(conversation=planted.conversation, turn=planted.turn)
    for name, sure in (("rule", True), ("offer", False)):
        store.rules.keep(mark(name), source, mark(f"{name}'s request"), datetime.now(UTC), sure=sure)
    store.rules.set_example(planted.turn, mark("rule's example"))
    store.unheard.failed(store.unheard.all()[0], mark("reader's problem"))
    saved = command("show", planted.waiting, "--output", tmp_path / "change.html")["file"]
    page, asked, shown = visit(site.link()), [], ""
    base = page.url.removesuffix("/")
    page.on("request", lambda request: asked.append(request.url))
    paths = [
        *(
            "/",
            "/changes",
            "/lineage",
            "/seed",
            "/weaknesses",
            "/suites",
            "/suites/written",
            "/schedules",
            "/memory",
        ),
        *(f"/changes/{each.id}" for each in store.changes.all()[-2:]),
        *("/rules", f"/turns/{planted.turn}", "/complaints", f"/complaints/{planted.turn}", "/initiative"),
        "/suites/products",
        url("/diff", old=store.incumbent(), new=store.changes.get(planted.waiting).candidate),
        *(url("/chat", c=name) for name in (planted.conversation, "visit")),
        url("/memory", person=f"guest:{mark('guest')}", q=mark("guest's note")),
        url("/diff", old=mark("error"), new="x"),
    ]
    for address in [*(base + path for path in paths), f"file://{saved}"]:
        page.goto(address)
        found = page.evaluate(
            """() => ({
                planted: document.querySelectorAll("#planted, main img, [href^='javascript']").length,
                spill: document.documentElement.scrollWidth - innerWidth,
                unnamed: [...document.querySelectorAll("input:not([type=hidden]), textarea, select, button")]
                    .filter((each) => !(each.ariaLabel || each.labels.length || each.textContent)).length,
                text: document.title + document.body.textContent,
            })"""
        )
        shown += found.pop("text")
        assert found == {"planted": 0, "spill": 0, "unnamed": 0}, address

    assert not [field for field in fields if f"[{field}]" not in shown], "it was planted, and never shown"
    assert "\u202e" not in shown and "A sealed" not in shown
    assert not [each for each in asked if urlsplit(each).path == "/planted"]
    assert all(each.startswith((site.url, f"file://{saved}")) for each in asked)
    assert page.locator("form, a, script").count() == 0 and page.locator("polyline").count() == 1
    assert page.locator(".file").count() == 1, "lines of a file passed for the header of another"


@pytest.mark.slow
def test_what_was_kept_appears_under_its_exchange_and_is_managed_on_its_page(site, store, visit):
    source = Source(conversation="main", turn=serve(store, "Use EUR.")[0])
    page = visit(site.link())
    go(page, "Chat")
    page.get_by_text("Here.").wait_for()
    for words, sure in (("Use EUR.", True), ("Sign as Ann.", False)):
        store.rules.keep(words, source, "What is the total?", datetime.now(UTC), sure=sure)
    page.locator(f"#turn-{source.turn}", has_text='Kept as rule 1: "Use EUR."').wait_for()
    press(page, "Keep it")
    page.get_by_text("Kept as rule 2").wait_for()
    page.reload()
    press(page, "Take it back")
    page.get_by_text("Kept as rule 2").wait_for(state="detached")

    go(page, "Rules")
    page.get_by_label("A new rule").fill("Use USD.")
    press(page, "Add")
    page.locator("#rule-3").wait_for()
    store.rules.replace(store.rules.get(3), [store.rules.get(1)])
    page.locator("#rule-1", has_text="replaced by rule 3").wait_for()
    assert "About: What is the total?" in page.inner_text("#rule-1")
    press(page, "Put it back")
    page.get_by_role("heading", name="Replaced").wait_for(state="detached")
    page.locator("#rule-3 summary").first.click()
    page.get_by_label("Rule 3").fill("Use CHF.")
    press(page, "Save")
    page.locator("#rule-3 p", has_text="Use CHF.").wait_for()
    page.locator("#rule-1 summary").first.click()
    page.locator("#rule-1").get_by_text("Remove…").click()
    press(page, "Remove the rule")
    page.locator("#rule-1").wait_for(state="detached")
    assert [each.text for each in store.rules.in_force()] == ["Use CHF."]


@pytest.mark.slow
def test_an_open_page_never_approves_a_candidate_that_it_did_not_show(site, store, visit):
    change = build(store, "Multiply.", GOOD, state="running")
    page = visit(site.link())
    page.goto(f"{page.url}changes/{change.id}")
    other = store.versions.commit(
        {**store.versions.tree(change.base), "tools/x.py": "x = 1\n"}, change.base, "x"
    )
    store.changes.advance(change.id, candidate=other, state="awaiting_approval")

    page.get_by_text("This change was built again").wait_for()
    press(page, "Approve now")
    page.get_by_text("Nothing was approved").wait_for()
    assert store.changes.get(change.id).approval is None


def test_another_local_server_is_sent_nothing_of_the_session(site, visit):
    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            sent.append(f"{self.path} {self.headers}")
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    sent, page = [], visit(site.link())
    base, [cookie] = urlsplit(page.url).path, page.context.cookies()
    with ThreadingHTTPServer(("127.0.0.1", 0), Other) as other:
        threading.Thread(target=other.serve_forever, daemon=True).start()
        with page.expect_navigation():
            page.evaluate("(to) => location.assign(to)", f"http://127.0.0.1:{other.server_port}/s/")
        sent.append(page.evaluate("document.referrer + document.cookie + JSON.stringify(localStorage)"))
        other.shutdown()
    assert len(sent) > 1 and not [each for each in sent if cookie["value"] in each or base in each]

    page.goto(f"{site.url}/memory?q=plain")
    page.wait_for_url(f"{site.url}{base}memory?q=plain")


@pytest.mark.slow
def test_it_works_by_keyboard_and_without_javascript(site, store, visit):
    plant(store)
    page = visit(site.link(), java_script_enabled=False)
    base = page.url
    for key in ("Tab", "Enter", "Tab", "Tab", "Tab"):  # Skip the menu; pass the version and the change.
        page.keyboard.press(key)
    page.keyboard.press("Tab")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert "You approved a call of shell" in page.inner_text("#turns")

    page.goto(f"{base}chat")
    page.locator("textarea:focus").wait_for()
    page.keyboard.type("Hello.")
    page.keyboard.press("Tab")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert "Hello." in page.inner_text("#turns") and site.control.deliver_turn.await_count == 2
