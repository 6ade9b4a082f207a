"""Pull requests, through GitHub's REST API."""

from dataclasses import dataclass
from typing import Any, TypeVar

import httpx2
from pydantic import BaseModel, SecretStr, TypeAdapter, ValidationError

from pawl.base.errors import NotReady
from pawl.base.wording import shorten

T = TypeVar("T")

API_VERSION = "2022-11-28"
TIMEOUT_SECONDS = 30


class _Head(BaseModel):
    ref: str
    sha: str


class _Pull(BaseModel):
    html_url: str
    state: str
    head: _Head


class _Refusal(BaseModel):
    message: str
    errors: list[dict[str, Any] | str] = []


@dataclass(frozen=True)
class PullRequests:
    url: str
    """Ends in `/repos/OWNER/NAME/pulls`."""
    token: SecretStr
    section: str

    def find(self, branch: str, commit: str) -> str | None:
        """The branch's open pull request, or one for this very commit that was merged or turned down."""
        owner = self.url.split("/")[-3]
        response = self._send("GET", params={"head": f"{owner}:{branch}", "state": "all", "per_page": 100})
        for pull in self._read(response, list[_Pull]):
            # GitHub ignores a filter that it cannot resolve, and lists every pull request.
            if pull.head.ref == branch and (pull.state == "open" or pull.head.sha == commit):
                return pull.html_url
        return None

    def open(self, branch: str, commit: str, base: str, title: str, body: str) -> str:
        response = self._send("POST", json={"head": branch, "base": base, "title": title, "body": body})
        if response.status_code == 422 and (raced := self.find(branch, commit)):
            return raced
        return self._read(response, _Pull).html_url

    def _send(self, method: str, **content: Any) -> httpx2.Response:
        headers = {
            "Authorization": f"Bearer {self.token.get_secret_value()}",
            "Accept": "application/vnd.github+json",
            "X-GitHub-Api-Version": API_VERSION,
            "User-Agent": "pawl",
        }
        # Plain http is only for loopback, where a proxy from the environment would get to read the token.
        proxied = self.url.startswith("https:")
        try:
            return httpx2.request(
                method, self.url, headers=headers, timeout=TIMEOUT_SECONDS, trust_env=proxied, **content
            )
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            cause = f"{self.url} did not answer ({type(error).__name__})"
            raise self._failure(cause, f"Check the connection and `{self.section}.api`") from None

    def _read(self, response: httpx2.Response, shape: type[T]) -> T:
        status = response.status_code
        try:
            if response.is_success:
                return TypeAdapter(shape).validate_json(response.content)
            refusal = _Refusal.model_validate_json(response.content)
            details = [each.get("message", "") if isinstance(each, dict) else each for each in refusal.errors]
            said = ": ".join(map(str, filter(None, [refusal.message, *details])))
        except ValidationError:
            said = "not in the form of GitHub's API"
        if status == 429 or status >= 500 or "rate limit" in said:
            remedy = "Wait a while"
        elif status in (401, 403, 404):
            remedy = f"Check that `{self.section}.token` may write this repository's pull requests"
        else:
            remedy = f"Check `remote`, `base` and `api` under [{self.section}]"
        said = shorten(said.replace(self.token.get_secret_value(), "[token]"), 300)
        raise self._failure(f"{self.url} answered {status} ({said})", remedy)

    def _failure(self, cause: str, remedy: str) -> NotReady:
        return NotReady(
            f"The branch is pushed, but has no pull request: {cause}. {remedy}, then export again."
        )
