"""Where things are under `PAWL_HOME`."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def from_environment(cls) -> "Home":
        chosen = os.environ.get("PAWL_HOME")
        return cls((Path(chosen).expanduser() if chosen else platformdirs.user_data_path("pawl")).resolve())

    @property
    def settings(self) -> Path:
        return self.path / "pawl.toml"

    @property
    def database(self) -> Path:
        return self.path / "pawl.db"

    @property
    def owner_token(self) -> Path:
        return self.path / "owner.token"

    @property
    def secrets_key(self) -> Path:
        return self.path / "secrets.key"

    @property
    def signing(self) -> Path:
        """The key that signs the record, and the newest signed head."""
        return self.path / "signing"

    def read_owner_token(self) -> str:
        return self.owner_token.read_text().strip()

    @property
    def repository(self) -> Path:
        return self.path / "harness.git"

    @property
    def staging(self) -> Path:
        """The staging clone of Pawl's own source."""
        return self.path / "source.git"

    @property
    def workspace(self) -> Path:
        """A link to the live workspace."""
        return self.path / "workspace"

    @property
    def checkouts(self) -> Path:
        return self.path / "checkouts"

    @property
    def workspaces(self) -> Path:
        return self.path / "workspaces"

    @property
    def temporal_database(self) -> Path:
        return self.path / "temporal.db"

    @property
    def run(self) -> Path:
        return self.path / "run"

    @property
    def logs(self) -> Path:
        return self.path / "logs"
