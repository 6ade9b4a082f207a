"""Compiles `pawl_turn` and the harness's top-level modules once. Compiling took half of a round's sandbox time.

Even compiling can be made to hang or crash, so a sandbox does it, and no Pawl process ever loads the result.
"""

import json
import marshal
from collections import OrderedDict

from pawl.agent.sandboxed import PYTHON, sandboxed_command
from pawl.base.trees import Tree
from pawl.settings.limits import Ceilings
from sandbox.protocol import Command, Sandbox, run

KEPT = 8
MAX_BYTES = 2_000_000
_LOAD = """import marshal, sys
_compiled = marshal.loads(sys.stdin.buffer.read(int(sys.stdin.buffer.read(8))))
exec(marshal.loads(_compiled["<string>"]))
main(sys.argv[1], _compiled)"""
RUN_LOOP = (*PYTHON, "-c", _LOAD)
"""Runs `pawl_turn` from the preamble. Its one argument names the harness's entry."""

_made: OrderedDict[tuple[str, ...], bytes] = OrderedDict()
"""Keyed by source, since most versions differ only in their tools and prompts."""


async def compiled(sandbox: Sandbox, ceilings: Ceilings, tree: Tree) -> bytes:
    """The preamble for `RUN_LOOP`: eight digits of length, then the marshalled code. A round compiles the rest."""
    own = sandboxed_command("pawl_turn")[-1]
    sources = {f"/harness/{path}": tree[path] for path in tree if path.endswith(".py") and "/" not in path}
    key = (sandbox.environment, *sources, *sources.values())
    if key not in _made:
        command = Command(
            sandboxed_command("compile_loop"), limits=ceilings.limits(ceilings.loop_seconds, MAX_BYTES)
        )
        outcome = await run(sandbox, command, json.dumps({"<string>": own, **sources}).encode())
        code = outcome.stdout
        if outcome.exit_code or outcome.exceeded:
            code = marshal.dumps({"<string>": marshal.dumps(own)})  # `exec` takes source too.
        _made[key] = b"%08d" % len(code) + code
        if len(_made) > KEPT:
            _made.popitem(last=False)
    _made.move_to_end(key)
    return _made[key]
