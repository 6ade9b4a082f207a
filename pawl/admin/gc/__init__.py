"""`pawl gc`: removing what is past its retention and that nothing depends on."""

from collections.abc import Callable
from typing import NamedTuple


class Removable(NamedTuple):
    """What each search for things to remove returns."""

    bytes: int
    remove: Callable[[], object]
