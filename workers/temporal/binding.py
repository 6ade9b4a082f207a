"""The queue prefix and the payload key that the agent's workflows use, kept in the record.

A workflow stays on the task queue where it began, and stops for good at a payload that cannot be read. So the worker
that answers turns changes either only when no open workflow would be stranded, and everyone else follows the record.
"""

from datetime import UTC, datetime, timedelta

from pydantic import AwareDatetime, BaseModel
from temporalio.client import Client
from temporalio.service import RPCError

from pawl.base.errors import BadInput, NotReady
from pawl.settings.temporal import DEFAULT_PREFIX, TemporalSettings
from pawl.store.db import collections
from pawl.store.db.documents import Documents
from pawl.store.store import Store

LOOK_TIMEOUT = timedelta(seconds=10)
_NAME = "binding"


class Binding(BaseModel, frozen=True):
    prefix: str = DEFAULT_PREFIX
    key: str | None = None
    """The id of the payload key."""
    retired: dict[str, AwareDatetime] = {}
    """Earlier keys, and when each was last used."""

    @classmethod
    def of(cls, store: Store) -> "Binding":
        return _documents(store).get(_NAME) or cls()

    def task_queue(self, store: Store) -> str:
        # With the agent's id in every name, several agents can share one Temporal namespace.
        return f"{self.prefix}-{store.life_id}"

    def check_key(self, settings: TemporalSettings) -> None:
        if settings.payload_key_id == self.key:
            return
        used = f"are encrypted with the key {self.key}" if self.key else "are not encrypted"
        given = f"is another, {settings.payload_key_id}" if self.key else "is set"
        raise BadInput(
            f"This agent's payloads in Temporal {used}, and `temporal.payload_key` "
            f"{given if settings.payload_key else 'is not set'}. Give it the value that `pawl up` had, or run "
            "`pawl up` to change it."
        )


def _documents(store: Store) -> Documents[Binding]:
    return Documents(store.db, None, collections.TEMPORAL, Binding)


async def check_rebinding(client: Client, store: Store, settings: TemporalSettings) -> None:
    """Raises `BadInput` if these settings would strand an open workflow."""
    bound = Binding.of(store)
    everything = f"TaskQueue = '{bound.task_queue(store)}' AND ExecutionStatus = 'Running'"
    needs = {f"on the prefix `{bound.prefix}`. Set `temporal.queue_prefix` back": everything}
    needs = needs if settings.queue_prefix != bound.prefix else {}
    for key, until in [*bound.retired.items(), (bound.key, None)]:
        if key and key not in settings.payload_keys:
            remedy = (
                f"that need the payload key {key}. Set it again, or add it to `temporal.former_payload_keys`"
            )
            needs[remedy] = everything + (f" AND StartTime <= '{until.isoformat()}'" if until else "")
    for remedy, query in needs.items():
        try:
            count = (await client.count_workflows(query, rpc_timeout=LOOK_TIMEOUT)).count
        except RPCError as error:
            raise NotReady(f"Temporal would not count the agent's workflows: {error}. Try again.") from error
        if count:
            raise BadInput(
                f"This agent has open workflows {remedy}. Or, after `pawl down`, end them with "
                f'`temporal workflow terminate --query "{query}"`: Pawl then starts them anew from its record, '
                "and cancels the changes that were under way."
            )


async def bind(client: Client, store: Store, settings: TemporalSettings) -> None:
    await check_rebinding(client, store, settings)
    with store.db.transaction():
        bound, key = Binding.of(store), settings.payload_key_id
        retired = {**bound.retired, **({bound.key: datetime.now(UTC)} if bound.key else {})}
        kept = {
            name: until for name, until in retired.items() if name != key and name in settings.payload_keys
        }
        if (wanted := Binding(prefix=settings.queue_prefix, key=key, retired=kept)) != bound:
            _documents(store).put(_NAME, wanted)
