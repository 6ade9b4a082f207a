"""How alike texts are, by what the model would say next about each. No second model has to be loaded."""

from collections import OrderedDict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

KEPT = 4000
EVERY = 32
"""Only every 32nd token's score is kept, which tells subjects apart as well as all of them do."""

Vector = NDArray[np.float32]


class Comparer:
    def __init__(self) -> None:
        self._known: OrderedDict[tuple[str, str], Vector] = OrderedDict()

    def scores(self, asked: str, texts: Sequence[str], predict: Callable[[str], Vector]) -> list[float]:
        """The cosine between the first text and each other, once what the others have in common is taken out.

        `predict` gives the model's scores for the next token, when it has been `asked` about a text.
        """
        vectors = np.array([self._vector(asked, text, predict) for text in texts])
        vectors -= vectors[1:].mean(axis=0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
        return [round(float(score), 3) for score in vectors[1:] @ vectors[0]]

    def _vector(self, asked: str, text: str, predict: Callable[[str], Vector]) -> Vector:
        if (key := (asked, text)) not in self._known:
            sample = predict(text)[::EVERY]
            self._known[key] = sample - sample.mean()
            if len(self._known) > KEPT:
                self._known.popitem(last=False)
        self._known.move_to_end(key)
        return self._known[key]
