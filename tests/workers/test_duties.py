import asyncio

import pytest

from workers import worker


@pytest.mark.parametrize(("vital", "tries"), [(True, 1), (False, 3)])
async def test_only_a_vital_duty_ends_the_worker_when_it_fails(vital, tries):
    failures = []

    async def duty():
        failures.append(KeyError("turn"))
        if len(failures) == 3:
            asyncio.current_task().cancel()
        raise failures[-1]

    await asyncio.wait([asyncio.create_task(worker._every(0, duty, vital=vital))])
    assert len(failures) == tries
