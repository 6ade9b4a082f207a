"""Draw cases from a suite's generator. Standard library only.

Standard input holds JSON: the generator's `source`, a `seed`, a `count`, and `tags` of which a case needs one.
"""

import json
import os
import random
import sys
import types

TRIES_FOR_EACH = 60
"""A generator that shows none of the tags in this many draws is taken not to have them."""


def main() -> int:
    order = json.load(sys.stdin)
    result = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with result:
        try:
            module = sys.modules["generator"] = types.ModuleType("generator")
            exec(compile(order["source"], "generator", "exec"), module.__dict__)
            cases: list[object] = []
            draw = 0
            while len(cases) < order["count"] and draw < TRIES_FOR_EACH * (len(cases) + 1):
                seed = f"{order['seed']} {draw}"
                random.seed(seed)  # For a generator that forgets to use its argument.
                case = module.generate(random.Random(seed))
                if not order["tags"] or set(order["tags"]) & set(case.get("tags", ())):
                    cases.append(case)
                draw += 1
            result.write(json.dumps(cases))
        except Exception as error:
            result.write(f"{type(error).__name__}: {error}")
            return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
