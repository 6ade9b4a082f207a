"""The engine: reads the part of a prompt that is not cached, then writes the reply."""

import codecs
import contextlib
import json
import secrets
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from pawl.local.comparing import Comparer, Vector
from pawl.local.drafts import Drafter
from pawl.local.engine import Generation, Progress
from pawl.local.errors import InvalidRequest, LocalModelError, UnknownAdapter
from pawl.local.network import BATCH_TOKENS, Network
from pawl.local.prefixes import PrefixCache, Snapshot, shared_length
from pawl.local.request import Message, Request, Text
from pawl.local.template import Marker, render

CACHE_BYTES = 2**30


class Generator:
    def __init__(self, network: Network, seed: int | None) -> None:
        if Marker.TURN not in network.vocabulary.markers:
            raise LocalModelError(
                "The model does not use the ChatML format (<|im_start|>). Choose one that does, like SmolLM3."
            )
        self._network = network
        self._vocabulary = network.vocabulary
        self._seed = seed
        self._cache = PrefixCache(CACHE_BYTES)
        self._drafter = Drafter()
        self._comparer = Comparer()

    def check(self, request: Request) -> None:
        if request.adapter and request.adapter not in self._network.adapters:
            raise UnknownAdapter(request.adapter)
        prompt, _ = self._encode(request)
        if len(prompt) >= (limit := self._network.context_tokens):
            raise InvalidRequest(f"prompt is too long: {len(prompt)} tokens > {limit - 1} maximum")

    def generate(self, request: Request, abandoned: Callable[[], bool]) -> Generation:
        if request.compare_with:
            return Generation(
                Progress(len(self._encode(request)[0]), 0, 1), self._compare(request, abandoned)
            )
        prompt, preamble_length = self._encode(request)
        self._network.apply(request.adapter)
        # The last token is always read again, because a saved state holds no prediction.
        self._resume(prompt[:-1])
        progress = Progress(prompt_tokens=len(prompt), cached_tokens=len(self._network.tokens))

        def pieces() -> Iterator[str]:
            if self._read(prompt, abandoned):
                yield from (
                    self._weigh(request, progress)
                    if request.weigh
                    else self._write(request, progress, abandoned)
                )
            self._keep(preamble_length)

        return Generation(progress, pieces())

    def load_adapter(self, name: str, folder: Path) -> None:
        self._network.load_adapter(name, folder)

    def unload_adapter(self, name: str) -> None:
        self._network.unload_adapter(name)
        self._cache.drop(name)  # The name may come back with other matrices.

    def _compare(self, request: Request, abandoned: Callable[[], bool]) -> Iterator[str]:
        """Yield the similarity scores as JSON. No adapter is applied, so a text's cached vector fits any version."""

        def predict(text: str) -> Vector:
            if abandoned():
                raise ConnectionAbortedError
            message = Message(role="user", content=[Text(type="text", text=f"Text: {text}")])
            prompt, preamble_length = self._encode(request.model_copy(update={"messages": [message]}))
            self._network.apply(None)
            self._resume(prompt[:-1])
            self._read(prompt, lambda: False)
            self._keep(preamble_length)
            return self._network.prediction()

        asked = "".join(block.text for block in request.system)
        query = "".join(block.text for block in request.messages[-1].content if isinstance(block, Text))
        with contextlib.suppress(ConnectionAbortedError):
            yield json.dumps(self._comparer.scores(asked, [query, *request.compare_with], predict))

    def _weigh(self, request: Request, progress: Progress) -> Iterator[str]:
        """The natural logarithm of the chance of each word's first token."""
        scores, progress.output_tokens = self._network.prediction(), 1
        scores -= np.logaddexp.reduce(scores)
        firsts = (self._vocabulary.encode([word])[0] for word in request.weigh)
        yield json.dumps([round(float(scores[token]), 2) for token in firsts])

    def _keep(self, preamble_length: int) -> None:
        network = self._network
        self._cache.add(Snapshot(tuple(network.tokens), preamble_length, network.save(), network.adapter))

    def _encode(self, request: Request) -> tuple[list[int], int]:
        prompt = render(request, can_think=Marker.THINK in self._vocabulary.markers)
        preamble = self._vocabulary.encode(prompt.preamble)
        return preamble + self._vocabulary.encode(prompt.conversation), len(preamble)

    def _resume(self, tokens: list[int]) -> None:
        network = self._network
        snapshot, length = self._cache.longest(tokens, network.adapter)
        if snapshot and length > shared_length(network.tokens, tokens):
            network.restore(snapshot.tokens, snapshot.state)
        network.truncate(shared_length(network.tokens, tokens))

    def _read(self, prompt: list[int], abandoned: Callable[[], bool]) -> bool:
        self._drafter.learn(prompt, len(self._network.tokens))
        for start in range(len(self._network.tokens), len(prompt), BATCH_TOKENS):
            if abandoned():
                return False
            end = start + BATCH_TOKENS
            self._network.read(prompt[start:end], predictions=int(end >= len(prompt)))
        return True

    def _write(self, request: Request, progress: Progress, abandoned: Callable[[], bool]) -> Iterator[str]:
        limit = min(request.max_tokens, self._network.context_tokens - progress.prompt_tokens)
        seed = secrets.randbits(31) if self._seed is None else self._seed
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        with self._network.sampler(request.temperature, seed) as sample:
            for token in self._tokens(sample):
                progress.output_tokens += 1
                if self._vocabulary.ends_reply(token) or abandoned():
                    return
                yield decoder.decode(self._vocabulary.piece(token))
                if progress.output_tokens == limit:
                    progress.hit_limit = True
                    return

    def _tokens(self, sample: Callable[[int], int]) -> Iterator[int]:
        """Sample tokens without end. Each is drawn from the model; a right draft only saves the pass for the next."""
        network = self._network
        text = list(network.tokens)
        token = sample(-1)
        yield token
        while True:
            text.append(token)
            self._drafter.learn(text, len(text) - 1)
            draft = self._drafter.guess(text)[: network.context_tokens - len(text)]
            network.read([token, *draft], predictions=1 + len(draft))
            for row, guess in enumerate([*draft, None]):
                token = sample(row)
                if token != guess:
                    break
                yield token
                text.append(token)
                self._drafter.learn(text, len(text) - 1)
            network.truncate(len(text))
            yield token
