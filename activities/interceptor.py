"""The interceptor that sends every activity's heartbeats, and turns its errors into Temporal's, without secrets."""

import asyncio
import errno
import logging
import sqlite3
import traceback
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from pawl.base.errors import DatabaseUnavailable, ModelUnavailable, PawlError
from pawl.store.db.database import Database
from sandbox.protocol import SandboxUnavailable

HEARTBEAT = timedelta(seconds=1)
LONGEST_RETRY_AFTER = timedelta(minutes=5)


log = logging.getLogger(__name__)


class ActivityInterceptor(Interceptor):
    def __init__(self, scrub: Callable[[str], str], database: Database) -> None:
        self._scrub, self._database = scrub, database

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self._scrub, self._database)


class _Inbound(ActivityInboundInterceptor):
    def __init__(
        self, next: ActivityInboundInterceptor, scrub: Callable[[str], str], database: Database
    ) -> None:
        super().__init__(next)
        self._scrub, self._database = scrub, database

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        # From a timer, because a model may be silent for minutes, and a cancel only arrives with a heartbeat.
        beating = asyncio.create_task(_beat())
        try:
            return await self.next.execute_activity(input)
        except DatabaseUnavailable as error:
            log.warning("%s waits. %s", activity.info().activity_type, error)
            # Nothing can be done or even given up without the record, so an outage costs one attempt, not all.
            while not await asyncio.to_thread(self._database.answers):
                await asyncio.sleep(HEARTBEAT.total_seconds())
            # Not the error's own text, which names the server: the agent and guests may read this.
            raise ApplicationError(
                "Pawl could not use its database. The worker's log has the cause and the remedy.",
                type=DatabaseUnavailable.__name__,
                category=ApplicationErrorCategory.BENIGN,
            ) from None
        except (PawlError, SandboxUnavailable) as error:
            wait = error.retry_after if isinstance(error, ModelUnavailable) else None
            raise ApplicationError(
                self._scrub(str(error)),
                type=type(error).__name__,
                non_retryable=not isinstance(error, ModelUnavailable | SandboxUnavailable),
                next_retry_delay=min(wait, LONGEST_RETRY_AFTER) if wait else None,
                category=ApplicationErrorCategory.BENIGN,
            ) from None
        except Exception as error:
            if _is_full_disk(error):
                raise ApplicationError(
                    "Pawl's disk is full. Make room on it, then ask again. What was stored before is safe.",
                    type="DiskFull",
                    category=ApplicationErrorCategory.BENIGN,
                ) from None
            # Workflow history would get the text of every cause too.
            whole = "".join(traceback.format_exception(error))
            if (scrubbed := self._scrub(whole)) == whole:
                raise
            log.warning("%s", scrubbed)
            stated = error if isinstance(error, ApplicationError) else None
            raise ApplicationError(
                self._scrub(stated.message if stated else str(error)),
                type=stated.type if stated else type(error).__name__,
                non_retryable=bool(stated and stated.non_retryable),
            ) from None
        finally:
            beating.cancel()


def _is_full_disk(error: Exception) -> bool:
    cause = getattr(error, "orig", error)  # SQLAlchemy wraps the driver's.
    if isinstance(cause, OSError):
        return cause.errno == errno.ENOSPC
    return getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL


async def _beat() -> None:
    while True:
        await asyncio.sleep(HEARTBEAT.total_seconds())
        activity.heartbeat()
