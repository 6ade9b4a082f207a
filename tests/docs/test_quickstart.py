"""The tutorial's commands, run in order, do what it says."""

import re
import shlex
from pathlib import Path

import pytest

from tests.support.model_server import text, tool_call

PAGE = Path(__file__).parents[2] / "docs" / "quickstart.md"
TOOL = '''def courier(kg: float) -> str:
    """The price of a parcel."""
    return f"{4.9 + 1.35 * kg:.2f}"
'''


def knows_no_prices(request):
    if request.from_proposer or request.result or not (asked := re.search(r"(\d+) kg\?", request.question)):
        return None
    return tool_call("courier", kg=int(asked[1])) if "courier" in request.tools else text("I don't know.")


@pytest.mark.slow
def test_the_quickstart_keeps_a_rule_adopts_a_tool_and_undoes_it(pawl, model, store, tmp_path):
    """`store` gives the home a fixed key, so that the same cases are sealed each time."""
    model.script, model.proposals, printed = knows_no_prices, [TOOL], {}
    for block in re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if made := re.fullmatch(r"cat > (\S+) <<'EOF'\n(.*)EOF\n", block, re.DOTALL):
            (tmp_path / made[1]).write_text(made[2])
            continue
        for line in block.splitlines():
            words = [tmp_path / word if word.endswith(".csv") else word for word in shlex.split(line)[1:]]
            printed.setdefault(line, []).append(pawl.run(*words).stdout)

    assert ["Cheerio, Sam" in each for each in printed["pawl rule list"]] == [True, True]
    assert [re.findall("adopted|rolled_back", each)[0] for each in printed["pawl changes"]] == [
        "adopted",
        "rolled_back",
    ]
    assert printed['pawl say "What does my courier charge for 30 kg?"'] == ["45.40\n"]
    assert not store.cases.suite_names()
