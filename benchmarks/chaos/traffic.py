"""People who write to the agent, through the Python client and the webhook, and what each was told."""

import asyncio
import base64
import contextlib
import json
import random
import threading
import time
import urllib.request
from dataclasses import dataclass, field
from email.message import Message
from typing import Any

from benchmarks.chaos import script
from benchmarks.chaos.journal import Journal, describe
from benchmarks.chaos.serving import Response, serve
from pawl.channels.transports.webhook import sign
from pawl.client import Client
from pawl.store.channels.pairing import Pairing
from pawl.store.channels.registry import Channels
from pawl.store.conversations.turns import conversation_stream
from pawl.store.store import Store

CHANNEL, PORT = "hooks", 8787
CONVERSATIONS = ("one", "two", "three")
PAUSE_SECONDS = 3.0
"""The mean between two messages of one conversation."""
MOST_UNANSWERED = 2
"""In one conversation. A person who is that far ahead waits."""
_KEY = b"known to this benchmark alone"


@dataclass
class Sent:
    name: str
    conversation: str | None
    """None if it went through the webhook."""
    text: str
    acknowledged: bool = False
    turns: set[str] = field(default_factory=set)
    """That the client was given for it."""
    told: str | None = None
    """The reply or the failure, as the client got it."""


class Traffic:
    def __init__(self, store: Store, journal: Journal, seed: int) -> None:
        self._store, self._journal, self._seed = store, journal, seed
        self.sent: list[Sent] = []
        self.heard: list[tuple[str, str]] = []
        """The id and text of each request that the webhook's receiver got."""
        self.refusals: list[str] = []
        self._noted: set[tuple[str, str]] = set()
        self.ending = threading.Event()
        """No new message is begun after this."""
        receiver = serve(self._hear)
        secret = f"whsec_{base64.b64encode(_KEY).decode()}"
        store.vault.put(f"{CHANNEL}_secret", secret, [f"channel:{CHANNEL}"])
        options = {"port": str(PORT), "reply_url": f"http://127.0.0.1:{receiver.server_port}/"}
        Channels(store).add(CHANNEL, "webhook", options)
        Pairing(store, CHANNEL).admit("me", "owner")

    @property
    def in_flight(self) -> bool:
        """Whether a client waits for the answer to a message that was acknowledged."""
        return any(
            each.conversation in CONVERSATIONS and each.acknowledged and each.told is None
            for each in self.sent
        )

    @property
    def refused_at_the_cap(self) -> int:
        return sum("spend cap" in (each.told or "") for each in self.sent)

    async def talk(self, conversation: str) -> None:
        """Until `ending`, and then until all is answered."""
        rng, waiting = random.Random(f"{self._seed} {conversation}"), list[Sent]()
        client, due, number = await self._connect(), time.monotonic(), 0
        while waiting or not self.ending.is_set():
            if time.monotonic() > due and len(waiting) < MOST_UNANSWERED and not self.ending.is_set():
                number += 1
                waiting.append(self._begin(f"{conversation}-{number}", conversation, acts=rng.random() < 0.5))
                due = time.monotonic() + rng.expovariate(1 / PAUSE_SECONDS)
            for sent in waiting:
                if not (sent.acknowledged or await self._send(client, sent)):
                    break
            if waiting and await self._collect(client, waiting[0]):
                del waiting[0]
            await asyncio.sleep(0.2)

    def leave(self, number: int) -> None:
        """As a client that dies once its message is stored, before it has told Temporal."""
        sent = self._begin(f"left-{number}", conversation := f"left{number % 4}", acts=False)
        sent.text += f" {random.Random(number).randbytes(4000).hex()}"  # More than a page of the database.
        try:
            sent.turns.add(self._store.turns.receive(conversation, sent.text, sent.name))
        except Exception as error:
            self._refused(sent.name, error)
        else:
            self._acknowledged(sent)

    async def _connect(self) -> Client:
        while True:
            try:
                return await Client.connect(self._store.home.path)
            except Exception as error:
                self._refused("connect", error)
                await asyncio.sleep(0.5)

    def _begin(self, name: str, conversation: str | None, *, acts: bool) -> Sent:
        self.sent.append(sent := Sent(name, conversation, script.message(name, acts=acts)))
        return sent

    async def _send(self, client: Client, sent: Sent) -> bool:
        assert sent.conversation
        try:
            sent.turns.add(await client.send(sent.text, conversation=sent.conversation, message_id=sent.name))
        except Exception as error:
            self._refused(sent.name, error)
            return False
        self._acknowledged(sent)
        return True

    async def _collect(self, client: Client, sent: Sent) -> bool:
        """By sending it once more, as a client does that has lost its connection."""
        assert sent.conversation
        stream = conversation_stream(sent.conversation)
        # Not while it is unanswered: a repeat would wake a turn that Pawl itself has to remember.
        with contextlib.suppress(Exception):
            if any(self._store.turns.ending(stream, turn) for turn in sent.turns):
                reply = await client.say(sent.text, conversation=sent.conversation, message_id=sent.name)
                sent.turns.add(reply.turn)
                sent.told = reply.error or reply.text
                self._journal.note("told", message=sent.name, text=sent.told)
        return sent.told is not None

    def post(self) -> None:
        """As a service does: each message until it is taken, and a third of them once more."""
        rng, number = random.Random(f"{self._seed} {CHANNEL}"), 0
        while not self.ending.wait(rng.expovariate(1 / PAUSE_SECONDS)):
            if self._is_backed_up():
                continue
            number += 1
            sent = self._begin(f"{CHANNEL}-{number}", None, acts=rng.random() < 0.5)
            for _ in range(rng.choice((1, 1, 2))):
                while not self._post(sent):
                    time.sleep(0.5)

    def _is_backed_up(self) -> bool:
        with contextlib.suppress(Exception):  # If the database is down, the sender cannot know.
            waiting = self._store.turns.unanswered()
            return sum(name.startswith(CHANNEL) for name, _ in waiting) >= MOST_UNANSWERED
        return False

    def _post(self, sent: Sent) -> bool:
        body, now = json.dumps({"sender": "me", "text": sent.text}).encode(), str(int(time.time()))
        signature = sign(_KEY, sent.name, now, body)
        headers = {"webhook-id": sent.name, "webhook-timestamp": now, "webhook-signature": signature}
        try:
            urllib.request.urlopen(
                urllib.request.Request(f"http://127.0.0.1:{PORT}/", body, headers), timeout=10
            ).close()
        except OSError as error:
            self._refused(sent.name, error)
            return False
        self._acknowledged(sent)
        return True

    def _hear(self, headers: Message, body: dict[str, Any]) -> Response:
        self.heard.append((headers["webhook-id"], body["text"]))
        self._journal.note("heard", id=headers["webhook-id"], text=body["text"])
        return Response(200)

    def _acknowledged(self, sent: Sent) -> None:
        sent.acknowledged = True
        self._journal.note("acknowledged", message=sent.name, turns=sorted(sent.turns))

    def _refused(self, name: str, error: Exception) -> None:
        self.refusals.append(why := describe(error))
        if (name, why) not in self._noted:
            self._noted.add((name, why))
            self._journal.note("refused", message=name, why=why)
