"""The pages and the API, put together behind the guard."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.staticfiles import StaticFiles

from pawl.views import metrics
from pawl.web import api, forms, pages
from pawl.web.failures import answer_failures
from pawl.web.guard import Guard
from pawl.web.service import Service, WebService


def create_app(service: WebService) -> FastAPI:
    app = _routes()
    app.state.service = service
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    app.add_middleware(Guard, store=service.store)
    answer_failures(app)
    return app


def openapi() -> dict[str, Any]:
    return _routes().openapi()


def _routes() -> FastAPI:
    app = FastAPI(
        title="Pawl",
        version="1",
        description="The owner's API to one agent. Within v1, operations, fields and enum values are only added.",
        openapi_url="/api/v1/openapi.json",
        docs_url=None,  # Both of FastAPI's viewers load scripts from outside.
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.include_router(api.router)
    app.add_api_route("/metrics", _metrics, include_in_schema=False)
    app.include_router(pages.router, include_in_schema=False)
    app.include_router(forms.router, include_in_schema=False)
    return app


def _metrics(service: Service) -> Response:
    return Response(metrics.exposition(service.store, service.settings), media_type=metrics.CONTENT_TYPE)
