"""Text to tokens and back, with control tokens only where the template put a marker."""

import ctypes
import logging
from collections.abc import Iterable
from pathlib import Path

import llama_cpp

from pawl.local.errors import LocalModelError
from pawl.local.template import Marker, Part

SPECIAL = llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED


class Vocabulary:
    def __init__(self, handle: llama_cpp.llama_vocab_p) -> None:
        self._handle = handle
        spelled = {marker: self._tokenise(marker.value, special=True) for marker in Marker}
        self.markers = {marker: tokens[0] for marker, tokens in spelled.items() if len(tokens) == 1}

    @classmethod
    def of(cls, path: Path) -> "Vocabulary":
        """Read a GGUF file's vocabulary, without loading the weights."""
        logging.getLogger("llama-cpp-python").setLevel(logging.CRITICAL)
        settings = llama_cpp.llama_model_default_params()
        settings.vocab_only = True
        model = llama_cpp.llama_model_load_from_file(bytes(path), settings)
        if not (model and (handle := llama_cpp.llama_model_get_vocab(model))):
            raise LocalModelError(f"llama.cpp cannot read {path}. Delete it to have it converted again.")
        return cls(handle)

    def encode(self, parts: Iterable[Part]) -> list[int]:
        tokens: list[int] = []
        # Neighbouring texts are joined first, as they were in training.
        text = ""
        for part in parts:
            if isinstance(part, Marker) and part in self.markers:
                tokens += [*self._plain(text), self.markers[part]]
                text = ""
            else:
                text += part.value if isinstance(part, Marker) else part
        return tokens + self._plain(text)

    def piece(self, token: int) -> bytes:
        """The token's bytes, which may be only part of a character."""
        size = -llama_cpp.llama_token_to_piece(self._handle, token, b"", 0, 0, True)
        buffer = ctypes.create_string_buffer(size)
        llama_cpp.llama_token_to_piece(self._handle, token, buffer, size, 0, True)
        return buffer.raw

    def ends_reply(self, token: int) -> bool:
        return llama_cpp.llama_vocab_is_eog(self._handle, token) or token == self.markers[Marker.TURN]

    def _plain(self, text: str) -> list[int]:
        tokens = []
        for token in self._tokenise(text, special=False):
            # GGUF files made elsewhere mark <tool_call> as user-defined, which llama.cpp always matches.
            if llama_cpp.llama_vocab_get_attr(self._handle, token) & SPECIAL:
                for character in self.piece(token).decode(errors="replace"):
                    tokens += self._tokenise(character, special=False)
            else:
                tokens.append(token)
        return tokens

    def _tokenise(self, text: str, *, special: bool) -> list[int]:
        data = text.encode(errors="replace")
        buffer = (llama_cpp.llama_token * (len(data) + 1))()
        count = llama_cpp.llama_tokenize(self._handle, data, len(data), buffer, len(buffer), False, special)
        return list(buffer[:count])
