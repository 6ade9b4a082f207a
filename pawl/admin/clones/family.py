"""Lists an agent's family tree, by reading in each agent's own record which clones it has."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from pawl.store.clones.registry import Relative
from pawl.store.clones.relatives import Visit, visit
from pawl.store.processes import running
from pawl.store.store import Store

Member = dict[str, Any]


def members(store: Store) -> list[Member]:
    """The family's agents from the first ancestor down, each before its clones."""
    own = store.family.itself(store.agent_id, store.home.path)
    line = [*reversed(store.family.ancestors()), own]
    return list(_from(store, store, line[0], line, []))


def _from(
    own: Store, via: Store, relative: Relative, line: list[Relative], above: list[str]
) -> Iterator[Member]:
    ids, depth = [each.id for each in line], len(above)
    with contextlib.ExitStack() as stack:
        if relative.id == own.agent_id:
            birth = own.family.birth()
            known = via.family.clones.get(relative.name) if via is not own else birth and birth.itself
            found = Visit("moved" if known and known.home != relative.home else "here", own.home.path, own)
        else:
            found = stack.enter_context(visit(own if relative.id in ids else via, relative))
        store = found.store
        given = (
            via.spend.allowances.division().given.get(relative.name) if via.agent_id in above[-1:] else None
        )
        allowance = store.spend.allowances.division().received if store else given
        yield {
            **relative.model_dump(mode="json", include={"id", "name", "by", "made_at", "forgotten"}),
            "parent": above[-1] if above else None,
            "depth": depth,
            "relation": _relation(relative.id, above, ids),
            "home": str(found.home),
            "whereabouts": found.whereabouts,
            "problem": found.problem,
            "cloned_from": relative.version,
            "version": store and store.incumbent(),
            "running": store and running(store.home) is not None,
            "allowance_usd": allowance and allowance.daily_usd,
            "spent_today_usd": store and store.spend.today_usd(),
        }
        clones = {each.id: each for each in store.family.clones.all().values()} if store else {}
        if relative.id in ids[:-1]:  # The line of descent is known, even where a home is not.
            clones[ids[depth + 1]] = line[depth + 1]
        for clone in sorted(clones.values(), key=lambda each: each.name):
            yield from _from(own, store or own, clone, line, [*above, relative.id])


def _relation(member: str, above: Sequence[str], line: Sequence[str]) -> str:
    if member in line:
        return "self" if member == line[-1] else "ancestor"
    if line[-1] in above:
        return "descendant"
    return "sibling" if above == line[:-1] else "relative"
