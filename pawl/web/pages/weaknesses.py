"""Weaknesses, and the attempts to fix them."""

from typing import Literal

from fastapi import APIRouter, Request, Response

from pawl.views import initiative, weaknesses
from pawl.web.forms import form_router, to
from pawl.web.pages.lengths import ROWS
from pawl.web.rendering import page
from pawl.web.service import Agent

pages, forms = APIRouter(), form_router()


@pages.get("/weaknesses")
def list_weaknesses(
    request: Request, agent: Agent, show: Literal["found", "dismissed", "track_record"] = "found"
) -> Response:
    return page(
        request,
        "weaknesses",
        show=show,
        found=[]
        if show == "track_record"
        else weaknesses.ranked(agent.store, agent.settings, show == "dismissed")[:ROWS],
        past=weaknesses.past(agent.store) if show == "track_record" else [],
        campaign=next(iter(initiative.asked_for(agent.store, 1)), None),
    )


@forms.post("/weaknesses/{weakness}/fix")
async def fix(agent: Agent, weakness: str) -> Response:
    await agent.initiative.fix(weakness)
    return to("/weaknesses")


@forms.post("/weaknesses/{weakness}/dismiss")
def dismiss(agent: Agent, weakness: str) -> Response:
    agent.initiative.dismiss(weakness)
    return to("/weaknesses")


@forms.post("/weaknesses/{weakness}/restore")
def restore_weakness(agent: Agent, weakness: str) -> Response:
    agent.initiative.restore(weakness)
    return to("/weaknesses")
