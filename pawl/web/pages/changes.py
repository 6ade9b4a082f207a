"""Changes, and the versions that they make."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Query, Request, Response

from pawl.base import trees
from pawl.store.changes.change import Claim
from pawl.store.changes.states import OPEN, State
from pawl.store.versions import seeds
from pawl.views import changes, complaints, restoring, versions
from pawl.web import api, charts
from pawl.web.api.inputs import Count, Hash
from pawl.web.forms import Typed, form_router, lines, to
from pawl.web.outcomes import reporting
from pawl.web.pages.lengths import ROWS
from pawl.web.rendering import page
from pawl.web.service import Agent

Names = Annotated[list[str] | None, Query()]
Shown = Literal["all", "open", "adopted", "inconclusive", "turned_down"]
STATES: dict[Shown, list[State]] = {
    "all": [],
    "open": list(OPEN),
    "adopted": ["adopted"],
    "inconclusive": ["inconclusive"],
    "turned_down": ["rejected", "rolled_back", "cancelled", "failed"],
}

pages, forms = APIRouter(), form_router()


@pages.get("/changes")
def list_changes(
    request: Request, agent: Agent, show: Shown = "all", before: Count | None = None
) -> Response:
    found = changes.page(agent.store, STATES[show], before, ROWS)
    return page(
        request, "changes", found=found, show=show, filters=list(STATES), suites=agent.catalogue.names()
    )


@pages.get("/changes/{change}")
def show_change(request: Request, agent: Agent, change: str) -> Response:
    store, shown = agent.store, changes.whole(agent.store, agent.changes.get(change))
    origins = complaints.origins(store, shown.suites, shown.weakness.turns if shown.weakness else ())
    return page(request, "change", change=shown, origins=origins, live=store.incumbent())


@pages.get("/quote")
def show_quote(
    request: Request,
    agent: Agent,
    suite: Names = None,
    tag: Names = None,
    claim: Claim = "better",
    weakness: str | None = None,
) -> Response:
    suites = list(filter(None, suite or ()))
    found = (
        agent.quotes.for_request(suites, tag or (), claim, weakness)
        if weakness or agent.catalogue.names()
        else None
    )
    return page(request, "quote", found=found)


@pages.get("/lineage")
def lineage(request: Request, agent: Agent, skip: Count = 0) -> Response:
    store = agent.store
    line = store.versions.lineage(live := store.incumbent())
    rows = charts.tree(store.versions.candidates(), line[::-1])
    inherited = store.inherited_versions()
    shown = [(row, versions.version(row.version, live, inherited)) for row in rows[skip : skip + ROWS]]
    built = [
        (row, version, agent.changes.get(version.change) if version.change else None)
        for row, version in shown
    ]
    older = skip + ROWS if rows[skip + ROWS :] else None
    has_newer = seeds.standing(store).state not in seeds.NOTHING_NEW
    return page(
        request,
        "lineage",
        rows=built,
        live=live,
        seed=line[-1],
        older=older,
        total=len(rows),
        has_newer=has_newer,
    )


@pages.get("/seed")
def show_seed(request: Request, agent: Agent) -> Response:
    if nothing := seeds.NOTHING_NEW.get((standing := seeds.standing(agent.store)).state):
        return page(request, "seed", nothing=nothing)
    merged = seeds.Upgrade.of(agent.store)
    edits = trees.diff(merged.live, merged.merge.files)
    return page(
        request, "seed", nothing=None, standing=standing, conflicts=merged.merge.conflicts, diff=edits
    )


@pages.get("/diff")
def diff(request: Request, agent: Agent, old: str, new: str) -> Response:
    return page(request, "diff", found=api.changes.get_diff(agent, old.strip(), new.strip()))


@pages.get("/versions/{version}/restore")
def confirm_restore(request: Request, agent: Agent, version: str) -> Response:
    return page(request, "restore", plan=restoring.restoring(agent.store, agent.changes.version(version)))


@forms.post("/changes")
async def improve(
    agent: Agent, text: Typed = "", suite: Typed = "", claim: Annotated[Claim, Form()] = "better"
) -> Response:
    change = await agent.changes.improve(lines(text).strip(), [suite] if suite else [], [], claim)
    return to(f"/changes/{change.id}")


@forms.post("/seed")
async def upgrade_seed(
    request: Request, agent: Agent, settled: Annotated[list[str] | None, Form()] = None
) -> Response:
    """Each of `settled` is `keep:PATH` or `take:PATH`."""
    if nothing := seeds.NOTHING_NEW.get(seeds.standing(agent.store).state):
        return reporting(request, "/lineage", [nothing])
    keep, take = (
        [each.removeprefix(side) for each in settled or () if each.startswith(side)]
        for side in ("keep:", "take:")
    )
    merged = await asyncio.to_thread(seeds.Upgrade.of, agent.store, keep, take)
    if merged.changes_nothing:
        merged.settle()
        return reporting(request, "/lineage", [seeds.NO_EDIT])
    return to(f"/changes/{(await agent.changes.upgrade_seed(merged, None, [], 'requested')).id}")


@forms.post("/seed/skip")
def skip_seed(agent: Agent) -> Response:
    seeds.Upgrade.of(agent.store).skip()
    return to("/seed")


@forms.post("/changes/{change}/approve")
async def approve(
    agent: Agent,
    change: str,
    candidate: Annotated[Hash, Form()],
    despite_harm: Annotated[bool, Form()] = False,
) -> Response:
    return to(f"/changes/{(await agent.changes.approve(change, candidate, despite_harm)).id}")


@forms.post("/changes/{change}/reject")
async def reject(agent: Agent, change: str) -> Response:
    return to(f"/changes/{(await agent.changes.close(change, 'rejected')).id}")


@forms.post("/changes/{change}/cancel")
async def cancel(agent: Agent, change: str) -> Response:
    return to(f"/changes/{(await agent.changes.close(change, 'cancelled')).id}")


@forms.post("/changes/{change}/roll-back")
async def roll_back_change(agent: Agent, change: str, live: Annotated[Hash, Form()]) -> Response:
    await agent.changes.undo(change, live)
    return to(f"/changes/{agent.changes.get(change).id}")


@forms.post("/versions/{version}/restore")
def restore(request: Request, agent: Agent, version: str, live: Annotated[Hash, Form()]) -> Response:
    return reporting(request, "/lineage", [agent.changes.roll_back(version, live).summary])
