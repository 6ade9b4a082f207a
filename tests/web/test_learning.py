"""The console's pages on learning, in real Chromium, each from an empty home."""

import io
import re
import zipfile
from datetime import UTC, datetime, timedelta
from unittest.mock import call

import pytest

from evals.cases import suites
from evals.cases.case import Case
from evals.cases.written import Family, families
from pawl.base.trees import read_directory
from pawl.improve.quote import quote
from pawl.settings.loading import load_settings
from pawl.store.changes import adoption
from pawl.store.changes.complaints import Complaints
from pawl.store.changes.evidence import Evidence
from pawl.store.changes.initiative.campaigns import Attempt
from pawl.store.evals.cases import MODEL_LABELLED
from pawl.store.evals.runs import SuiteRuns
from pawl.store.memory.notes import Memory
from pawl.store.memory.rule_families import Measurement
from pawl.store.memory.rules import Source
from pawl.store.record.events.memory import Origin
from pawl.store.versions import seeds
from tests.support.live import adopted, in_canary, serve, states
from tests.support.planted import WON, build, run_cases
from tests.support.samples import GOOD, edit, products, questions, skill
from tests.support.wheels import own_index
from tests.support.writer import complain
from tests.web.conftest import SCREENS
from tests.web.test_browser import SETTINGS, go, press

FOR_A_TERMINAL = re.compile(
    r"pawl (?!doctor|up\b)[a-z]+|\b[a-z]+-[0-9a-f]{8,}|\b[0-9a-f]{12}\b|e-value|weighted|/tmp"
)


def read(page, part="main"):
    """The text of a part of the page, which must fit the screen and name no command or id."""
    spill, text = page.evaluate(
        """() => [document.documentElement.scrollWidth - innerWidth,
            document.querySelector("main").innerText]"""
    )
    assert not spill and not FOR_A_TERMINAL.findall(text), page.url
    return " ".join(page.inner_text(part).split())


def follow(page, name):
    with page.expect_navigation():
        page.locator("main").get_by_role("link", name=name).first.click()


def submit(page, name, confirming=None):
    if confirming:
        page.locator("summary:visible", has_text=confirming).last.click()
    with page.expect_navigation():
        press(page, name)


def upload(page, label, name, content):
    page.get_by_label(label).set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})


def table(cases, header="input,target"):
    return "\n".join([header, *(f"{case.input},{case.target}" for case in cases)]).encode()


def archive(files):
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as opened:
        for path, text in files.items():
            opened.writestr(path, text)
    return saved.getvalue()


def test_a_suite_is_brought_run_read_and_reviewed(page, site, store):
    follow(page, "Bring cases of your own")
    upload(page, "A file of cases", "my products.csv", table(products(24), "left,right"))
    submit(page, "Add a suite")
    assert "my products.csv" in read(page) and "“Column of requests”" in read(page)
    follow(page, "Back to where you were")
    upload(page, "A file of cases", "my products.csv", table(products(24), "left,right"))
    page.get_by_text("Formats and options").click()
    page.get_by_label("Column of requests").fill("left")
    page.get_by_label("Column of answers").fill("right")
    submit(page, "Add a suite")
    assert read(page, "#outcome") == "Added 24 cases." and "Not run yet" in read(page)

    submit(page, "Run it")
    run = SuiteRuns(store.db).of("my products")
    assert site.control.follow_run.await_args_list[:2] == [call(run)] * 2  # To start it, and to show it.
    assert read(page, "#score") == "Running 0 of 24 cases"
    run_cases(store, store.incumbent(), passed=6, run=run.id)
    page.reload()
    failing, shown = {case.input for case in products(24)[6:]}, read(page, "#failures")
    sealed = questions(store, "my products", sealed=True)
    assert "Passed 6 of 24" in read(page, "#score") and f"{len(failing & sealed)} sealed cases" in shown
    assert {case.input for case in products(24) if case.input in shown} == failing - sealed
    assert shown.count("Its reply No idea. Why it failed It gave no number.") == len(failing - sealed) > 0
    assert not [each for each in sealed if each in page.content()]

    written = [Case(input=f"Name town {n}.", target="Ulm", tags=[MODEL_LABELLED]) for n in range(30)]
    suites.add(store, "my products", written, side="practice")
    ids = [case.id for case in written]
    families(store).put("f", Family(id="f", suite="my products", origin="written", verified="No.", cases=ids))
    page.reload()
    page.get_by_role("button", name="Accept").last.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    submit(page, "Accept")
    assert place > 1000 and abs(page.evaluate("scrollY") - place) < 200
    submit(page, "Drop the case", confirming="Drop…")
    assert len(store.cases.members("my products")) == 53
    submit(page, "Run it again")
    press(page, "Stop the run")
    page.get_by_text("You stopped the last run").wait_for()
    site.control.cancel.assert_awaited_once_with(SuiteRuns(store.db).of("my products").id)

    go(page, "Suites")
    page.get_by_text("Passes 6 of 24").wait_for()
    follow(page, "my products")
    submit(page, "Remove the suite", confirming="Remove…")
    assert "No suites" in read(page) and not store.cases.suite_names()


def test_a_quote_stands_beside_each_button_that_starts_a_change(site, visit, store):
    def quoted(*suite, claim="better"):
        episodes = quote(store, settings, suite, claim=claim).episodes
        page.locator(".quote", has_text=f"about {episodes:,} episodes").wait_for()
        return episodes

    settings, page = load_settings(store.home, {"gate": {"starter": False}}), visit(site.link())
    go(page, "Changes")
    page.get_by_text("There is no quote").wait_for()
    suites.add(store, "products", products(80))
    turn = complain(store, "What is 347 times 29?", "10063")
    for entry in store.unheard.all():
        store.unheard.remove(entry)
    page.reload()
    default = quoted()
    page.get_by_label("It must be").select_option("cheaper")
    assert quoted(claim="cheaper") != default
    base = page.url.removesuffix("/changes")
    for path in ("/suites/products", "/weaknesses", f"/complaints/{turn}", "/initiative"):
        page.goto(base + path)
        quoted("products")
        read(page)
    assert not store.changes.all()


def test_a_complaint_leads_to_its_rule_cases_and_fix_and_the_first_page_adds_them_up(page, store):
    assert "Teach it something" in read(page)
    first = complain(store, "What is the total?", "Always use EUR.")
    source = Source(conversation="owner", turn=first, rated=True)
    rule = store.rules.keep("Always use EUR.", source, "What is the total?", datetime.now(UTC), sure=True)
    suites.add(store, "euros", [Case(input="Total?", target="EUR")])
    store.rule_families.attach(rule.id, "euros", "menu")
    for days, kept in ((9, 2), (0, 7)):
        at, live = datetime.now(UTC) - timedelta(days=days), store.incumbent()
        measured = Measurement(at=at, version=live, model="m", conditions=str(days), cases=8, kept=kept)
        store.rule_families.add_measurement(rule.id, measured)
    complain(store, "And the rent?", "always use EUR")
    turn = complain(store, "What is 347 times 29?", "10063")
    for entry in store.unheard.all():
        store.unheard.remove(entry)

    go(page, "Complaints")
    follow(page, "What is the total?")
    assert "Kept as a rule" in read(page, "#heading") and "Kept in 7 of 8 tests" in read(page)
    follow(page, "euros")
    follow(page, "Always use EUR.")
    assert "at first 2 of 8" in read(page, "#rule-1")
    follow(page, "your complaint")
    assert page.url.endswith(first)

    go(page, "Complaints")
    follow(page, "What is 347 times 29?")
    submit(page, "Write cases")
    assert "Writing cases" in read(page, "#heading")
    suites.add(store, "products", products(24))
    Complaints(store).advance(Complaints(store).all()[-1].id, "Wrote 24.", state="written", suite="products")
    page.reload()
    submit(page, "Try a fix")
    campaign, evidence = store.campaigns.foreground(), Evidence(model="m", sealed=WON, cost_ratio=0.6)
    fix = build(store, "Multiply.", GOOD, evidence=evidence)
    store.campaigns.keep(Attempt(id=fix.id, campaign=campaign.id, kind="change"))
    store.campaigns.update(campaign.id, end="rounds")
    store.notices.tell(f"{fix.id} waits for you. Read it with `pawl show {fix.id}`.")
    store.changes.advance(fix.id, state="awaiting_approval")
    go(page, "Overview")
    page.get_by_text("Change #1 waits for you. Read it on the page of change #1.").wait_for()
    go(page, "Weaknesses")
    assert not page.locator("#found li", has_text="347 times 29").get_by_role("button").count()
    assert "Change #1 is under way for it" in read(page)

    store.changes.advance(fix.id, state="running")
    adoption.adopt(store, fix.id)
    page.reload()
    assert "347 times 29" not in read(page, "#found")
    go(page, "Complaints")
    follow(page, "What is 347 times 29?")
    assert "Fixed, with proof" in read(page, "#heading")
    follow(page, "Change #1")
    assert "asked for by you" in read(page, "#heading")
    follow(page, "What is 347 times 29?")
    assert page.url.endswith(f"/complaints/{turn}")

    go(page, "Overview")
    page.locator("#learnt").wait_for()
    assert read(page, "#learnt") == "Learnt 1 rule in force 1 proved change and 0 skills"
    assert "88% 7 of 8 tests" in read(page, "#kept") and "1 of your last 3 corrections" in read(
        page, "#repeated"
    )
    assert "11 mistakes, in 20 unseen test cases Change #1 cut costs by 40%" in read(page, "#gains")
    assert page.locator(".spark polyline").get_attribute("points").split() == ["0.0,75.0", "100.0,12.5"]
    assert "waits for you" not in read(page)


def test_what_is_final_is_confirmed_and_names_what_it_undoes(page, store, draws):
    first, *_ = [adopted(store, name) for name in ("alpha", "beta", "gamma")]
    trying = in_canary(store, "delta")
    draws(0.0)
    serve(store)
    go(page, "Changes")
    page.get_by_text("It has answered 1 of 15 turns. It is given").wait_for()
    store.watches.update(store.watches.of(trying.id)[0], lease_until=None)
    follow(page, "delta")
    assert "1 of 15 turns. It gets none just now" in read(page, "#verdict")
    submit(page, "Reject it for good", confirming="Reject…")
    assert states(store)[3] == "rejected"

    go(page, "Lineage")
    page.get_by_label("Compare").fill("v1")
    submit(page, "Show the diff")
    assert read(page, "h1") == "From v1 to v3" and page.locator(".file").count() == 2
    go(page, "Lineage")
    with page.expect_navigation():
        page.locator(".tree li", has_text="v1 ·").get_by_role("link", name="make it live").click()
    assert re.search("This undoes 2 changes beta .* gamma", read(page)) and "alpha" not in read(page)
    submit(page, "Make it live now")
    assert (
        "That undoes change #2, change #3." in read(page, "#outcome") and store.incumbent() == first.candidate
    )
    follow(page, "“Make it live”")
    assert "This brings back 2 changes" in read(page)
    submit(page, "Make it live now")
    go(page, "Changes")
    follow(page, "alpha")
    submit(page, "Roll back now", confirming="Roll back…")
    assert states(store)[:3] == ["rolled_back", "adopted", "adopted"] and "Cut short" in read(page, "#steps")

    Memory(store).add("I like tea.", Origin())
    go(page, "Memory")
    page.get_by_text("Edit or forget").click()
    submit(page, "Forget it now", confirming="Forget…")
    assert Memory(store).newest() == []


def test_skills_packages_and_initiative_need_no_terminal(page, site, store, tmp_path, monkeypatch):
    own_index(tmp_path / "index", monkeypatch)
    go(page, "Packages")
    page.get_by_label("Packages to add").fill("tiny-chart,")
    submit(page, "Add")
    assert "tiny-chart 1.0 With tiny-ink." in read(page)
    submit(page, "Remove tiny-chart", confirming="Remove…")
    assert read(page, "#outcome") == "Removed tiny-chart, tiny-ink." and "No packages" in read(page)

    (folder := tmp_path / "report" / "scripts").mkdir(parents=True)
    (folder / "sum.py").write_text("print(1)\n")
    (folder.parent / "SKILL.md").write_text(skill())
    go(page, "Skills")
    page.get_by_label("Or a skill's folder").set_input_files(folder.parent)
    submit(page, "Add the skill")
    [change] = store.changes.all()
    site.control.enqueue_change.assert_awaited_once_with(change.id)
    assert "skills/report/scripts/sum.py" in read(page, "#diff")
    go(page, "Skills")
    upload(
        page, "A SKILL.md or a zip file", "two.zip", archive({"a/SKILL.md": skill(), "b/SKILL.md": skill()})
    )
    submit(page, "Add the skill")
    assert read(page, "#failure").startswith("two.zip holds 2 skills")

    go(page, "Initiative")
    submit(page, "Turn on")
    for label, value in (
        ("Dollars a day", "2.5"),
        ("Quiet hours", "22-7"),
        ("Their time zone", "Europe/Oslo"),
    ):
        page.get_by_label(label).fill(value)
    submit(page, "Save the limits")
    orders = store.campaigns.orders()
    assert (orders.on, orders.daily_usd, str(orders.quiet_hours)) == (True, 2.5, "22:00-07:00 Europe/Oslo")
    submit(page, "Start a campaign")
    assert "0 changes of at most 3" in read(page, "#campaigns")
    submit(page, "Stop now", confirming="Stop…")
    submit(page, "Pause")
    submit(page, "Start a campaign")
    follow(page, "“Resume” on the Initiative page")
    submit(page, "Resume")
    submit(page, "Turn off")
    assert not (store.campaigns.open() or store.controls.paused()) and "Off" in read(page, "#switch")


@pytest.mark.slow
def test_a_running_pawl_scores_an_uploaded_suite_and_installs_an_uploaded_skill(pawl, store, visit):
    pawl("up", "--detach", **SETTINGS)
    page = visit(pawl("console")["link"], viewport=SCREENS["desktop"])
    go(page, "Suites")
    upload(page, "A file of cases", "products.csv", table(products(3)))
    suites.add(store, "products", products(1), side="practice")
    submit(page, "Add a suite")
    submit(page, "Run it")
    page.get_by_text("Passed 0 of 3").wait_for()
    assert "Expected 700 Its reply The answer is 701." in read(page, "#failures")

    go(page, "Skills")
    upload(page, "A SKILL.md or a zip file", "report.zip", archive({"main/report/SKILL.md": skill()}))
    submit(page, "Add the skill")
    for next_step in ("Remove report", None):
        page.locator("#heading", has_text="Waits for you").wait_for()
        submit(page, "Approve")
        page.locator("#heading", has_text="Adopted").wait_for()
        assert "Propose : Skipped" in read(page, "#steps")
        go(page, "Skills")
        if next_step:
            submit(page, next_step)
    page.get_by_text("No skills").wait_for()


def test_a_newer_seed_is_read_skipped_settled_and_proposed(page, site, store, tmp_path, monkeypatch):
    files, prompt = read_directory(seeds.SEED).files, "prompts/system.md"
    suites.add(store, "products", products(4))
    adoption.adopt(store, build(store, "Be brief.", {prompt: "Be mine.\n"}).id)
    newer = {prompt: "Be newer.\n", "prompts/notes/dates.md": "Write dates in full.\n"}
    monkeypatch.setattr(seeds, "SEED", edit(tmp_path / "seed", files | newer))
    seeds.announce(store)
    page.reload()
    read(page)
    follow(page, "The Seed page")
    assert all(line in read(page) for line in ("Be mine.", "Be newer.", "Write dates in full."))
    submit(page, "Skip it")
    assert seeds.standing(store).state == "declined"
    go(page, "Lineage")
    follow(page, "a newer seed")
    page.get_by_label(prompt).select_option(label="Keep the agent's file")
    submit(page, "Test it")
    change = store.changes.get(seeds.standing(store).change)
    site.control.enqueue_change.assert_awaited_once_with(change.id)
    assert change.claim == "requested" and "Take in the newer seed" in read(page)
    assert "Write dates in full." in read(page, "#diff") and "Be newer." not in read(page, "#diff")
