"""A keep-alive HTTP server on loopback that hands whole requests to a function."""

import contextlib
import http.server
import re
import ssl
from collections.abc import Callable

from awslab.call import Request, Response
from awslab.clients import HOST

HOP_BY_HOP = {"connection", "keep-alive", "transfer-encoding", "content-length", "expect"}


class Server(http.server.ThreadingHTTPServer):
    """Where `answer` returns None, the connection is closed with no reply."""

    request_queue_size = 128

    def __init__(self, answer: Callable[[Request], Response | None]) -> None:
        super().__init__((HOST, 0), _Handler)
        self.answer = answer


class _Handler(http.server.BaseHTTPRequestHandler):
    server: Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    _reused = False

    def handle(self) -> None:
        with contextlib.suppress(
            ConnectionError, ssl.SSLError
        ):  # clients are killed here on purpose
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _serve(self) -> None:
        if "Transfer-Encoding" in self.headers:
            self.send_error(411)
            return
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        # A client that takes this server for its HTTP proxy names a host. Nothing is sent there.
        target = re.sub("^http://[^/]*/?", "/", self.path)
        request = Request(self.command, target, self.headers, body, self._reused)
        self._reused = True
        response = self.server.answer(request) if len(body) == length else None
        if response is None:
            self.close_connection = True
            return
        self.send_response_only(response.status)
        for name, value in response.headers.items():
            if name.lower() not in HOP_BY_HOP:
                self.send_header(name, value)
        # AWS dates every reply, and clients correct their clocks by it.
        if "date" not in map(str.lower, response.headers):
            self.send_header("Date", self.date_time_string())
        if self.command == "HEAD":
            self.send_header("Content-Length", response.headers.get("Content-Length", "0"))
            self.end_headers()
            return
        self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        self.wfile.write(response.body)

    do_HEAD = do_GET = do_POST = do_PUT = do_DELETE = do_PATCH = _serve
