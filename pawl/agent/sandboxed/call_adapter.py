"""Load one file from `adapters/` and call one of its functions. Standard library only.

Standard input holds the argument as JSON. Standard output gets the result as JSON, or what went wrong.
"""

import json
import os
import runpy
import sys
import traceback


def main(name: str, function: str) -> int:
    argument, path = json.load(sys.stdin), f"/harness/adapters/{name}.py"
    result = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
    os.dup2(2, 1)
    with result:
        try:
            result.write(json.dumps(runpy.run_path(path)[function](argument)))
        except Exception as error:
            # Not the error's text, which may quote a stranger's message to a turn with the owner's rights.
            lines = [
                frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path
            ]
            result.write(type(error).__name__ + (f" at line {lines[-1]}" if lines else ""))
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
