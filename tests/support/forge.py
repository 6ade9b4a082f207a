"""Real git repositories, and a stand-in on loopback for the two calls that Pawl makes to GitHub's API."""

import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from tests.support.samples import edit

TOKEN = "ghp_a-token-for-the-stand-in"
SOURCE = {
    ".gitignore": "*.log\nbuild/\n",
    "app/sums.py": "def add(a, b):\n    return a + b\n",
    "app/old.py": "",
    "gate.py": "THRESHOLD = 20\n",
    "check": "#!/bin/sh\npython3 -c 'from app.sums import add; assert add(1, 2) == 3, \"add is broken\"'\n",
}


def git(repository, *arguments):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return subprocess.run(
        ["git", "-C", repository, "-c", "user.name=Owner", "-c", "user.email=owner@localhost", *arguments],
        env={**environment, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"},
        check=True,
        capture_output=True,
        text=True,
    ).stdout.strip()


def heads(repository):
    listed = git(repository, "for-each-ref", "--format=%(refname:short) %(objectname)", "refs/heads")
    return dict(line.split() for line in listed.splitlines())


def source_checkout(folder):
    """A tiny stand-in for a checkout of Pawl, with a script, a link and a picture."""
    edit(folder, SOURCE)
    (folder / "check").chmod(0o755)
    (folder / "app/link.py").symlink_to("./sums.py")
    (folder / "app/logo.png").write_bytes(b"\x89PNG\0")
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message=Begin")
    return folder


class Forge:
    """`refusal` is the status and body with which it answers a new pull request, if it should refuse."""

    def __init__(self, folder):
        self.remote = folder / "owner" / "agent.git"
        self.remote.mkdir(parents=True)
        git(self.remote, "init", "--quiet", "--bare")
        self.pulls, self.refusal, self.list_is_late = [], None, False
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        api = f"http://127.0.0.1:{self._http.server_port}"
        self.settings = {"remote": str(self.remote), "api": api, "token": TOKEN}

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def _list(self, query):
        late, self.list_is_late = self.list_is_late, False
        states = ("open", "closed") if query.get("state") == ["all"] else ("open",)
        found = [pull for pull in self.pulls if query["head"] == [f"owner:{pull['head']['ref']}"]]
        return 200, [] if late else [pull for pull in found if pull["state"] in states]

    def _open(self, asked):
        branches = heads(self.remote)
        exists = any(pull["head"]["ref"] == asked["head"] and pull["state"] == "open" for pull in self.pulls)
        if self.refusal:
            return self.refusal
        if exists or not {asked["head"], asked["base"]} <= branches.keys():
            return 422, {"message": "Validation Failed", "errors": [{"resource": "PullRequest"}]}
        head = {"ref": asked["head"], "sha": branches[asked["head"]]}
        url = f"https://forge.invalid/owner/agent/pull/{len(self.pulls) + 1}"
        self.pulls.append({**asked, "head": head, "state": "open", "html_url": url})
        return 201, self.pulls[-1]

    def _handler(self):
        forge = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                url = urlsplit(self.path)
                sent = self.rfile.read(int(self.headers.get("content-length", 0)))
                if self.headers["authorization"] != f"Bearer {TOKEN}":
                    status, body = 401, {"message": f"Bad credentials: {self.headers['authorization']}"}
                elif url.path != "/repos/owner/agent/pulls":
                    status, body = 404, {"message": "Not Found"}
                else:
                    status, body = forge._open(json.loads(sent)) if sent else forge._list(parse_qs(url.query))
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            do_GET = do_POST = answer

            def log_message(self, *_):
                pass

        return Handler
