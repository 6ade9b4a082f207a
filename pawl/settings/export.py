"""The `export` section: where branches are pushed. Git's own config would be lost when a repository is rebuilt."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from pydantic import BaseModel, Field, SecretStr, field_validator

from pawl.base.addresses import keeps_secrets

GITHUB_API = "https://api.github.com"

_URL = re.compile(r"(?:https?|ssh|git|file)://\S+")
_SCP_LIKE = re.compile(r"(?:\w[\w.-]*@)?(?P<host>\w[\w.-]*):(?P<path>(?!:|//)[^\s@]+)")


class Destination(BaseModel, frozen=True, extra="forbid"):
    remote: str | None = Field(
        default=None,
        description="A git address or a full path to push to. An address with a password is refused.",
    )
    base: str = Field(default="main", description="The branch that a pull request is opened against.")
    api: str | None = Field(
        default=None,
        description="A server with GitHub's API, such as `https://HOST/api/v3`. A remote on github.com needs none.",
    )
    token: SecretStr | None = Field(
        default=None, description="A token that may write pull requests. It is sent only to the API."
    )

    @field_validator("remote")
    @classmethod
    def _is_an_address(cls, remote: str | None) -> str | None:
        if not remote:
            return None
        if remote.startswith(("/", "~/")):
            return str(Path(remote).expanduser())
        if _URL.fullmatch(remote):
            parts = urlsplit(remote)
            if parts.password or (parts.username and parts.scheme != "ssh"):
                raise ValueError(
                    "it holds credentials, which every process could read. Leave them to git's credential helper"
                )
        elif not _SCP_LIKE.fullmatch(remote):
            raise ValueError("it must be an address such as git@github.com:you/agent.git, or a full path")
        return remote

    @field_validator("base")
    @classmethod
    def _is_a_branch(cls, base: str) -> str:
        if not re.fullmatch(r"\w+(?:[./+-]+\w+)*", base) or ".." in base or "//" in base:
            raise ValueError("it must be the name of a branch, such as main")
        return base

    @field_validator("api")
    @classmethod
    def _keeps_the_token_private(cls, api: str | None) -> str | None:
        if not api:
            return None
        if not (keeps_secrets(api) and api.isprintable()):
            raise ValueError("it must be an https address with no credentials, such as https://HOST/api/v3")
        return api.rstrip("/")

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        text = token.get_secret_value().strip() if token else ""
        if not re.fullmatch(r"[!-~]*", text):
            raise ValueError("it holds characters that no token has")
        return SecretStr(text) if text else None

    @property
    def pulls_url(self) -> str | None:
        """The API's address for this repository's pull requests, if the remote is on a known forge."""
        remote = self.remote or ""
        if scp := _SCP_LIKE.fullmatch(remote):
            host, path = scp["host"].lower(), scp["path"]
        else:
            host, path = urlsplit(remote).hostname or "", urlsplit(remote).path
        api = self.api or (GITHUB_API if host in ("github.com", "ssh.github.com") else None)
        project = re.search(r"(?:^|/)([\w.-]+/[\w.-]+?)(?:\.git)?/*$", path)
        return f"{api}/repos/{project[1]}/pulls" if api and project else None


class ExportSettings(Destination, frozen=True):
    own_source: Destination = Field(
        default=Destination(),
        description="The same for Pawl's own source. It inherits nothing from `[export]`, not even the token.",
    )
