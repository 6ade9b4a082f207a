import os
import shutil
import socket
import threading
from dataclasses import dataclass
from unittest.mock import create_autospec

import httpx
import pytest
import uvicorn

from pawl.settings.loading import load_settings
from pawl.web.access import Access
from pawl.web.app import create_app
from pawl.web.service import WebPawl
from workers.temporal.control import TemporalControl

SCREENS = {"desktop": {"width": 1200, "height": 800}, "phone": {"width": 360, "height": 700}}
QUIET = ("--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update")
# Or Chromium starts a process for each site, one to spare, and one to draw.
LEAN = ("--disable-site-isolation-trials", "--renderer-process-limit=1", "--in-process-gpu")
# The first five draw each window's toolbar in a renderer. The list replaces Playwright's, so the rest repeats that:
# those that would call other hosts, and those that it needs off.
UNUSED = (
    *(
        "InitialWebUI",
        "WebUIReloadButton",
        "WebUIOmniboxPopup",
        "WebUIOmniboxAimPopup",
        "PreloadTopChromeWebUI",
    ),
    *("MediaRouter", "OptimizationHints", "NetworkTimeServiceQuerying", "PreconnectToSearch", "AimEnabled"),
    *(
        "LensOverlay",
        "SkipListAccountsWithoutGaiaCookies",
        "HttpsUpgrades",
        "HttpsFirstBalancedModeAutoEnable",
    ),
    *("PaintHolding", "DestroyProfileOnBrowserClose", "AvoidUnnecessaryBeforeUnloadCheckSync"),
    *("ThirdPartyStoragePartitioning", "AvoidCorsURLLoaderRestartOnRedirect"),
)


@pytest.fixture(scope="module")
def browser():
    """Not for the session: while Playwright's loop lives, no other can run in this thread."""
    from playwright.sync_api import sync_playwright

    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        missing = "Chromium is not installed. On Debian, `.ci/packages` installs it."
        (pytest.fail if "PAWL_TEST_BROWSER" in os.environ else pytest.skip)(missing)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[*QUIET, *LEAN, f"--disable-features={','.join(UNUSED)}"]
        )


@pytest.fixture
def visit(browser):
    """Opens a link in a new browser profile. No script may fail, and the content policy may refuse nothing."""
    contexts, faults = [], []
    # With no GPU, an animation keeps a core busy.
    cheap = {"reduced_motion": "reduce", "viewport": SCREENS["phone"]}

    def visit(link, **options):
        contexts.append(context := browser.new_context(**cheap | options))
        context.set_default_timeout(90_000)
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
        page.goto(link)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert not faults


@pytest.fixture(params=SCREENS)
def page(request, site, visit):
    """The first page of a new agent, on each size of screen."""
    return visit(site.link(), viewport=SCREENS[request.param])


@dataclass
class Site:
    url: str
    store: object
    control: object

    def link(self):
        return Access(self.store).link(self.url)

    def client(self, **headers):
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, verify=False)

    @property
    def authorization(self):
        return {"Authorization": f"Bearer {self.store.home.read_owner_token()}"}


@pytest.fixture
def site(store, monkeypatch):
    """The console on a real port, with no Pawl behind it: what it would tell Temporal is only noted."""
    monkeypatch.setattr("pawl.service.connection.running", lambda home: True)
    control = create_autospec(TemporalControl, instance=True)
    agent = WebPawl(store, load_settings(store.home, {"gate": {"starter": False}}), control)
    server = uvicorn.Server(
        uvicorn.Config(create_app(agent), log_config=None, ws="none", timeout_graceful_shutdown=1)
    )
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each response waits 40 ms.
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield Site(f"http://127.0.0.1:{listener.getsockname()[1]}", store, control)
        server.should_exit = True
        thread.join()
