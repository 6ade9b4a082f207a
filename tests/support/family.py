"""Clones, and adoptions that need no build or trial."""

from pathlib import Path

from pawl.admin.clones import cloning
from pawl.base.home import Home
from pawl.store.store import Store
from tests.support.samples import unchecked


def clone_of(store, settings, name, **order):
    return opened(cloning.for_owner(store, settings, cloning.Order(name, **order)))


def opened(relative):
    return Store.open(Home(Path(relative.home)))


def adopt(store, files, **claim):
    base = store.incumbent()
    change = store.changes.request("owner", "What the owner said in private", **claim)
    candidate = store.versions.commit(store.versions.tree(base) | files, base, f"edited it\n\n{change.id}")
    built = {"base": base, "candidate": candidate, "tier": "low", "paths": list(files)}
    return unchecked(store, change, **built)
