"""A relay in front of all services that records calls and lets a test interfere with them."""

import contextlib
import http.server
import json
import re
import ssl
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from openstacklab.api import HOST, Response, send
from openstacklab.processes import PATIENCE

DROP = Response(0)
"""Closes the connection with no reply."""

_OWN_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "accept-encoding"}


@dataclass
class Call:
    service: str
    method: str
    path: str
    headers: dict[str, str]
    body: bytes
    response: Response | None = None
    finished: bool = False

    @property
    def mutating(self) -> bool:
        return self.method != "GET" and self.service != "keystone"

    def matches(self, pattern: str) -> bool:
        """Searches a line such as `POST neutron/v2.0/ports`."""
        return re.search(pattern, f"{self.method} {self.service}{self.path}") is not None

    def json(self) -> Any:
        return json.loads(self.body)


Phase = Literal["before", "after"]
Hook = Callable[[Call, Phase], Response | None]
"""Runs before and after a call lands. What it returns is the reply, and ends the call."""


class Proxy:
    """Serves each service under its name, and rewrites the catalog to match."""

    def __init__(self, ports: Mapping[str, int], tls: ssl.SSLContext | None = None) -> None:
        self.ports = ports
        self.calls: list[Call] = []
        self.on_call: Hook = lambda call, phase: None
        self.hidden: set[str] = set()
        """Services to leave out of the catalog."""
        self._crashes: list[BaseException] = []
        self._progress = threading.Condition()
        self._connections = 0
        self._server = _Server(self._serve, self._count_connections)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://{HOST}:{self._server.server_port}"
        self.auth_url = f"{self.url}/keystone/v3"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()
        if self._crashes:
            raise self._crashes[0]

    def find(self, pattern: str) -> list[Call]:
        return [call for call in self.calls if call.matches(pattern)]

    @property
    def mutations(self) -> list[Call]:
        return [call for call in self.calls if call.mutating]

    def wait_idle(self, held: int = 0) -> None:
        """Waits until all that a dead client sent has been served, but for `held` calls."""
        with self._progress:
            idle = self._progress.wait_for(lambda: self._connections <= held, PATIENCE)
        assert idle, "a client is still connected"

    def wait_for(self, call: Call) -> None:
        with self._progress:
            finished = self._progress.wait_for(lambda: call.finished, PATIENCE)
        assert finished, "the call is still in flight"

    def _count_connections(self, change: int) -> None:
        with self._progress:
            self._connections += change
            self._progress.notify_all()

    def _serve(self, call: Call) -> Response:
        self.calls.append(call)
        try:
            return self.on_call(call, "before") or self._land(call)
        except BaseException as crash:  # pytest.fail does not raise an Exception
            self._crashes.append(crash)
            return DROP
        finally:
            with self._progress:
                call.finished = True
                self._progress.notify_all()

    def _land(self, call: Call) -> Response:
        response = send(self.ports[call.service], call.method, call.path, call.headers, call.body)
        if call.matches("keystone/v3/auth/tokens") and response.status < 300:
            response.body = self._redirect_catalog(response.json())
        call.response = response
        return self.on_call(call, "after") or response

    def _redirect_catalog(self, login: Any) -> bytes:
        token = login["token"]
        token["catalog"] = [each for each in token["catalog"] if each["name"] not in self.hidden]
        text = json.dumps(login)
        for name, port in self.ports.items():
            text = re.sub(rf"http://{HOST}:{port}\b", f"{self.url}/{name}", text)
        return text.encode()


class _Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, answer: Callable[[Call], Response], count: Callable[[int], None]) -> None:
        super().__init__((HOST, 0), _Handler)
        self.answer, self.count = answer, count

    def process_request(self, request: Any, client_address: Any) -> None:
        self.count(+1)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        super().close_request(request)
        self.count(-1)


class _Handler(http.server.BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError, ssl.SSLError):  # Clients are killed on purpose.
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _relay(self) -> None:
        _, service, path = self.path.split("/", 2)
        headers = {k.lower(): v for k, v in self.headers.items() if k.lower() not in _OWN_HEADERS}
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = self.server.answer(Call(service, self.command, f"/{path}", headers, body))
        if response is DROP:
            self.close_connection = True
            return
        self.send_response_only(response.status)
        for name, value in response.headers.items():
            if name not in _OWN_HEADERS:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(response.body)))
        self.end_headers()
        self.wfile.write(response.body)

    do_GET = do_POST = do_PUT = do_DELETE = _relay
