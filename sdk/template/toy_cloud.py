#!/usr/bin/env python3
"""A cloud to try the provider on. It listens on loopback, and forgets everything when it ends.

eval "$(./toy_cloud.py)"    starts it, and sets ACME_URL and TOY_CLOUD_PID
kill "$TOY_CLOUD_PID"       ends it

GET    /whoami          the project that the caller is in
GET    /KIND/           all networks, or all servers
POST   /KIND/           makes one, which is ready soon after; a server names its network
PUT    /KIND/ID/mark    rewrites its mark
DELETE /KIND/ID         removes it; 409 for a network that has a server
"""

import json
import os
import secrets
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

BOOT_SECONDS = 0.05

objects: dict[str, dict[str, Any]] = {"networks": {}, "servers": {}}
lock = threading.Lock()


def shown(item: dict[str, Any]) -> dict[str, Any]:
    return item | {"ready": time.time() > item["created"] + BOOT_SECONDS}


def answer(method: str, path: list[str], body: Any) -> tuple[int, Any]:
    match method, path:
        case "GET", ["whoami"]:
            return 200, {"project": "toy"}
        case "GET", [kind] if kind in objects:
            return 200, [shown(item) for item in objects[kind].values()]
        case "POST", ["servers"] if body.get("network") not in objects["networks"]:
            return 400, "no such network"
        case "POST", [kind] if kind in objects:
            key = f"{kind[:3]}-{secrets.token_hex(6)}"
            objects[kind][key] = body | {"id": key, "created": time.time()}
            return 201, shown(objects[kind][key])
        case "PUT", [kind, key, "mark"] if key in objects.get(kind, {}):
            objects[kind][key]["mark"] = body
            return 200, {}
        case "DELETE", [kind, key] if key in objects.get(kind, {}):
            if any(server["network"] == key for server in objects["servers"].values()):
                return 409, "a server is on it"
            del objects[kind][key]
            return 200, {}
    return 404, "not found"


class Handler(BaseHTTPRequestHandler):
    def serve(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        with lock:
            status, reply = answer(self.command, self.path.strip("/").split("/"), body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode() + b"\n")

    do_GET = do_POST = do_PUT = do_DELETE = serve


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 64
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    if pid := os.fork():
        print(f"export ACME_URL=http://127.0.0.1:{server.server_port} TOY_CLOUD_PID={pid}")
    else:
        # The shell waits until nobody holds the pipe that it reads.
        for stream in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        server.serve_forever()
