"""Compile the loop's files without running them. Standard library only.

Standard input holds their sources by path, as JSON. One that does not compile is left for its import to report.
Each is marshalled by itself, so that a round loads only those that it imports.
"""

import json
import marshal
import sys


def main() -> None:
    compiled = {}
    for path, source in json.load(sys.stdin).items():
        try:
            compiled[path] = marshal.dumps(compile(source.encode(), path, "exec", dont_inherit=True))
        except Exception:
            continue
    marshal.dump(compiled, sys.stdout.buffer)


if __name__ == "__main__":
    main()
