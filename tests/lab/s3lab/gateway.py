"""An HTTP proxy that records requests to a bucket, and delays, changes or drops them."""

import contextlib
import http.client
import socket
import threading
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Literal, Self


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    """Names are in lower case."""
    body: bytes

    @property
    def is_commit(self) -> bool:
        return self.method == "PUT" and "/namespaces/" in self.path


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


DROP = Reply(0)
"""Closes the connection with no reply."""

Phase = Literal["before", "after"]
Hook = Callable[[Request, Phase], Reply | None]


class Gateway:
    """`on_request` runs before and after each request. A reply from it replaces the server's."""

    def __init__(self, upstream: str) -> None:
        self.upstream = urllib.parse.urlsplit(upstream).netloc
        self.requests: list[Request] = []
        self.on_request: Hook = lambda request, phase: None

    def __enter__(self) -> Self:
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.gateway = self
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        if reply := self.on_request(request, "before"):
            return reply
        reply = self.forward(request)
        return self.on_request(request, "after") or reply

    def forward(self, request: Request) -> Reply:
        with contextlib.closing(http.client.HTTPConnection(self.upstream)) as connection:
            connection.request(request.method, request.path, request.body, request.headers)
            response = connection.getresponse()
            kept = ("date", "etag", "content-type")
            headers = {name: value for name in kept if (value := response.getheader(name))}
            return Reply(response.status, response.read(), headers)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256
    gateway: Gateway


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # The client has been killed.
            super().handle()

    def do_GET(self) -> None:
        length = int(self.headers.get("content-length", 0))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.command, self.path, headers, self.rfile.read(length))
        reply = self.server.gateway.answer(request) if len(request.body) == length else DROP
        if reply is DROP:
            self.close_connection = True
            with contextlib.suppress(OSError):
                self.connection.shutdown(socket.SHUT_RDWR)
            return
        self.send_response_only(reply.status)
        for name, value in {**reply.headers, "content-length": str(len(reply.body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_PUT = do_DELETE = do_GET
