"""The cloud of tests/unit/verify/toy.hpp, on a loopback port."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Thing = dict[str, Any]


class ToyCloud(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.things: dict[str, Thing] = {}
        self.ever_made: list[Thing] = []
        self.slow_kind = ""
        """Things of this kind never become ready."""
        self.locked_kind = ""
        """Things of this kind may not be deleted."""

    def answer(self, method: str, path: str, body: Any) -> tuple[int, Any]:
        kind, _, id = path.strip("/").partition("/")
        if method == "POST":
            return self._add(kind, body)
        if not id:
            return 200, [thing for thing in self.things.values() if thing["kind"] == kind]
        if id not in self.things:
            return 404, {}
        if method == "PUT":
            self.things[id]["mark"] = body
        if method != "DELETE":
            return 200, self.things[id]
        if kind == self.locked_kind:
            return 403, {}
        if any(thing["parent"] == id for thing in self.things.values()):
            return 423, {}
        return 200, self.things.pop(id)

    def _add(self, kind: str, thing: Thing) -> tuple[int, Any]:
        for other in self.things.values():
            if thing["token"] and other["token"] == thing["token"]:
                return 200, other
            if other["name"] == thing["name"]:
                return 409, {}
        id = f"{kind}-{len(self.ever_made) + 1}"
        self.things[id] = thing | {"id": id, "kind": kind, "ready": kind != self.slow_kind}
        self.ever_made.append(self.things[id])
        return 201, self.things[id]


class _Handler(BaseHTTPRequestHandler):
    server: ToyCloud

    def _serve(self) -> None:
        text = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            status, reply = self.server.answer(self.command, self.path, json.loads(text or "{}"))
            body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_DELETE = _serve

    def log_message(self, format: str, *args: Any) -> None:
        pass
