"""Shows Pawl's own messages on a page. They are written for a terminal, and many are stored.

A command that the console has a page or a button for becomes a link to that, and an id becomes a name. Any other
command stays, as code.
"""

import re
from functools import cached_property
from urllib.parse import quote, urlencode

from markupsafe import Markup, escape
from sqlalchemy.exc import DatabaseError

from pawl.base.errors import PawlError
from pawl.base.wording import inert, shorten
from pawl.store.store import Store
from pawl.store.versions.names import VersionNames

_CHANGE = r"change-[0-9a-f]{12}"
_PIECE = re.compile(
    rf"(?P<verb>\b(?:[Rr]un|with) )?`(?P<code>[^`\n]+)`|(?P<change>\b{_CHANGE}\b)"
    r"|\b[Vv]ersion (?P<version>[0-9a-f]{12})\b|(?P<weakness>(?<=the cases of )[a-z_]+-[0-9a-f]{8}\b)"
    r"|(?P<case>(?<=[Mm]ust-pass case) [0-9a-f]{12,})"
    r"|(?:(?P<passing>\b[Pp]ass|\badd) )?"
    r"(?P<option>--(?:skip-unsupported|input-column|target-column|encoding|replace)\b)"
)
_OPTIONS = {
    "--skip-unsupported": "Leave out cases that cannot be run",
    "--input-column": "Column of requests",
    "--target-column": "Column of answers",
    "--encoding": "Encoding",
    "--replace": "Replace a skill of the same name",
}
_OF_A_CHANGE = {
    "show": None,
    "approve": "Approve",
    "reject": "Reject",
    "cancel": "Cancel",
    "rollback --only": "Roll back",
}
_PLACES: dict[str, tuple[str, str | None]] = {
    r"changes|show\b(?!.*--json).*": ("/changes", None),
    r"approve|reject|cancel|rollback": ("/changes", ""),
    r"harness upgrade": ("/seed", "Test it"),
    r"harness upgrade --dry-run": ("/seed", None),
    r"versions": ("/lineage", None),
    r"improve --weakness \S+": ("/weaknesses", "Try a fix"),
    r"improve": ("/changes", "Start a change"),
    r"weaknesses dismiss \S+": ("/weaknesses", "Dismiss"),
    r"weaknesses restore \S+": ("/weaknesses?show=dismissed", "Restore"),
    r"weaknesses( --dismissed)?": ("/weaknesses", None),
    r"suite add\b.*": ("/suites", "Add a suite"),
    r"suite widen\b.*": ("/suites", "Write more like these"),
    r"suite write\b.*": ("/complaints", "Write cases"),
    r"eval\b(?!.*--model).*": ("/suites", "Run it"),
    r"suite (review|show|list)\b.*": ("/suites", None),
    r"rule (list|add|remove|confirm|edit)\b.*": ("/rules", None),
    r"skill (list|add|remove)\b.*": ("/skills", None),
    r"package (list|add|remove)\b.*": ("/packages", None),
    r"resume": ("/initiative", "Resume"),
    r"initiative on": ("/initiative", "Turn on"),
    r"initiative off": ("/initiative", "Turn off"),
    r"initiative stop": ("/initiative", "Stop"),
    r"initiative\b.*": ("/initiative", None),
    r"feedback\b.*": ("/chat", "Bad reply"),
    r"stop": ("/chat", "Stop"),
    r"conversations|chat|files\b.*": ("/chat", None),
    r"snapshot (list|points)": ("/workspace/history", None),
    r"schedule (list|add|show|run|cancel)\b.*": ("/schedules", None),
    r"actions|spend|status": ("/", None),
}
"""For each command, the page and the button that do its job. An empty button is named as the command is."""
_ANCHOR = (
    "The anchor is a fixed, earlier version. Each change is compared with it too, so that slow drift shows."
)


class Messages:
    def __init__(self, store: Store) -> None:
        self._store = store

    def shown(self, text: str) -> Markup:
        text, parts, at = inert(text), list[str](), 0
        for found in _PIECE.finditer(text):
            before = text[: found.start()]
            opens = not before.strip() or before.endswith((". ", "? ", "\n"))
            parts += [text[at : found.start()], self._piece(found, opens)]
            at = found.end()
        explained = f" {_ANCHOR}" if re.search(r"\bthe anchor\b", text) else ""
        return Markup().join([*parts, text[at:], explained])

    def _piece(self, found: re.Match[str], opens: bool) -> str:
        """`opens` says that it begins a sentence."""
        if found["code"]:
            verb = found["verb"] or ""
            if (place := self._place(found["code"])) is None:
                return Markup("{}<code>{}</code>").format(verb, found["code"])
            href, page, button = place
            verb = {"with ": "with " if button else "on ", "": ""}.get(verb, "use " if button else "see ")
            link = _link(href, f"“{button}” on {page}" if button else page, opens and not verb)
            return escape(verb.capitalize() if opens else verb) + link
        if found["change"] and (name := self._change(found["change"])):
            return _link(f"/changes/{found['change']}", name, opens)
        if found["version"] and (name := self._version(found["version"])):
            return _link("/lineage", name, opens)
        if found["option"]:
            verb = "use " * bool(found["passing"])
            return f"{verb.capitalize() if opens else verb}“{_OPTIONS[found['option']]}”"
        return "another weakness" if found["weakness"] else "" if found["case"] else found[0]

    def _place(self, code: str) -> tuple[str, str, str | None] | None:
        """The address and the name of the page that does a command's job, and its button."""
        if (command := code.removeprefix("pawl ")) == code:
            return None
        if found := re.fullmatch(rf"({'|'.join(_OF_A_CHANGE)}) ({_CHANGE})( --despite-harm)?", command):
            button = "Adopt despite the harm" if found[3] else _OF_A_CHANGE[found[1]]
            return f"/changes/{found[2]}", f"the page of {self._change(found[2]) or 'the change'}", button
        if (found := re.fullmatch(r"package add ([^A-Z-].*)", command)) and " --" not in command:
            return f"/packages?{urlencode({'add': found[1]})}", "the Packages page", f"Add {found[1]}"
        if found := re.fullmatch(r"suite review (?!NAME)['\"]?(\w[\w .-]*?)['\"]?( --show-sealed)?", command):
            return f"/suites/{quote(found[1])}", f"the page of {found[1]}", None
        if found := re.fullmatch(r"rollback ([0-9a-f]{12})", command):
            return (
                f"/versions/{found[1]}/restore",
                f"the page of {self._version(found[1]) or 'that version'}",
                "Make it live",
            )
        for pattern, (href, button) in _PLACES.items():
            if re.fullmatch(pattern, command):
                page = re.split("[/?]", href)[1].capitalize() or "Overview"
                named = command.replace("rollback", "roll back").capitalize() if button == "" else button
                return href, f"the {page} page", named
        return None

    def conversation(self, name: str) -> str:
        """A scheduled task's conversation is named after the task's id, so say what the task does."""
        task = self._store.tasks.find(name)
        return f"Task: {shorten(task.job.prompt or task.job.command or '', 40)}" if task else name

    def _change(self, change_id: str) -> str | None:
        try:
            return f"change #{self._store.changes.get(change_id).number}"
        except (
            PawlError,
            DatabaseError,
        ):  # The message may be that there is none, or that the database is down.
            return None

    def _version(self, prefix: str) -> str | None:
        try:
            name = self.versions.of(self._store.versions.resolve(prefix))
        except (PawlError, DatabaseError):
            return None
        return "the seed version" if name == "seed" else f"version {name}"

    @cached_property
    def versions(self) -> VersionNames:
        return VersionNames(self._store)


def _link(href: str, text: str, capital: bool) -> Markup:
    return Markup('<a href="{}">{}</a>').format(href, text[0].upper() + text[1:] if capital else text)
