import select
import socket
import sys

from tests.support.samples import wait_until
from workers.guardian.console_launcher import Console


def test_the_port_is_kept_if_it_is_free_and_a_console_that_cannot_start_keeps_nobody_waiting(store):
    first = Console.listen(None, "")
    second = Console.listen(port := first.process.service.port, "")
    assert second.process.service.port != port
    for each in (first, second):
        each.stop()

    console = Console.listen(port, "")
    console.process.argv = [sys.executable, "-c", "raise SystemExit(1)"]
    console.tend(store.home)
    assert not console.process.is_started
    with socket.create_connection(("127.0.0.1", port)) as visitor:
        visitor.sendall(b"GET / HTTP/1.0\r\n\r\n")
        wait_until(lambda: console.tend(store.home) or select.select([visitor], [], [], 0)[0])
        assert b"503" in visitor.recv(999)
    console.stop()
