"""Run a command with a loopback port that leads to Pawl's proxy. Standard library only.

Programs expect a proxy at a port, and only a Unix socket can cross into the sandbox.
"""

import os
import select
import signal
import socket
import sys


def relay(listener: socket.socket, path: str) -> None:
    # Most commands never connect, and asyncio is slow to import. Threads would count as processes.
    select.select([listener], [], [])
    import asyncio

    async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while data := await reader.read(65536):
                writer.write(data)
                await writer.drain()
            writer.write_eof()
        except OSError:
            writer.close()

    async def join(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            far_reader, far_writer = await asyncio.open_unix_connection(path)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
            far_writer.close()
        finally:
            writer.close()

    async def serve() -> None:
        await (await asyncio.start_server(join, sock=listener)).serve_forever()

    asyncio.run(serve())


def main(path: str, certificates: str, *argv: str) -> None:
    listener = socket.create_server(("127.0.0.1", 0))
    # Twice, so that the command has no child that it did not start. The relay ends with the sandbox.
    if os.fork() == 0:
        try:
            if os.fork() == 0:
                for stream in range(3):
                    os.dup2(os.open(os.devnull, os.O_RDWR), stream)
                relay(listener, path)
        finally:
            os._exit(0)
    os.wait()
    proxy = f"http://127.0.0.1:{listener.getsockname()[1]}"
    for name, value in {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": "localhost,127.0.0.1"}.items():
        os.environ[name] = os.environ[name.upper()] = value
    if os.access(certificates, os.R_OK):
        os.environ["SSL_CERT_FILE"] = certificates
    # Python ignores these two, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execvp(argv[0], argv)


if __name__ == "__main__":
    main(*sys.argv[1:])
