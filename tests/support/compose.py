"""docker-compose.yml, read as Compose reads it, and its services run as local processes."""

import os
import re
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support.command_line import CommandLine

ROOT = Path(__file__).parent.parent.parent
HOME = "/var/lib/pawl"


def read(**variables):
    """Raises `KeyError` for a variable that is required and not given."""

    def value(match):
        name, default = match[1], match[2]
        if name is None:
            return "$"
        return str(variables[name] if default is None else variables.get(name, default))

    text = (ROOT / "docker-compose.yml").read_text()
    return yaml.safe_load(re.sub(r"\$\$|\$\{(\w+)(?::-([^}]*)|:\?[^}]*)\}", value, text))


class Container:
    """One replica, with a folder for its files. `places` says where each address in the file is here."""

    def __init__(self, service, folder, places, more):
        self._service, self.process = service, None
        folder.mkdir()
        volumes = dict(reversed(each.split(":")) for each in service.get("volumes", []))
        self.home = folder.parent / volumes[HOME] if HOME in volumes else folder / "home"
        self.home.mkdir(mode=0o700, exist_ok=True)
        self.log, environment = folder / "log", {**more, "PAWL_HOME": str(self.home)}
        for name, value in service["environment"].items():
            environment[name] = str(value)
            for theirs, ours in {"/tmp/": f"{folder}/", "/var/lib/": f"{folder.parent}/", **places}.items():
                environment[name] = environment[name].replace(theirs, ours)
        self.pawl = CommandLine(self.home, environment)
        path = os.pathsep.join([str(Path(sys.executable).parent), more.get("PATH", ""), os.environ["PATH"]])
        self._environment = {**os.environ, **environment, "PATH": path}

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                self._service["command"],
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        return self

    def is_healthy(self):
        assert self.process.poll() is None, self.log.read_text()
        kind, script = self._service["healthcheck"]["test"]
        assert kind == "CMD-SHELL"
        return (
            subprocess.run(["sh", "-c", script], env=self._environment, capture_output=True).returncode == 0
        )

    def stop(self):
        self.process.terminate()
        return self.process.wait()
