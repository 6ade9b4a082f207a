"""GitPython's `Git`, made to run git with Pawl's environment alone. By itself it hands git every variable."""

import os
import subprocess
from collections.abc import Mapping, Sequence

# Its import runs git in the same way, and fails where there is none. So it is told to try a file that cannot run.
_NO_FIRST_RUN = {"GIT_PYTHON_GIT_EXECUTABLE": os.devnull, "GIT_PYTHON_REFRESH": "quiet"}
_before = {name: os.environ[name] for name in _NO_FIRST_RUN if name in os.environ}
os.environ.update(_NO_FIRST_RUN)
try:
    from git import Git
finally:
    for _name in _NO_FIRST_RUN:
        os.environ.pop(_name)
    os.environ.update(_before)


class IsolatedGit(Git):
    """Runs git with only the given environment. Make one for each command: a `Git` is not thread-safe."""

    def run(
        self, arguments: Sequence[str], environment: Mapping[str, str], stdin: bytes, seconds: float
    ) -> subprocess.CompletedProcess[bytes]:
        """Run git and return its status, as GitPython's errors quote the command line. Raises `TimeoutExpired`."""
        # GitPython can only add variables. So the others are emptied here, and `env` removes them.
        others = dict.fromkeys(os.environ.keys() - environment.keys(), "")
        command = ["env", *(word for name in others for word in ("-u", name)), "git", *arguments]
        running = self.execute(
            command, as_process=True, istream=subprocess.PIPE, env={**others, **environment}
        )
        assert running.proc is not None
        with running.proc as process:
            try:
                out, error = process.communicate(stdin, seconds)
            finally:
                process.kill()
        return subprocess.CompletedProcess(arguments, process.returncode, out, error)
