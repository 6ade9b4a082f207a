"""The queue of changes, which run one at a time. A paused one gives up its slot, and retakes it once it is free."""

from pawl.store.changes.change import Change
from pawl.store.changes.changes import Changes


def is_busy(changes: Changes) -> bool:
    return any(_needs_the_place(each) and not each.paused for each in changes.all("running"))


def is_behind(changes: Changes, change: Change) -> bool:
    return change.paused and _needs_the_place(change) and is_busy(changes)


def _needs_the_place(change: Change) -> bool:
    return change.step != "queued" and not (change.is_past("shadow") or change.is_owner_install)
