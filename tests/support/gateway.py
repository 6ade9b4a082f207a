"""TLS and an API key in front of Temporal's dev server, which has neither."""

import asyncio
import contextlib
import ssl
import threading
from datetime import UTC, datetime, timedelta

import hpack
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

NAME = "temporal.test"
PREFACE_BYTES = 24
HEADERS, SETTINGS, END_STREAM_AND_HEADERS = 1, 4, 5


def write_certificates(folder):
    """`authority`, and a `server` and a `client` that it signed. Each is NAME.pem and NAME.key."""
    folder.mkdir()
    now, pem, issuer = datetime.now(UTC), serialization.Encoding.PEM, None
    for name in ("authority", "server", "client"):
        key = ec.generate_private_key(ec.SECP256R1())
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        issuer = issuer or (subject, key)
        certificate = (
            x509.CertificateBuilder(issuer[0], subject, key.public_key(), x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + timedelta(days=1))
            .add_extension(x509.BasicConstraints(ca=name == "authority", path_length=None), critical=True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(NAME)]), critical=False)
            .sign(issuer[1], hashes.SHA256())
        )
        (folder / f"{name}.pem").write_bytes(certificate.public_bytes(pem))
        (folder / f"{name}.key").write_bytes(
            key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
    return folder


class Gateway:
    """It wants a client certificate, and on every request the key. One without it ends its connection."""

    def __init__(self, upstream, folder, key):
        self._upstream, self._key = upstream.split(":"), key
        self.accepted = self.refused = 0
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(folder / "server.pem", folder / "server.key")
        self._tls.load_verify_locations(folder / "authority.pem")
        self._tls.verify_mode = ssl.CERT_REQUIRED
        self._tls.set_alpn_protocols(["h2"])
        self._listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)
        self._thread.start()
        self._listening.wait()

    def close(self):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()

    async def _serve(self):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._relay, "127.0.0.1", 0, ssl=self._tls)
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        self._listening.set()
        await self._stop.wait()
        server.close()

    async def _relay(self, client, to_client):
        server, to_server = await asyncio.open_connection(*self._upstream)
        decoder, answering = hpack.Decoder(), None
        with contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            to_server.write(await client.readexactly(PREFACE_BYTES))
            while True:
                head = await client.readexactly(9)
                body = await client.readexactly(int.from_bytes(head[:3]))
                if head[3] == HEADERS:
                    if dict(decoder.decode(body)).get("authorization") != f"Bearer {self._key}":
                        self.refused += 1
                        to_client.write(_frame(SETTINGS, 0, bytes(4), b"") + _unauthenticated(head[5:]))
                        await client.read()
                        break
                    self.accepted += 1
                    answering = answering or asyncio.create_task(_copy(server, to_client))
                to_server.write(head + body)
        to_server.close()
        to_client.close()


async def _copy(reader, writer):
    with contextlib.suppress(OSError):
        while data := await reader.read(65536):
            writer.write(data)


def _frame(kind, flags, stream, body):
    return len(body).to_bytes(3) + bytes([kind, flags]) + stream + body


def _unauthenticated(stream):
    fields = [(":status", "200"), ("content-type", "application/grpc"), ("grpc-status", "16")]
    return _frame(HEADERS, END_STREAM_AND_HEADERS, stream, hpack.Encoder().encode(fields))
