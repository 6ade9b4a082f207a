"""`weights.device`. Needs the `train` extra, but no GPU and no network."""

import pytest

from pawl.local.training import why_unavailable
from pawl.settings.weights import Base

if why := why_unavailable(Base(name="any", id="", embedded=False)):
    pytest.skip(why, allow_module_level=True)

import torch

from pawl.base.errors import BadInput
from pawl.local.training import fitting


def test_a_device_that_is_not_there_is_refused_before_anything_is_read():
    remedy = r"cannot use cuda:99: \S.*Change `weights.device`"
    with pytest.raises(BadInput, match=remedy), fitting.using("cuda:99"):
        pytest.fail("The training began.")


def test_a_full_device_is_named_with_the_remedy():
    remedy = r"too little memory free on cpu\. Lower `weights.max_tokens`"
    with pytest.raises(BadInput, match=remedy), fitting.using("cpu"):
        raise torch.OutOfMemoryError
