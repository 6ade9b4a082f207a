"""The `turn` that a harness is handed, and the forking of a process for each round. Standard library only.

This runs beside untrusted code, so it enforces nothing: it only speaks the broker's protocol.
"""

import marshal
import os
import sys

TYPE_CHECKING = False  # Every turn starts a new Python, so a slow import is paid for again and again.
if TYPE_CHECKING:
    from typing import Any

PROTOCOL = 1


class BrokerError(Exception):
    """The broker, or the model's server, refused this call. The round may go on."""


class _Json:
    """`json.dumps` and `json.loads` from their C core. Importing `json` takes as long as starting Python."""

    # What the core's scanner reads from a `JSONDecoder`.
    strict, object_hook, object_pairs_hook = True, None, None
    parse_int, parse_float, parse_constant = int, float, float

    @staticmethod
    def dumps(value: object) -> str:
        try:
            core = __import__("_json")
            encode = core.make_encoder(
                {}, None, core.encode_basestring_ascii, None, ": ", ", ", False, False, True
            )
            return "".join(encode(value, 0))
        except Exception:  # The core is private, so it may differ. If the value is at fault, `json` says how.
            import json

            return json.dumps(value)

    @classmethod
    def loads(cls, text: str) -> "Any":
        try:
            return __import__("_json").make_scanner(cls)(text, 0)[0]
        except Exception:
            import json

            return json.loads(text)


class Turn:
    round: int
    """Counts from 0. `step` is called once a round until it replies."""
    context_tokens: int
    """The size of the model's context window."""
    summary_tokens: int
    """The same for the model that `compact` calls."""
    small_model: bool
    """A long list of tools harms the model."""
    web: bool
    """The owner has opened some of the web."""

    _ended: int
    """A byte written here tells the parent process that the round has ended and the turn goes on."""

    def __init__(self) -> None:
        # The protocol moves to private descriptors, so that a stray `print` cannot corrupt it.
        self._input, self._output = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        hello = self._call("hello", protocol=PROTOCOL)
        self.round, self.context_tokens = hello["round"], hello["context_tokens"]
        self.summary_tokens = hello["summary_tokens"]
        self.small_model, self.web = hello["small_model"], hello["web"]

    def history(self, before: int | None = None, limit: int = 100) -> "Any":
        """One page of the conversation as it stood when this round began: `entries` and `before`."""
        return self._call("history", before=before, limit=limit)

    def context(self, before: int | None = None, limit: int = 500) -> "Any":
        """As `history`, back to the newest `summary` only. It adds this turn's `message`, and each entry's `at`."""
        return self._call("context", before=before, limit=limit)

    def compact(self, messages: list["Any"], system: str, through: int, kept: list[str]) -> "Any":
        """Store the model's answer as the summary of all up to the entry at `through`, with `kept` beside it.

        Returns the summary, or None if the model wrote none. Nothing is stored then.
        """
        return self._call(
            "compact", request={"messages": messages, "system": system}, through=through, kept=kept
        )

    def recall(self, query: str) -> "Any":
        """What memory holds on this, or "". It joins `context` as a `recalled` entry, and is no tool call."""
        return self._call("recall", query=query)

    def tools(self, everything: bool = False) -> "Any":
        """Each tool's `name`, `description` and `input_schema`: built-in ones first, then by name.

        `everything` adds those that are left to `find_tools`, and gives each tool its `group`, and `own` if
        it comes from `tools/`.
        """
        return self._call("tools", everything=everything)

    def rules(self) -> "Any":
        """The owner's rules, oldest first: each one's `text`, the `request` that it was about and an `example`.

        `shown` says whether Pawl shows it to the model in this turn, if the choice is left to Pawl. For a small
        model, `english` translates it, and `everywhere` is false if it is about one subject. The embedded model gives
        its `closeness` to the turn's message.
        """
        return self._call("rules")

    def related(self, texts: list[str]) -> "Any":
        """The places of up to three texts that bear on this turn's message, the nearest first."""
        return self._call("related", texts=texts)

    def model(
        self,
        messages: list["Any"],
        system: str = "",
        tools: list["Any"] | None = None,
        max_tokens: int | None = None,
        work: str = "chat",
        rules: list[int] | None = None,
        greedy: bool = False,
    ) -> "Any":
        """Call the model that `routing.toml` names for `work`. Returns `content`, `stop` and `stop_detail`.

        Pawl adds the owner's rules: those at the places in `rules`, or else its own choice. An empty list leaves
        them out, except from `chat`. `greedy` asks for the likeliest answer, where the model lets one choose.
        """
        request = {"messages": messages, "system": system, "tools": tools or [], "max_tokens": max_tokens}
        return self._call("model", request={**request, "greedy": greedy}, work=work, rules=rules)

    def tool(self, name: str, arguments: dict[str, "Any"], call_id: str = "") -> "Any":
        """Run a tool. Returns `content` and `is_error`, and the `encoding` of a file that is not in UTF-8."""
        return self._call("tool", name=name, input=arguments, call_id=call_id)

    def reply(self, text: str) -> None:
        """Answer and end the turn. Nothing after this call runs."""
        self._call("reply", text=text)

    def _call(self, op: str, **arguments: "Any") -> "Any":
        self._output.write(_Json.dumps({"op": op, **arguments}) + "\n")
        self._output.flush()
        if op == "end":
            os.write(self._ended, b".")
            os._exit(0)
        line = self._input.readline()
        if not line:
            os._exit(0)
        answer = _Json.loads(line)
        if "error" in answer:
            raise BrokerError(answer["error"])
        return answer["result"]


def _use_compiled_code(compiled: dict[str, bytes]) -> None:
    """Have the harness's imports take the code that was compiled for them earlier."""
    # `importlib.machinery` has the same class, and is slow to import.
    loader = getattr(sys.modules.get("_frozen_importlib_external"), "SourceFileLoader", None)
    if loader is None:
        return
    from_source = loader.get_code

    def get_code(self: "Any", name: str) -> "Any":
        return marshal.loads(compiled[self.path]) if self.path in compiled else from_source(self, name)

    loader.get_code = get_code


def _fork_rounds() -> int:
    """Fork a process for each round, and return in it. The parent runs no harness code, so all start alike.

    It exits as a round did that failed, and after one that left a file or a process, which the next must not find.
    """
    clean = _traces()
    while True:
        has_ended, ended = os.pipe()
        if (round_ := os.fork()) == 0:
            os.close(has_ended)
            return ended
        code = os.waitstatus_to_exitcode(os.waitpid(round_, 0)[1])
        os.write(ended, b"!")
        if os.read(has_ended, 1) != b"." or _traces() != clean:
            os._exit(code if code >= 0 else 128 - code)
        os.close(has_ended)
        os.close(ended)


def _traces() -> object:
    tmp = os.stat("/tmp")  # noqa: PTH116
    return tmp.st_mode, os.listdir("/tmp"), [name for name in os.listdir("/proc") if name.isdigit()]  # noqa: PTH208


def main(entry: str, compiled: dict[str, bytes]) -> None:
    __import__("_json")
    _use_compiled_code(compiled)
    sys.modules["pawl_turn"] = sys.modules[__name__]
    sys.path.append("/harness")
    Turn._ended = _fork_rounds()
    turn = Turn()
    __import__(entry)
    sys.modules[entry].step(turn)
    turn._call("end")
