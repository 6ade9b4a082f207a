"""The reader, for tests that run no worker."""

from activities.hearing import Hearing
from runtime.hearing.settings import HearingSettings


async def hear(runtime):
    """Read all that the owner has said so far, with the scripted model."""
    await Hearing(runtime, HearingSettings(), patience=0).catch_up()
