"""Decodes a picture or a PDF in a sandbox of its own, which has no workspace. What comes out is checked."""

import functools
import json
from importlib.metadata import distribution
from pathlib import Path
from typing import Literal

from pydantic import Base64Bytes, BaseModel, Field, PositiveInt, ValidationError

from pawl.agent.context import Runtime
from pawl.agent.media.formats import is_media
from pawl.agent.packages import building, installer
from pawl.agent.sandboxed import sandboxed_command
from pawl.base.encoding import canonical, digest
from pawl.base.errors import BadInput, PawlError
from pawl.settings.limits import overran
from pawl.store.packages.layer import Layer
from pawl.store.packages.registry import Packages
from pawl.store.store import Store
from sandbox.protocol import Command, Limits, Mount, Sandbox, SandboxUnavailable, run

MAX_PIXELS = 65_000_000
"""Of a picture as it is decoded. A JPEG is decoded at a fraction of its size, so it may have more."""
MAX_SIDE, MAX_AREA = 1568, 1_200_000
"""What a picture is scaled to. Every provider takes that, and many would scale a larger one down to about it."""
MAX_PICTURE_BYTES = 500_000
"""So that a request with the most pictures stays under Gemini's 20 MB, the lowest of the providers' limits."""
MAX_PARTS = 5
LIMITS = Limits(seconds=20, memory_mb=1024, output_bytes=12_000_000)
_REFUSED = 3

LIBRARY_FOLDER = "/libraries"
LIBRARIES = ("pillow", "pillow-heif", "pypdfium2")


class Drawn(BaseModel, frozen=True):
    media_type: Literal["image/png", "image/jpeg"]
    width: PositiveInt = Field(le=MAX_SIDE)
    height: PositiveInt = Field(le=MAX_SIDE)
    data: Base64Bytes = Field(max_length=MAX_PICTURE_BYTES * 4 // 3 + 4)  # Of the base64.


class Part(BaseModel, frozen=True):
    """A page of a PDF, a picture, or a strip of a long picture."""

    page: PositiveInt
    text: str = ""
    picture: Drawn | None = Field(description="None for a damaged page.")


class Decoded(BaseModel, frozen=True):
    is_pdf: bool
    pages: PositiveInt = Field(description="Of the whole file. A picture's frames count as pages.")
    parts: list[Part] = Field(min_length=1, max_length=MAX_PARTS)


async def decode(runtime: Runtime, content: bytes, page: int, text_bytes: int) -> Decoded:
    """From `page` on, with about `text_bytes` of text. Raises `BadInput` with a clause that says why not."""
    arguments = {
        "libraries": LIBRARY_FOLDER,
        "has_signature": is_media(content),
        "page": page,
        "text_bytes": text_bytes,
        "limits": {
            "max_pixels": MAX_PIXELS,
            "side": MAX_SIDE,
            "area": MAX_AREA,
            "max_bytes": MAX_PICTURE_BYTES,
            "most": MAX_PARTS,
        },
    }
    mounts = await _library_mounts(runtime.store, runtime.sandbox)
    command = Command(sandboxed_command("decode"), mounts, limits=LIMITS)
    outcome = await run(runtime.sandbox, command, json.dumps(arguments).encode() + b"\n" + content)
    if outcome.exceeded:
        raise BadInput(f"decoding it {overran(outcome.exceeded, LIMITS)}. A simpler copy may be read.")
    if outcome.exit_code == _REFUSED:
        raise BadInput(outcome.stdout.decode(errors="replace").strip()[:300])
    try:
        return Decoded.model_validate_json(outcome.stdout)
    except ValidationError:
        said = outcome.stderr.decode(errors="replace").strip().rpartition("\n")[2][:300]
        raise BadInput(f"the decoder failed ({said or outcome.exit_code}). It may be damaged.") from None


async def _library_mounts(store: Store, sandbox: Sandbox) -> tuple[Mount, ...]:
    """The decoding libraries. Bubblewrap runs Pawl's Python, so Pawl's copies serve. A container needs wheels."""
    if sandbox.environment.startswith("bubblewrap"):
        return _installed()
    try:
        return (Mount(await fetch_libraries(store, sandbox), LIBRARY_FOLDER),)
    except PawlError as error:
        raise SandboxUnavailable(
            f"The libraries that read pictures and PDFs cannot be installed for the sandbox. {error}"
        ) from error


@functools.cache
def _installed() -> tuple[Mount, ...]:
    return tuple(
        Mount(Path(str(package.locate_file(top))), f"{LIBRARY_FOLDER}/{top}")
        for package in map(distribution, LIBRARIES)
        for top in sorted({path.parts[0] for path in package.files or ()} - {".."})
    )


async def fetch_libraries(store: Store, sandbox: Sandbox) -> Path:
    """A folder with the versions that Pawl has, for the sandbox's Python. Only the first call needs the index."""
    wanted = [f"{name}=={distribution(name).version}" for name in LIBRARIES]
    name = f"decoders/{digest(canonical([sandbox.environment, *wanted]))[:16]}"
    if not store.artifacts.versions(name):
        _, lines = await installer.resolve(await installer.Target.of(sandbox), wanted, (), ())
        store.artifacts.put(store.artifacts.get(Packages(store).keep_lock(lines)), name)
    layer = Layer(lock=store.artifacts.versions(name)[-1])
    return await building.built(store, sandbox, layer) / building.SITE
