"""Where a home's record is, as far as that shows without a server."""

import subprocess
import sys

import pytest

from pawl.base.errors import BadInput, NotReady
from pawl.base.home import Home
from pawl.settings.database import DatabaseUrl, configured_url
from pawl.settings.loading import load_settings
from pawl.store.store import Store

URL = "postgresql://pawl:s3cr3t%40word@db.invalid:5433/agent"


@pytest.mark.parametrize(
    "url",
    [
        "mysql://pawl:s3cr3t@db.invalid/agent",
        "postgresql://pawl:a@s3cr3t@db.invalid/agent",
        "postgresql://pawl:s3cr3t@db.invalid",
        "postgresql://pawl:s3cr3t/agent",
        "postgresql://pawl:s3cr3t@db.invalid:99999/agent",
        "postgresql://db.invalid:5432/agent?password=a@s3cr3t/b?host=c",
        "host=db.invalid password=s3cr3t",
    ],
)
def test_a_wrong_url_is_refused_and_not_quoted(tmp_path, url):
    for read in (configured_url, load_settings):
        with pytest.raises(BadInput, match=r"`database.url`.* postgresql://USER") as refusal:
            read(Home(tmp_path, url))
        assert "s3cr3t" not in str(refusal.value)


@pytest.mark.parametrize(
    ("url", "hosts"),
    [
        (URL, ("db.invalid",)),
        ("postgres://pawl:s3cr3t@[2001:db8::1]/agent", ("2001:db8::1",)),
        ("postgresql:///agent?host=/run/postgresql&password=s3cr3t", ()),
        ("postgresql://pawl:s3cr3t@/agent?host=a.invalid:1&host=b.invalid:2", ("a.invalid", "b.invalid")),
        ("postgresql://pawl:s3cr3t@a.invalid/agent?hostaddr=192.0.2.1", ("a.invalid", "192.0.2.1")),
    ],
)
def test_a_url_gives_its_hosts_and_never_shows_its_password(tmp_path, url, hosts):
    parsed, home = DatabaseUrl.parse(url), Home(tmp_path, url)
    assert parsed.hosts == hosts
    assert "s3cr3t" not in f"{parsed} {parsed!r} {home!r} {load_settings(home)!r}"


def test_the_variable_wins_over_the_file_and_reaches_no_other_home(tmp_path, monkeypatch):
    own, other = Home(tmp_path / "own"), Home(tmp_path / "other")
    own.path.mkdir()
    own.settings.write_text('unknown = 1\n[database]\nurl = "postgresql://file.invalid/agent"')
    assert configured_url(own).hosts == ("file.invalid",)
    monkeypatch.setenv("PAWL_HOME", str(own.path))
    monkeypatch.setenv("PAWL_DATABASE__URL", URL)
    assert configured_url(Home.from_environment()).hosts == ("db.invalid",)
    assert (configured_url(other), load_settings(other).database.url) == (None, None)


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_url_on_a_home_with_a_record_starts_no_empty_agent(store):
    token = store.home.read_owner_token()
    for attempt in (Store.open, Store.create):
        with pytest.raises(NotReady, match=r"pawl backup .*pawl restore"):
            attempt(store.home.with_database(f"postgresql:///agent?host={store.home.path}"))
    assert store.home.read_owner_token() == token


@pytest.mark.parametrize("database", ["sqlite"])
def test_sqlite_imports_no_driver_and_opens_with_unreadable_settings(store):
    store.home.settings.write_text("[database")
    program = (
        "import sys; from pawl.store.store import Home, Store; "
        "Store.open(Home.from_environment(sys.argv[1])).history.search('a', 'owner', 1); "
        "sys.exit('psycopg' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program, store.home.path], check=False).returncode == 0
