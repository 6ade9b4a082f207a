"""Real servers on loopback: ngIRCd, and Dovecot with Exim. Each has a folder of its own and no privileges."""

import grp
import ipaddress
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from pawl.store.processes import free_ports
from tests.support.samples import wait_until

PASSWORD = "not-a-real-password"
DOMAIN = "pawl.test"
_USER = pwd.getpwnam("nobody") if os.getuid() == 0 else pwd.getpwuid(os.getuid())
_GROUP = grp.getgrgid(_USER.pw_gid)

_NGIRCD = """
[Global]
Name = irc.pawl.test
Info = test
Listen = 127.0.0.1
Ports = {plain}
Password = {password}
MotdPhrase = hello
[Limits]
MaxConnectionsIP = 0
MaxNickLength = 30
MaxPenaltyTime = 0
[Options]
DNS = no
Ident = no
PAM = no
[SSL]
CertFile = {folder}/cert.pem
KeyFile = {folder}/key.pem
Ports = {tls}
"""

_DOVECOT = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = /dev/stderr
protocols = imap
listen = 127.0.0.1
default_internal_user = {user}
default_internal_group = {group}
default_login_user = {user}
first_valid_uid = 1
ssl_cert = <{folder}/cert.pem
ssl_key = <{folder}/key.pem
mail_location = maildir:{folder}/mail/%n
mail_fsync = never
auth_failure_delay = 0
passdb {{
  driver = static
  args = password={password} nodelay=y
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/mail/%n
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap}
  }}
  inet_listener imaps {{
    port = {imaps}
  }}
}}
"""

# It has no router but the local one, so no mail can leave. A recipient's name chooses how it fails.
_EXIM = """
primary_hostname = pawl.test
exim_user = {user}
exim_group = {group}
spool_directory = {folder}/spool
log_file_path = {folder}/exim-%slog
pid_file_path = {folder}/exim.pid
keep_environment =
host_lookup =
local_interfaces = 127.0.0.1
daemon_smtp_ports = {smtp} : {smtps}
tls_on_connect_ports = {smtps}
tls_certificate = {folder}/cert.pem
tls_privatekey = {folder}/key.pem
tls_verify_certificates =
notifier_socket =
message_size_limit = 1M
acl_smtp_rcpt = recipient
acl_smtp_data = data
begin acl
recipient:
  require authenticated = *
  deny local_parts = unknown
  defer local_parts = busy
  accept
data:
  defer condition = ${{if eq{{$recipients}}{{full@pawl.test}}}}
  deny condition = ${{if eq{{$recipients}}{{spam@pawl.test}}}}
  accept condition = ${{if eq{{$recipients}}{{slow@pawl.test}}}}
         delay = 3s
  accept
begin routers
everyone:
  driver = accept
  address_data = ${{lookup{{$local_part}}dsearch{{{folder}/mail}}}}
  transport = maildir
begin transports
maildir:
  driver = appendfile
  directory = {folder}/mail/$address_data
  maildir_format
  return_path_add
begin authenticators
plain:
  driver = plaintext
  public_name = PLAIN
  server_prompts = :
  server_condition = ${{if eq{{$auth3}}{{{password}}}}}
"""


def _program(name):
    if found := shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin"):
        return found
    missing = f"{name} is not installed. On Debian, `.ci/packages` installs it."
    return pytest.fail(missing) if "PAWL_TEST_CHAT_SERVERS" in os.environ else pytest.skip(missing)


def _write_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=pawl.test")
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), 1, now - timedelta(days=1), now + timedelta(days=1)
        )
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )


@contextmanager
def _place(*ports):
    """Not under pytest's folder, which another user cannot enter, and whose path is too long for a socket."""
    with tempfile.TemporaryDirectory(prefix="pawl-server-") as name:
        _write_certificate(folder := Path(name))
        os.chown(folder, _USER.pw_uid, _USER.pw_gid)
        numbers = dict(zip(ports, free_ports(*[None] * len(ports)), strict=True))
        yield SimpleNamespace(folder=folder, ca_file=str(folder / "cert.pem"), **numbers)


@contextmanager
def _serving(place, command, settings, port):
    path, log = place.folder / f"{port}.conf", place.folder / f"{port}.log"
    path.write_text(
        settings.format(user=_USER.pw_name, group=_GROUP.gr_name, password=PASSWORD, **vars(place))
    )
    as_user = {"user": _USER.pw_uid, "group": _USER.pw_gid, "extra_groups": []} if os.getuid() == 0 else {}
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, path],
            cwd=place.folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **as_user,
        )

    def listening():
        assert server.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(listening)
        yield
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextmanager
def irc_server():
    command = [_program("ngircd"), "--nodaemon", "--config"]
    with _place("plain", "tls") as place, _serving(place, command, _NGIRCD, place.tls):
        yield place


@contextmanager
def mail_servers():
    dovecot, exim = [_program("dovecot"), "-F", "-c"], [_program("exim4"), "-bdf", "-C"]
    with _place("imap", "imaps", "smtp", "smtps") as place, ExitStack() as servers:
        (place.folder / "mail").mkdir()
        os.chown(place.folder / "mail", _USER.pw_uid, _USER.pw_gid)
        servers.enter_context(_serving(place, dovecot, _DOVECOT, place.imap))
        servers.enter_context(_serving(place, exim, _EXIM, place.smtp))
        yield place
