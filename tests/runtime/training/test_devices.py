"""`weights.device`. Needs the `train` extra, but no GPU and no network."""

import pytest

from runtime.training import why_unavailable
from substrate import weights

if why := why_unavailable(weights.Base(name="any", id="", embedded=False)):
    pytest.skip(why, allow_module_level=True)

import torch

from runtime.training import fitting
from substrate.errors import BadInput


def test_a_device_that_is_not_there_is_refused_before_anything_is_read():
    remedy = r"cannot use cuda:99: \S.*Change `weights.device`"
    with pytest.raises(BadInput, match=remedy), fitting.using("cuda:99"):
        pytest.fail("The training began.")


def test_a_full_device_is_named_with_the_remedy():
    remedy = r"too little memory free on cpu\. Lower `weights.max_tokens`"
    with pytest.raises(BadInput, match=remedy), fitting.using("cpu"):
        raise torch.OutOfMemoryError
