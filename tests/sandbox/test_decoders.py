from importlib.metadata import version

from pawl.agent.media import decoding
from sandbox.files import remove_tree
from sandbox.protocol import Command, Mount, run
from tests.support.wheels import own_index, wheel


async def test_the_decoders_are_fetched_once_in_pawls_own_versions(sandbox, store, tmp_path, monkeypatch):
    index = own_index(tmp_path / "index", monkeypatch)
    for name in decoding.LIBRARIES:
        for each in (version(name), "999"):
            wheel(index, name, each)
    folder = await decoding.fetch_libraries(store, sandbox)
    remove_tree(index)
    assert await decoding.fetch_libraries(store, sandbox) == folder
    script = "import pillow_heif; print(pillow_heif.VERSION)"
    ran = await run(
        sandbox,
        Command(
            ("python3", "-c", script), (Mount(folder, decoding.LIBRARY_FOLDER),), decoding.LIBRARY_FOLDER
        ),
    )
    assert ran.stdout.decode().strip() == version("pillow-heif")
