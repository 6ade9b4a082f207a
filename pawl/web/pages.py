"""The pages. None but the sign-in link changes anything."""

import contextlib
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse

from pawl.base.peers import Peers
from pawl.store.changes.initiative.campaigns import AMBIENT
from pawl.store.changes.states import OPEN, State
from pawl.store.conversations.forks import Conversations
from pawl.store.memory.notes import people
from pawl.store.memory.rule_commands import backlog
from pawl.store.memory.rules import MAX_RULE_CHARS
from pawl.store.record.chain import new_id
from pawl.views import changes, routines, status, suites, turns, versions, weaknesses
from pawl.web import api, tree, updates
from pawl.web.access import COOKIE, SESSION_LASTS, Access
from pawl.web.api import Count, Name
from pawl.web.failures import failure
from pawl.web.rendering import page
from pawl.web.service import Service

ROWS, FEW, TURNS, VERSIONS_CHARTED = 40, 6, 20, 10
Shown = Literal["all", "open", "adopted", "inconclusive", "turned_down"]
_STATES: dict[Shown, list[State]] = {
    "all": [],
    "open": list(OPEN),
    "adopted": ["adopted"],
    "inconclusive": ["inconclusive"],
    "turned_down": ["rejected", "rolled_back", "cancelled", "failed"],
}

router = APIRouter()


@router.get("/sign-in")
def sign_in(request: Request, service: Service, code: str = "") -> Response:
    with contextlib.closing(Peers()) as peers:
        another_user = peers.is_trusted(request.scope["client"], request.scope["server"]) is False
    if not (session := Access(service.store).sign_in(code, another_user=another_user)):
        return failure(request, 401, "That link has been used, or has expired.")
    response, seconds = RedirectResponse(f"{session.base}/", 303), int(SESSION_LASTS.total_seconds())
    # Lax, so that a link to a change works from a chat service. No GET changes anything.
    response.set_cookie(COOKIE, session.cookie, seconds, path=session.base, httponly=True, samesite="lax")
    return response


@router.get("/")
def overview(request: Request, service: Service) -> Response:
    store = service.store
    return page(
        request,
        "overview",
        standing=status.status(store, service.settings),
        generation=len(store.versions.lineage(store.incumbent())) - 1,
        trend=versions.trend(store, VERSIONS_CHARTED),
        approvals=changes.page(store, ["awaiting_approval"], None, ROWS),
        doubts=[
            changes.ChangeSummary.of(service.change(each.change)) for each in store.watches.running("recheck")
        ],
        actions=status.pending_actions(store),
        suggested=len(suites.suggested(store)),
        loops=[weaknesses.campaign(each) for each in store.campaigns.open()],
        under_way=changes.page(store, ["running", "canary"], None, FEW),
        ended=changes.page(
            store, [*_STATES["adopted"], *_STATES["inconclusive"], *_STATES["turned_down"]], None, FEW
        ),
    )


@router.get("/changes")
def list_changes(
    request: Request, service: Service, show: Shown = "all", before: Count | None = None
) -> Response:
    found = changes.page(service.store, _STATES[show], before, ROWS)
    return page(
        request, "changes", found=found, show=show, filters=list(_STATES), suites=service.catalogue.names()
    )


@router.get("/changes/{change}")
def show_change(request: Request, service: Service, change: str) -> Response:
    store = service.store
    return page(
        request, "change", change=changes.whole(store, service.change(change)), live=store.incumbent()
    )


@router.get("/lineage")
def lineage(request: Request, service: Service, skip: Count = 0) -> Response:
    store = service.store
    line = store.versions.lineage(live := store.incumbent())
    rows = tree.rows(store.versions.candidates(), line[::-1])
    inherited = store.inherited_versions()
    shown = [(row, versions.version(row.version, live, inherited)) for row in rows[skip : skip + ROWS]]
    built = [
        (row, version, service.change(version.change) if version.change else None) for row, version in shown
    ]
    older = skip + ROWS if rows[skip + ROWS :] else None
    return page(request, "lineage", rows=built, live=live, seed=line[-1], older=older, total=len(rows))


@router.get("/diff")
def diff(request: Request, service: Service, old: str, new: str) -> Response:
    return page(request, "diff", found=api.get_diff(service, old.strip(), new.strip()))


@router.get("/chat")
def chat(request: Request, service: Service, c: Name = "main", before: Count | None = None) -> Response:
    found = turns.page(service.store, c, before, TURNS)
    return page(
        request,
        "chat",
        standing=status.readiness(service.store, service.settings),
        conversation=c,
        conversations=Conversations(service.store).all(ROWS),
        found=found,
        pending=next((turn for turn in found.turns if turn.state in ("waiting", "running")), None),
        actions=[each for each in status.pending_actions(service.store) if each.conversation == c],
        message_id=new_id(),
    )


@router.get("/turns/{turn}")
def show_turn(request: Request, service: Service, turn: str) -> Response:
    return page(request, "turn", turn=api.get_turn(service, turn), trace=api.get_trace(service, turn))


@router.get("/turns/{turn}/events")
def follow_turn(service: Service, turn: str) -> Response:
    return updates.follow(service, turn)


@router.get("/weaknesses")
def list_weaknesses(
    request: Request, service: Service, show: Literal["found", "dismissed", "track_record"] = "found"
) -> Response:
    campaigns = service.store.campaigns
    asked_for = (each for each in campaigns.all() if each.id != AMBIENT)
    last = max(asked_for, key=lambda each: each.id, default=None)
    attempts = campaigns.attempts(last.id) if last else []
    return page(
        request,
        "weaknesses",
        show=show,
        found=[]
        if show == "track_record"
        else weaknesses.ranked(service.store, service.settings.gate, show == "dismissed")[:ROWS],
        past=weaknesses.past(service.store) if show == "track_record" else [],
        campaign=last and weaknesses.campaign(last),
        attempt=next((each for each in reversed(attempts) if each.kind != "measure"), None),
    )


@router.get("/suites")
def list_suites(request: Request, service: Service) -> Response:
    return page(
        request,
        "suites",
        suites=suites.summaries(service.catalogue),
        suggested=suites.suggested(service.store),
        requests=api.list_case_requests(service)[::-1][:FEW],
    )


@router.get("/suites/{name}")
async def show_suite(request: Request, service: Service, name: str) -> Response:
    return page(request, "suite", suite=await api.get_suite(service, name))


@router.get("/schedules")
def schedules(request: Request, service: Service) -> Response:
    tasks = sorted(api.list_tasks(service), key=lambda task: task.state in ("done", "cancelled"))
    return page(request, "schedules", tasks=tasks)


@router.get("/rules")
def list_rules(request: Request, service: Service) -> Response:
    found = api.list_rules(service, everything=True)[::-1]
    return page(request, "rules", found=found, backlog=backlog(service.store), most_chars=MAX_RULE_CHARS)


@router.get("/memory")
def memory(
    request: Request,
    service: Service,
    person: Name = "owner",
    q: Annotated[str, Query(max_length=1000)] = "",
    skip: Count = 0,
) -> Response:
    found = routines.notes(service.memory(person), q, skip, ROWS)
    others = [each for each in people(service.store) if each != "owner"]
    return page(request, "memory", found=found, person=person, others=others, search=q)
