"""The interceptor that sends every activity's heartbeats, and turns its errors into Temporal's, without their words."""

import asyncio
import errno
import logging
import sqlite3
import traceback
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.worker import ActivityInboundInterceptor, ExecuteActivityInput, Interceptor

from pawl.base.errors import DatabaseUnavailable, ModelUnavailable, PawlError
from pawl.store.store import Store
from sandbox.protocol import SandboxUnavailable

HEARTBEAT = timedelta(seconds=1)
NUMEROUS = ("run_round", "run_episodes")
"""These beat half as often, as each beat is a write to Temporal's database. A stopped turn does not wait for one."""
LONGEST_RETRY_AFTER = timedelta(minutes=5)


log = logging.getLogger(__name__)


class ActivityInterceptor(Interceptor):
    def __init__(self, store: Store) -> None:
        self._store = store

    def intercept_activity(self, next: ActivityInboundInterceptor) -> ActivityInboundInterceptor:
        return _Inbound(next, self._store)


class _Inbound(ActivityInboundInterceptor):
    def __init__(self, next: ActivityInboundInterceptor, store: Store) -> None:
        super().__init__(next)
        self._store = store

    async def execute_activity(self, input: ExecuteActivityInput) -> Any:
        # From a timer, because a model may be silent for minutes, and a cancel only arrives with a heartbeat.
        beating = asyncio.create_task(_beat())
        try:
            return await self.next.execute_activity(input)
        except DatabaseUnavailable as error:
            log.warning("%s waits. %s", activity.info().activity_type, error)
            # Nothing can be done or even given up without the record, so an outage costs one attempt, not all.
            while not await asyncio.to_thread(self._store.db.answers):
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
                await self._code(error),
                type=type(error).__name__,
                non_retryable=not isinstance(error, ModelUnavailable | SandboxUnavailable),
                next_retry_delay=min(wait, LONGEST_RETRY_AFTER) if wait else None,
                category=ApplicationErrorCategory.BENIGN,
            ) from None
        except ApplicationError:  # Pawl's own, in fixed words.
            raise
        except Exception as error:
            if _is_full_disk(error):
                raise ApplicationError(
                    "Pawl's disk is full. Make room on it, then ask again. What was stored before is safe.",
                    type="DiskFull",
                    category=ApplicationErrorCategory.BENIGN,
                ) from None
            log.warning("%s", self._store.vault.scrub("".join(traceback.format_exception(error))))
            # Without its causes, whose text the history would get too.
            raise ApplicationError(await self._code(error), type=type(error).__name__) from None
        finally:
            beating.cancel()

    async def _code(self, error: Exception) -> str:
        info, kind = activity.info(), type(error).__name__
        which = f"{info.workflow_run_id}/{info.activity_id}"
        try:
            return await asyncio.to_thread(self._store.failures.keep, which, kind, str(error))
        except Exception:  # The disk is full, or the database is down.
            log.warning("%s", self._store.vault.scrub(str(error)))
            return f"It failed with {kind}. The worker's log has the cause."


def _is_full_disk(error: Exception) -> bool:
    cause = getattr(error, "orig", error)  # SQLAlchemy wraps the driver's.
    if isinstance(cause, OSError):
        return cause.errno == errno.ENOSPC
    return getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL


async def _beat() -> None:
    pause = HEARTBEAT * (2 if activity.info().activity_type in NUMEROUS else 1)
    while True:
        await asyncio.sleep(pause.total_seconds())
        activity.heartbeat()
