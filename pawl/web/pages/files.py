"""A file's preview and its download, whether the owner attached it, the agent sent it, or it is in the workspace.

A file is untrusted. Only a PDF is ever served as a document, which the browser's viewer keeps apart from the console.
"""

import io
import os
from collections.abc import Iterator
from typing import Annotated, BinaryIO, NamedTuple
from urllib.parse import parse_qs

from fastapi import APIRouter, Depends, Request, Response

from pawl.base.encoding import CODE_PAGES
from pawl.base.errors import BadInput
from pawl.web import file_responses, previews
from pawl.web.api.inputs import Count, Name
from pawl.web.rendering import page
from pawl.web.service import Agent

pages = APIRouter()


class Place(NamedTuple):
    """A path in the workspace, whose names need not be valid UTF-8."""

    path: str

    @property
    def exact(self) -> bytes:
        """For a link."""
        return os.fsencode(self.path)

    @property
    def name(self) -> str:
        return self.exact.rpartition(b"/")[2].decode(errors="replace")

    @property
    def folders(self) -> list["Place"]:
        """Those that lead to it, from the top."""
        names = self.path.split("/")
        return [Place("/".join(names[:length])) for length in range(1, len(names))]

    def child(self, name: str) -> "Place":
        return Place(f"{self.path}/{name}" if self.path else name)


def _place(request: Request) -> Place:
    """The query's `path`. FastAPI would replace the bytes that are not UTF-8."""
    query = parse_qs(request.scope["query_string"].decode(errors="replace"), errors="surrogateescape")
    return Place(query.get("path", [""])[0].strip("/"))


InWorkspace = Annotated[Place, Depends(_place)]


class _Opened(NamedTuple):
    name: str
    content: BinaryIO


def _open(
    agent: Agent, place: InWorkspace, turn: Name | None = None, sent: Count = 0, attached: Count = 0
) -> Iterator[_Opened]:
    if turn:
        file = agent.turns.file(turn, sent)[0] if sent else agent.turns.attached(turn, attached)
        yield _Opened(file.name, io.BytesIO(file.content))
    else:
        with agent.workspace.open(place.path) as content:
            yield _Opened(place.name, content)


Opened = Annotated[_Opened, Depends(_open)]


@pages.get("/file")
def show_file(
    request: Request, file: Opened, place: InWorkspace, turn: Name | None = None, encoding: str = ""
) -> Response:
    return page(
        request,
        "file",
        name=file.name,
        size=file.content.seek(0, os.SEEK_END),
        preview=previews.preview(*file, encoding if encoding in CODE_PAGES else None),
        code_pages=CODE_PAGES,
        query=request.url.query.partition("&encoding=")[0],
        place=place,
        turn=turn,
    )


@pages.get("/file/download")
def download_file(file: Opened) -> Response:
    return file_responses.download(*file)


@pages.get("/file/pdf")
def show_pdf(file: Opened) -> Response:
    if not previews.is_pdf(*file):
        raise BadInput("That file is not a PDF. Download it instead.")
    return file_responses.pdf(*file)
