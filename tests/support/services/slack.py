"""A stand-in for Slack's Web API and Socket Mode."""

import itertools

from aiohttp import web

from tests.support.services.stand_in import StandIn

SECRETS = {"bot_token": "xoxb-not-a-real-token", "app_token": "xapp-not-a-real-token"}
PAGE = 2


class Slack(StandIn):
    def __init__(self):
        super().__init__()
        self.socket, self.connections, self.history, self.unacknowledged = None, 0, [], {}
        self._ids, self.history_faults = itertools.count(1), []
        self.app.router.add_route("*", "/api/{method}", self._call)
        self.app.router.add_get("/socket", self._serve)
        self.app.router.add_get("/files/{name}", self._private_file)

    def ts(self):
        return f"1800000000.{next(self._ids):06}"

    def write(self, text, channel="D1", **more):
        """Into the history, without an event."""
        event = {"type": "message", "user": "UADA", "text": text, "ts": self.ts(), **more}
        self.history.append((channel, event))
        return event | {"channel": channel, "channel_type": "im" if channel[0] == "D" else "channel"}

    async def say(self, text, channel="D1", **more):
        await self.event(event := self.write(text, channel, **more))
        return event

    async def event(self, event):
        await self.push("events_api", {"type": "event_callback", "event_id": self.ts(), "event": event})

    async def push(self, kind, payload):
        envelope = {"type": kind, "envelope_id": self.ts(), "payload": payload}
        self.unacknowledged[envelope["envelope_id"]] = envelope
        await self.socket.send_json(envelope)

    async def _serve(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.socket, self.connections = socket, self.connections + 1
        for envelope in [{"type": "hello", "num_connections": 1}, *self.unacknowledged.values()]:
            await socket.send_json(envelope)
        async for frame in socket:
            self.unacknowledged.pop(frame.json()["envelope_id"], None)
        return socket

    async def _private_file(self, request):
        assert request.headers["Authorization"] == f"Bearer {SECRETS['bot_token']}"
        return await self.file(request)

    async def _call(self, request):
        method = request.match_info["method"]
        token = SECRETS["app_token" if method == "apps.connections.open" else "bot_token"]
        if request.headers.get("Authorization") != f"Bearer {token}":
            return self.error("invalid_auth")
        match method:
            case "auth.test":
                return self.answer({"ok": True, "team_id": "T1", "user_id": "UBOT", "bot_id": "B1"})
            case "apps.connections.open":
                return self.answer({"ok": True, "url": f"ws{self.url[4:]}/socket?ticket=1"})
            case "chat.postMessage":
                ts = self.ts()
                return self.take(request, await request.json() | {"ts": ts}, {"ok": True, "ts": ts})
            case "conversations.history" | "conversations.replies":
                return self.history_faults.pop(0) if self.history_faults else self._page(request.query)

    def _page(self, query):
        found = [
            each
            for channel, each in self.history
            if channel == query["channel"]
            and each.get("thread_ts") == query.get("ts")
            and each["ts"] > query["oldest"]
        ]
        found, start = found if "ts" in query else found[::-1], int(query.get("cursor", 0))
        more = str(start + PAGE) if found[start + PAGE :] else ""
        return self.answer(
            {"ok": True, "messages": found[start : start + PAGE], "response_metadata": {"next_cursor": more}}
        )

    def error(self, code, status=200, **headers):
        return self.answer({"ok": False, "error": code}, status, **headers)
