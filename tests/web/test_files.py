"""Files in the console: attaching, previewing and downloading them, and the workspace's pages."""

import io
import os
import sys
import zipfile
from datetime import date

import openpyxl
import pytest
from matplotlib.figure import Figure

from evals.cases import suites
from pawl.store.conversations.attachments import MAX_BYTES, MAX_FILES, File
from pawl.store.record.events import Replied
from pawl.store.workspace.restore_points import restore_points
from pawl.web import previews
from tests.web.test_browser import go, press
from tests.web.test_guard import signed_in

RUNS = "<script>localStorage.ran = 1</script>"
SVG = f'<svg xmlns="http://www.w3.org/2000/svg" width="40" height="30">{RUNS}</svg>'.encode()
BANK = "Datum;Empfänger;Betrag\r\n3.1.;Bäckerei Müller;-4,50 €\r\n4.1.;Café Süß;-12,00 €\r\n".encode("cp1252")
GIVE = """([kind, names, size]) => {
    const given = new DataTransfer();
    for (const name of names) given.items.add(new File([new Uint8Array(size)], name));
    const event = kind === "drop" ? new DragEvent(kind, { dataTransfer: given, bubbles: true })
        : new ClipboardEvent(kind, { clipboardData: given, bubbles: true });
    document.body.dispatchEvent(event);
}"""


def picture(kind="png"):
    figure, saved = Figure(figsize=(4, 2)), io.BytesIO()
    figure.figimage([[0, 1] * 20] * 40)
    figure.savefig(saved, format=kind)
    return saved.getvalue()


def workbook(*rows):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(saved)
    return saved.getvalue()


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=f"Download {name}").last.click()
    assert started.value.suggested_filename == name
    return started.value.path().read_bytes()


def answer_with(store, *files):
    [(conversation, turn)] = store.turns.unanswered()
    store.turns.start_live(stream := f"conversation/{conversation}", turn)
    for file in files:
        store.sent_files.add(stream, turn, file, f"{turn}{file.name}")
    store.turns.end(stream, Replied(turn=turn, text="Here."))
    return turn


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_files_are_chosen_dropped_and_pasted_and_come_back_with_previews(page, store):
    go(page, "Chat")
    page.get_by_label("Attach files").set_input_files({"name": "Umsätze.csv", "mimeType": "", "buffer": BANK})
    page.evaluate(GIVE, ["drop", ["فاتورة.pdf", "unwanted"], 3])
    page.evaluate(GIVE, ["paste", ["写真 <b>.bin"], 4])
    press(page, "Remove unwanted")
    page.evaluate(GIVE, ["drop", ["film.mov"], MAX_BYTES])
    page.locator("#alert", has_text="film.mov").wait_for()
    page.reload()
    page.get_by_role("button", name="Remove 写真").wait_for()
    press(page, "Send")
    page.locator(".attached").wait_for()
    book = workbook(["Month", "Sum"], [date(2030, 1, 1), 0.1 + 0.2], ["All", "=SUM(B2)"])
    sent = {"Übersicht.xlsx": book, "a.svg": SVG, "a.html": RUNS.encode(), "a.pdf": picture("pdf")}
    turn = answer_with(store, *map(File._make, sent.items()))
    assert store.turns.attached(turn) == [
        ("Umsätze.csv", BANK),
        ("فاتورة.pdf", bytes(3)),
        ("写真 _b_.bin", bytes(4)),
    ]

    page.locator(".sent table").wait_for()
    assert page.locator(".sent td").all_inner_texts() == [
        "Month",
        "Sum",
        "2030-01-01",
        "0.3",
        "All",
        "=SUM(B2)",
    ]
    for name in ("Umsätze.csv", "a.html", "a.pdf"):
        page.get_by_role("link", name=name, exact=True).click()
    assert page.locator(".attached tr").last.inner_text().split("\t") == ["4.1.", "Café Süß", "-12,00 €"]
    assert page.locator(".sent pre").inner_text() == RUNS
    shown = page.request.get(page.locator("object").evaluate("(it) => it.data"))
    assert (shown.headers["content-type"], shown.body()) == ("application/pdf", sent["a.pdf"])
    assert page.locator(".sent img").evaluate("(it) => it.decode().then(() => it.naturalWidth)") == 40
    assert {name: download(page, name) for name in sent} == sent
    assert page.evaluate("localStorage.ran") is None and fits(page)

    page.reload()
    page.evaluate(GIVE, ["drop", [str(number) for number in range(MAX_FILES + 1)], 1])
    page.locator("#alert", has_text=f"{MAX_FILES} files").wait_for()
    assert page.locator(".chosen bdi").all_inner_texts() == [str(number) for number in range(MAX_FILES)]


def test_the_workspace_is_browsed_added_to_and_rewound(page, store):
    workspace = store.workspaces.live()
    (folder := workspace / "Счета 2030").mkdir()
    (folder / "a#&+.txt").write_text("First.")
    (folder / os.fsdecode(b"caf\xe9.txt")).write_text("Latin.")
    go(page, "Workspace")
    page.get_by_role("link", name="History").click()
    page.get_by_label("Save the files").focus()
    page.keyboard.insert_text("é" * 1234)
    assert (
        "1,234" in page.inner_text("#alert")
        and len(page.get_by_label("Save the files").input_value()) == 1234
    )
    page.get_by_label("Save the files").fill("Early")
    press(page, "Take a snapshot")
    page.get_by_text("Early").wait_for()

    go(page, "Workspace")
    page.get_by_role("link", name="Счета 2030").click()
    page.get_by_role("link", name="caf\ufffd.txt", exact=True).click()
    assert page.inner_text("#preview pre") == "Latin." and fits(page)
    page.get_by_role("link", name="Счета 2030").click()
    page.wait_for_url("**/workspace?*")
    page.evaluate(GIVE, ["drop", ["film.mov"], MAX_BYTES + 1])
    page.locator("#alert", has_text="film.mov").wait_for()
    page.get_by_label("Upload files").set_input_files({"name": "b.txt", "mimeType": "", "buffer": b"One."})
    page.locator(".done", has_text="b.txt").wait_for()
    page.wait_for_load_state()
    page.evaluate(GIVE, ["drop", ["b.txt"], 2])
    page.locator(".done", has_text="b (2).txt").wait_for()
    assert (download(page, "b.txt"), download(page, "a#&+.txt")) == (b"One.", b"First.")
    page.get_by_label("Part of a name").fill("B (")
    with page.expect_navigation():
        press(page, "Find")
    assert page.locator(".entries .title").all_inner_texts() == ["b (2).txt"] and fits(page)

    for _ in range(14):
        restore_points(store).snapshots.take()
    page.get_by_role("link", name="History").click()
    page.locator("li", has_text="Early").get_by_text("Rewind…").click()
    with page.expect_navigation():
        press(page, "Rewind to this snapshot")
    assert page.evaluate("scrollY") > 300 and page.locator(".outcome").bounding_box()["y"] > 0
    assert len([*folder.iterdir()]) == 2 and fits(page)
    with page.expect_navigation():
        press(page, "Undo the rewind")
    assert (folder / "b.txt").read_text() == "One."


def test_no_path_or_link_leads_out_of_the_workspace_and_no_file_is_served_as_a_page(site, store, tmp_path):
    (client, key), workspace = signed_in(site), store.workspaces.live()
    (outside := tmp_path / "outside").mkdir()
    (outside / "private").write_text("Private.")
    (workspace / "out").symlink_to(outside)
    (workspace / "link").symlink_to(outside / "private")
    os.mkfifo(workspace / "pipe")
    ways = (
        "link",
        "out/private",
        "pipe",
        "../../owner.token",
        str(outside / "private"),
        "a\0/b",
        "\0",
        "x" * 5000,
    )
    for path in (*ways, "out", ".."):
        for route in ("/file", "/file/download", "/file/pdf", "/workspace"):
            assert client.get(route, params={"path": path}).status_code == 404, (route, path)

    def upload(name, content=b"New.", path=""):
        return client.post(
            "/workspace", params={"path": path}, data={"key": key}, files={"files": (name, content)}
        )

    assert [upload("link").status_code, upload("../x").status_code, upload("y", path="out").status_code] == [
        303,
        303,
        404,
    ]
    assert [upload("big", bytes(size)).status_code for size in (MAX_BYTES + 1, 2 * MAX_BYTES)] == [400, 413]
    assert sorted(each.name for each in workspace.iterdir()) == ["link", "link (2)", "out", "pipe", "x"]
    assert [each.read_text() for each in outside.iterdir()] == ["Private."]

    for name, kind in (
        ("a.html", "application/octet-stream"),
        ("a.js", "application/octet-stream"),
        ("a.svg", "image/svg+xml"),
    ):
        (workspace / name).write_bytes(SVG)
        headers = client.get(f"/file/download?path={name}").headers
        assert headers["content-type"] == kind and headers["content-disposition"].startswith("attachment")
        assert headers["content-security-policy"].startswith("sandbox;")
        assert client.get(f"/file/pdf?path={name}").status_code == 400


def understated():
    """A small workbook with a part that declares its first size, and unpacks to 600 MB."""
    given, name = zipfile.ZipFile(io.BytesIO(workbook(["a"]))), "[Content_Types].xml"
    with zipfile.ZipFile(saved := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        for each in set(given.namelist()) - {name}:
            book.writestr(each, given.read(each))
        with book.open(name, "w") as part:
            part.writelines([given.read(name), *[bytes(10**6)] * 600])
        book.getinfo(name).file_size, book.getinfo(name).CRC = (
            given.getinfo(name).file_size,
            given.getinfo(name).CRC,
        )
    return saved.getvalue()


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux limits a process's memory.")
def test_a_workbook_that_understates_its_size_is_refused():
    assert "too large" in previews.preview("a.xlsx", io.BytesIO(understated())).text


def test_a_workbook_that_takes_too_long_is_refused(monkeypatch):
    monkeypatch.setattr(previews, "WORKBOOK_SECONDS", 0.01)
    assert "too large" in previews.preview("a.xlsx", io.BytesIO(workbook(["a"]))).text


@pytest.mark.parametrize(
    ("name", "make", "kind", "is_cut"),
    [
        ("a.txt", lambda: ("a" + "語" * 40_000).encode(), "text", True),
        ("a.csv", lambda: ("a,b\n" * 21).encode("utf-16"), "tables", True),
        ("a.csv", lambda: b"a,b\n" * 20, "tables", False),
        ("a.xlsx", lambda: workbook(range(13)), "tables", True),
        ("a.xlsx", lambda: workbook(["a"])[:-300], "none", False),
        ("a.xlsx", lambda: bytes(previews.MAX_WORKBOOK_BYTES) + workbook(["a"]), "none", False),
        ("a.pdf", lambda: RUNS.encode(), "text", False),
        ("a.bin", lambda: bytes(range(256)), "none", False),
    ],
)
def test_a_preview_is_bounded_and_says_when_there_is_more(name, make, kind, is_cut):
    shown = previews.preview(name, io.BytesIO(make()))
    assert (shown.kind, shown.is_cut) == (kind, is_cut)


def test_a_guessed_code_page_can_be_corrected_in_a_preview_and_for_a_suite(site, store):
    data = "input,target\n臺灣最高的山,玉山\n".encode("big5")
    (store.workspaces.live() / "hills.csv").write_bytes(data)
    client, key = signed_in(site)
    guessed = client.get("/file?path=hills.csv").text
    assert "玉山" not in guessed and "path=hills.csv&amp;encoding=big5hkscs" in guessed
    assert "玉山" in client.get("/file?path=hills.csv&encoding=big5hkscs").text
    assert client.get("/file/download?path=hills.csv").content == data
    client.post("/suites", data={"key": key, "encoding": "big5hkscs"}, files={"files": ("hills.csv", data)})
    assert [each.target for each in suites.every_case(store)] == ["玉山"]
