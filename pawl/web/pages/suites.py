"""Suites: bringing one, running it, reading its failures, and the review of written cases."""

import asyncio
from typing import Annotated, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form, Request, Response

from pawl.base.encoding import CODE_PAGES
from pawl.views import changes, complaints, suite_scores, suites
from pawl.web import api
from pawl.web.api.inputs import Count
from pawl.web.forms import Typed, form_router, to
from pawl.web.outcomes import reporting
from pawl.web.pages.lengths import FEW, ROWS
from pawl.web.rendering import page
from pawl.web.service import Agent
from pawl.web.uploads import Uploaded

pages, forms = APIRouter(), form_router()


@pages.get("/suites")
def list_suites(request: Request, agent: Agent) -> Response:
    return page(
        request,
        "suites",
        suites=suites.summaries(agent.catalogue),
        scores=suite_scores.counts(agent.catalogue),
        suggested=suites.suggested(agent.store),
        requests=api.written_cases.list_case_requests(agent)[::-1][:FEW],
        code_pages=CODE_PAGES,
    )


@pages.get("/suites/{name}")
async def show_suite(request: Request, agent: Agent, name: str, skip: Count = 0) -> Response:
    store, suite = agent.store, await api.suites.get_suite(agent, name)
    members = (await agent.catalogue.select([suite.name])).members
    await agent.suites.follow_run(suite.name)
    run = suite_scores.run(store, suite.name)  # First, so that one which has finished has its whole score.
    return page(
        request,
        "suite",
        suite=suite,
        run=run,
        score=await asyncio.to_thread(suite_scores.score, store, suite.name, members, skip, ROWS),
        skip=skip,
        live=store.incumbent(),
        origins=complaints.origins(store, [suite.name]),
        tried=changes.on_suite(store, suite.name, FEW),
    )


@forms.post("/suites")
async def add_suite(
    request: Request,
    agent: Agent,
    files: Uploaded,
    name: Typed = "",
    input_column: Typed = "",
    target_column: Typed = "",
    encoding: Typed = "",
    skip_unsupported: Annotated[bool, Form()] = False,
) -> Response:
    suite, done = await asyncio.to_thread(
        agent.suites.add_upload,
        name.strip(),
        files,
        skip_unsupported=skip_unsupported,
        input_column=input_column.strip() or None,
        target_column=target_column.strip() or None,
        encoding=encoding or None,
    )
    return reporting(request, _path(suite), [done.summary, *done.remarks])


@forms.post("/suites/{name}/run")
async def run_suite(agent: Agent, name: str) -> Response:
    return to(_path((await agent.suites.start_run(name)).suite))


@forms.post("/suites/{name}/stop")
async def stop_suite(agent: Agent, name: str) -> Response:
    await agent.suites.stop_run(name)
    return to(_path(name))


@forms.post("/suites/{name}/widen")
async def widen_suite(agent: Agent, name: str) -> Response:
    await agent.suites.widen(name)
    return to("/suites")


@forms.post("/suites/{name}/remove")
async def remove_suite(request: Request, agent: Agent, name: str) -> Response:
    await agent.suites.stop_run(name)
    agent.suites.remove(name)
    return reporting(request, "/suites", [f"Removed {name}."])


@forms.post("/cases/{case}")
def review(
    agent: Agent, case: str, decision: Annotated[Literal["accept", "drop"], Form()], suite: str = ""
) -> Response:
    agent.suites.review(**{decision: [case]})
    return to(_path(suite) if suite in agent.catalogue.names() else "/suites")


def _path(suite: str) -> str:
    return f"/suites/{quote(suite)}"
