"""The search attributes of a change's workflows, as in `temporal workflow list -q "PawlState='canary'"`."""

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from activities.payloads import ChangeStatus

TIER, STATE, VERSION = KEYS = tuple(
    SearchAttributeKey.for_keyword(name) for name in ("PawlTier", "PawlState", "PawlVersion")
)


def publish(status: ChangeStatus) -> None:
    """Update the attributes. Only call it if the namespace has them, or the workflow's task fails for ever."""
    shown = workflow.info().typed_search_attributes
    values = {TIER: status.tier, STATE: status.state, VERSION: status.candidate}
    if updates := [
        key.value_set(value) for key, value in values.items() if value and value != shown.get(key)
    ]:
        workflow.upsert_search_attributes(updates)
