"""What each search for things to remove returns."""

from collections.abc import Callable
from typing import NamedTuple


class Litter(NamedTuple):
    bytes: int
    remove: Callable[[], object]
