"""Frees a worker's unused memory at intervals. With `collect_less` alone it would creep up for days."""

import ctypes
import gc
import sys

COLLECT_SECONDS = 5


class MemoryTrimmer:
    def __init__(self) -> None:
        self._modules = 0
        # glibc keeps what each of the sandboxes' short-lived threads has freed.
        self._trim = getattr(ctypes.CDLL(None), "malloc_trim", None)

    async def collect(self) -> None:
        """Collect garbage and trim the heap. Imported objects are frozen first, so this takes milliseconds."""
        if len(sys.modules) > self._modules:
            self._modules = len(sys.modules)
            gc.freeze()
        gc.collect()
        if self._trim:
            self._trim(0)
