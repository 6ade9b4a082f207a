import io
import json
import sys

import pytest

from pawl.cli import main


@pytest.fixture
def command(store, monkeypatch, capsys):
    """Runs `pawl ... --json` in this process, which is much quicker than the `pawl` fixture."""
    monkeypatch.setenv("PAWL_HOME", str(store.home.path))

    def command(*arguments, stdin=b"", status=0):
        monkeypatch.setattr(sys, "argv", ["pawl", *map(str, arguments), "--json"])
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        with pytest.raises(SystemExit) as ended:
            main()
        printed = capsys.readouterr()
        assert ended.value.code == status, printed
        return json.loads(printed.out)

    return command
