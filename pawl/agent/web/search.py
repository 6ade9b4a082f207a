"""Asking the owner's search provider. The model chooses the words, and nothing else of the request."""

import html
import re

from pydantic import AliasChoices, BaseModel, Field, ValidationError

from pawl.agent.web.client import Client, Request, deadline, exchange
from pawl.agent.web.guard import Unreachable
from pawl.store.access.network import Search, host_of, parse_url

MAX_RESULTS = 8
MAX_SNIPPET_CHARS = 400

_REMEDIES = {
    ("searxng", 403): "Your owner must add `json` to `search.formats` in its settings.",
    ("brave", 401): "Your owner must check the key.",
    ("brave", 422): "Shorten the query, or have your owner check the key.",
}


class _Result(BaseModel):
    url: str = ""
    title: str | None = None
    snippet: str | None = Field(default=None, validation_alias=AliasChoices("content", "description"))


class _Results(BaseModel):
    results: list[_Result]


class _Brave(BaseModel):
    type: str
    web: _Results = _Results(results=[])


async def search(web: Client, provider: Search, key: str | None, query: str) -> str:
    request = _request(provider, key, query)
    async with deadline(request.url):
        locate = web.guard.locate if provider.local else web.guard.public
        response = (await exchange(request, await locate(host_of(request.url)))).scrubbed(web.scrub)
    if response.status != 200:
        remedy = _REMEDIES.get((provider.provider, response.status), "Try again later.")
        raise Unreachable(f"The search provider answered with status {response.status}. {remedy}")
    try:
        if provider.provider == "brave":
            found = _Brave.model_validate_json(response.body).web
        else:
            found = _Results.model_validate_json(response.body)
    except ValidationError:
        raise Unreachable(
            "The search provider's answer was not a list of results. Your owner must check its address."
        ) from None
    shown = (
        f"{_short(each.title)}\n{each.url}\n{_short(each.snippet)}".strip()
        for each in found.results[:MAX_RESULTS]
    )
    return "\n\n".join(shown) or "Nothing was found."


def _request(provider: Search, key: str | None, query: str) -> Request:
    base, headers = parse_url(provider.url), [("Accept", "application/json")]
    if provider.provider == "brave":
        url = (base / "res/v1/web/search").with_query(q=query, count=MAX_RESULTS)
        return Request(url, headers=[*headers, ("X-Subscription-Token", key or "")])
    url = (base if base.name == "search" else base / "search").with_query(q=query, format="json")
    return Request(url, headers=[*headers, ("Authorization", f"Bearer {key}")] if key else headers)


def _short(text: str | None) -> str:
    """A title or snippet, shortened and without the tags that providers put around matched words."""
    plain = html.unescape(re.sub(r"</?(strong|b|em)>", "", text or ""))
    return " ".join(plain.split())[:MAX_SNIPPET_CHARS]
