from types import SimpleNamespace

import pytest
from temporalio.exceptions import ApplicationError
from temporalio.testing import ActivityEnvironment

from activities.interceptor import ActivityInterceptor


@pytest.mark.parametrize("database", ["sqlite"])
async def test_a_full_disk_is_told_in_plain_words_and_tried_again(store):
    async def fill(_input):
        with store.db.transaction() as connection:
            connection.exec_driver_sql("PRAGMA max_page_count=1")
            store.artifacts.put(b"x" * 10_000_000)

    inbound = ActivityInterceptor(store).intercept_activity(SimpleNamespace(execute_activity=fill))
    with pytest.raises(ApplicationError, match=r"disk is full\. Make room") as raised:
        await ActivityEnvironment().run(inbound.execute_activity, None)
    assert not raised.value.non_retryable
