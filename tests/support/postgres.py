"""A throw-away PostgreSQL server on a free loopback port.

with Postgres() as server:
    url = server.new_database()
    server.kill()
    server.start()
"""

import contextlib
import itertools
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any, Self

import psutil

from pawl.settings.database import DatabaseUrl
from pawl.store.db.database import Database
from pawl.store.processes import free_ports

START_SECONDS = 90
OWNER = "pawl"
"""Owns the databases and has no other right, as a hosted server's user would."""


def find_programs() -> Path | None:
    """The folder of the server's programs, which Debian keeps off the PATH."""
    if on_path := shutil.which("initdb"):
        return Path(on_path).resolve().parent
    installed = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((each.parent for each in installed), key=lambda each: float(each.parent.name), default=None)


def superuser_connection(url: str) -> Any:
    """To a database of a `Postgres`."""
    import psycopg  # Slow to import, and every test process imports this file.

    return psycopg.connect(url, user="admin", autocommit=True)


class Postgres:
    def __init__(self, folder: Path | None = None, **settings: str) -> None:
        """Its files go under `folder`, which all users must be able to enter. `settings` are the server's.

        Without `fsync="on"`, a commit outlasts a kill of the server but not one of the machine.
        """
        programs = find_programs()
        assert programs, "PostgreSQL is not installed."
        self._programs, self._numbers = programs, itertools.count(1)
        self._process: subprocess.Popen[bytes] | None = None
        self._has_template = False
        self.folder = Path(tempfile.mkdtemp(prefix="pawl-postgres-", dir=folder))
        self.log = self.folder / "log"
        self.password = secrets.token_hex(12)
        [self.port] = free_ports(None)
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": str(self.port),
            "unix_socket_directories": "",
            "fsync": "off",
            "shared_buffers": "32MB",
            "dynamic_shared_memory_type": "mmap",  # In its folder, so that a kill leaves nothing elsewhere.
            **settings,
        }
        self._as: dict[str, Any] = {"cwd": self.folder, "env": {"LC_ALL": "C"}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            (self.folder / "password").write_text(self.password)
            (self.folder / "password").chmod(0o644)
            options = ["--username=admin", "--pwfile=password", "--auth=md5", "--encoding=UTF8", "--no-sync"]
            made = subprocess.run(
                [self._programs / "initdb", *options, "data"], capture_output=True, text=True, **self._as
            )
            assert made.returncode == 0, made.stderr
            self.start()
            self.administer(f"CREATE ROLE {OWNER} LOGIN PASSWORD '{self.password}'")
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def url(self, database: str) -> str:
        return f"postgresql://{OWNER}:{self.password}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        """On the same port and data as before. Returns once it takes connections."""
        import psycopg

        if not self.running:
            options = [f"--{name}={value}" for name, value in self._settings.items()]
            with self.log.open("ab") as log:
                self._process = subprocess.Popen(
                    [self._programs / "postgres", "-D", "data", *options], stdout=log, stderr=log, **self._as
                )
        deadline = time.monotonic() + START_SECONDS
        while self.running and time.monotonic() < deadline:
            with contextlib.suppress(psycopg.OperationalError):
                self.administer("SELECT 1")
                return
            time.sleep(0.03)
        raise AssertionError(f"PostgreSQL did not start:\n{self.log.read_text()[-2000:]}")

    def kill(self) -> None:
        """SIGKILL for all its processes. The next start recovers from the write-ahead log."""
        if not (self._process and self.running):
            return
        self._process.send_signal(signal.SIGSTOP)  # So that it starts no more.
        children = psutil.Process(self._process.pid).children()
        for child in children:
            with contextlib.suppress(psutil.Error):
                child.kill()
        for child in children:
            with contextlib.suppress(psutil.Error):
                while child.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.005)
        self._process.kill()
        self._process.wait()

    def stop(self) -> None:
        """In order, as an administrator would."""
        if self._process and self.running:
            self._process.send_signal(signal.SIGINT)
            self._process.wait()

    def close(self) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def new_database(self, *, migrated: bool = True) -> str:
        """The URL of one with no agent. It has Pawl's tables if `migrated`, and else nothing."""
        if migrated and not self._has_template:
            self.administer(f"CREATE DATABASE migrated OWNER {OWNER}")
            Database(DatabaseUrl.parse(self.url("migrated"))).close()
            self._has_template = True
        name, template = f"pawl{next(self._numbers)}", "migrated" if migrated else "template0"
        self.administer(f"CREATE DATABASE {name} OWNER {OWNER} TEMPLATE {template}")
        return self.url(name)

    def drop(self, url: str) -> None:
        if self.running:
            self.administer(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def administer(self, statements: str, database: str = "postgres") -> list[Any]:
        """Run SQL as the superuser."""
        with superuser_connection(self.url(database)) as connection:
            cursor = connection.execute(statements.encode())
            return list(cursor) if cursor.description else []
