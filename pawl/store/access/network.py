"""The hosts that the owner lets the agent reach, and the search provider. With no entry there is no network."""

import re
from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, Field
from yarl import URL

from pawl.base import addresses
from pawl.base.errors import BadInput
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.store import Store

WEB_PORTS = (80, 443)
BRAVE = "https://api.search.brave.com"
_HEADER_NAME = re.compile(r"[A-Za-z0-9_-]{1,100}")
_LABELS = re.compile(r"([a-z0-9_-]{1,63}\.){0,126}[a-z0-9_-]{1,63}")


class Rule(BaseModel, frozen=True):
    secret: str | None = None
    header: str = "Authorization"
    """`Authorization` carries the secret as a bearer token, unless its value names a scheme."""


class Search(BaseModel, frozen=True):
    provider: Literal["searxng", "brave"]
    url: str
    secret: str | None = None
    local: bool = Field(default=False, description="The owner runs it at an address that is not public.")


class Network:
    def __init__(self, store: Store) -> None:
        self._vault = store.vault
        self._rules = Documents(store.db, store.record, collections.NETWORK_RULES, Rule)
        self._search = Documents(store.db, store.record, collections.SEARCH_PROVIDER, Search)

    def allow(self, given: str, secret: str | None = None, header: str | None = None) -> str:
        """Add a host or a pattern to the allowlist. Returns the entry as it is listed."""
        host, port = _parse_pattern(given)
        pattern = entry_for(host, port)
        if is_private(host):
            raise BadInput(
                f"{host} is not a public address, and the agent never reaches those. Name another."
            )
        if header is not None and not (secret and _HEADER_NAME.fullmatch(header)):
            raise BadInput("--header names the header for --secret, as in `--secret key --header X-Api-Key`.")
        if secret:
            if "*" in pattern:
                raise BadInput("A secret goes to one host. Name it in full, without `*`.")
            bound = {
                to.lower() for each in self._vault.listed() if each.name == secret for to in each.bound_to
            }
            if not (bound & _host_bindings(host, port) or any(to.startswith("tool:") for to in bound)):
                raise BadInput(
                    f"No secret {secret!r} is bound to that host or to a tool. "
                    f"Run `pawl secret set {secret} --for host:{host}`."
                )
        self._rules.put(pattern, Rule(secret=secret, header=header or Rule().header))
        return pattern

    def deny(self, given: str) -> tuple[str, str | None]:
        """Remove an entry from the allowlist. Returns it, and any wider entry that still allows the host."""
        host, port = _parse_pattern(given)
        pattern = entry_for(host, port)
        removed, rules = self._rules.remove(pattern), self.rules()
        wider = next((each for each in _patterns(host, port) if each in rules), None)
        if not removed and wider:
            raise BadInput(f"{pattern} is allowed by the entry {wider}. Deny that entry instead.")
        if not removed:
            raise BadInput(f"{pattern} is not on the list. `pawl network list` shows what is.")
        return pattern, wider

    def rules(self) -> dict[str, Rule]:
        return self._rules.all()

    def rule_for(self, host: str, port: int) -> Rule | None:
        """The rule of the narrowest entry that allows this host and port."""
        rules = self.rules()
        return next((rules[each] for each in _patterns(host, port) if each in rules), None)

    def credential(self, host: str, port: int, tool: str) -> tuple[str, str] | None:
        """The header that carries a secret to this host, if the owner bound one to the host or to the tool."""
        rule = self.rule_for(host, port) or Rule()
        usable = _host_bindings(host, port) | ({f"tool:{tool}"} if rule.secret else set())
        for listed in self._vault.listed():
            binding = next((each for each in listed.bound_to if each.lower() in usable), None)
            if binding and rule.secret in (None, listed.name):
                value = self._vault.reveal(listed.name, binding).strip()
                bare = rule.header.lower() == "authorization" and " " not in value
                return rule.header, f"Bearer {value}" if bare else value
        return None

    def search(self) -> Search | None:
        return self._search.get("provider")

    def set_search(self, search: Search | None) -> None:
        if search is None:
            self._search.remove("provider")
            return
        if is_private(host_of(parse_url(search.url))) and not search.local:
            raise BadInput(
                f"{search.url} is not a public address. If it is a server of your own, add --local."
            )
        if search.secret:
            self._vault.reveal(search.secret, "tool:web_search")
        elif search.provider == "brave":
            raise BadInput(
                "Brave needs a key. Run `pawl secret set brave --for tool:web_search`, and add --secret brave."
            )
        self._search.put("provider", search)


def parse_url(text: str) -> URL:
    """Parse an http or https URL and normalise its host, so that the spelling checked is the one used."""
    try:
        url = URL(text.strip())
        if url.scheme not in ("http", "https") or not url.raw_host or not url.port:
            raise ValueError("it must start with http:// or https:// and name a host")
        if url.raw_user is not None or url.raw_password is not None:
            raise ValueError("it holds a user or a password, which belong in `pawl secret set`")
        host = url.raw_host.lower().removesuffix(".")
        if not (address := addresses.literal(host)) and not _LABELS.fullmatch(host):
            raise ValueError("its host is not a name")
        return url.with_host(str(address or host)).with_fragment(None)
    except (ValueError, IndexError) as error:  # yarl raises the second for stray brackets.
        raise BadInput(f"That is not a web address: {str(error)[:200]}.") from error


def host_of(url: URL) -> str:
    assert url.raw_host
    return url.raw_host


def port_of(url: URL) -> int:
    assert url.port
    return url.port


def entry_for(host: str, port: int) -> str:
    """The allowlist entry for exactly this host and port."""
    name = f"[{host}]" if ":" in host else host
    return name if port in WEB_PORTS else f"{name}:{port}"


def _parse_pattern(given: str) -> tuple[str, int]:
    """Parse an entry into host and port. People paste whole URLs, so those pass if they have no path."""
    scheme, _, rest = given.strip().rpartition("://")
    if rest.count(":") > 1 and addresses.literal(rest):
        rest = f"[{rest}]"
    wild = rest == "*" or rest.startswith(("*.", "*:"))
    try:
        url = parse_url(f"{scheme or 'https'}://{'any' + rest[1:] if wild else rest}")
        if url.raw_path_qs != "/":
            raise BadInput("A host is allowed whole, not by path.")
    except BadInput as error:
        raise BadInput(
            f"{error} Give a host such as example.com, *.example.com or example.com:8443."
        ) from error
    return "*" + host_of(url).removeprefix("any") if wild else host_of(url), port_of(url)


def _patterns(host: str, port: int) -> Iterator[str]:
    """All the entries that would allow this host and port, narrowest first."""
    yield entry_for(host, port)
    labels = [] if addresses.literal(host) else host.split(".")
    for start in range(1, len(labels)):
        yield entry_for(".".join(["*", *labels[start:]]), port)
    yield entry_for("*", port)


def _host_bindings(host: str, port: int) -> set[str]:
    return {f"host:{host}", f"host:{host}:{port}"}


def is_private(host: str) -> bool:
    """Whether the host is private, by its spelling alone. A name is resolved and checked each time it is used."""
    address = addresses.literal(host)
    return not addresses.is_public(address) if address else host.rpartition(".")[2] == "localhost"
