"""How Pawl's processes start: `python -m workers.launch MODULE [ARGUMENT…]`."""

import atexit
import gc
import runpy
import sys


def collect_less() -> None:
    """Make garbage collection rare. Call it before the big imports: scanning their objects doubled start-up time."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)


if __name__ == "__main__":
    collect_less()
    runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)
