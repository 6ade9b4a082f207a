import json

import pytest

from evals.formats import read_suite
from pawl.base.errors import BadInput


@pytest.fixture
def read(tmp_path):
    """Saves text, bytes or a list of rows under `name`, and reads it as a suite."""

    def save_and_read(content, name="suite", **options):
        if isinstance(content, list):
            content = "".join(json.dumps(row) + "\n" for row in content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_suite(tmp_path / name, **options)

    return save_and_read


@pytest.fixture
def refusal(read, tmp_path):
    """The message that a file is refused with, less its folder."""

    def message(content, name="suite", **options):
        with pytest.raises(BadInput) as caught:
            read(content, name, **options)
        return str(caught.value).replace(f"{tmp_path}/", "")

    return message
