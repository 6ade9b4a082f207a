"""The reader, for tests that run no worker."""

from pawl.improve.hearing import Hearing
from pawl.settings.sections import HearingSettings


async def hear(runtime):
    """Read all that the owner has said so far, with the scripted model."""
    await Hearing(runtime, HearingSettings(), patience=0).catch_up()
