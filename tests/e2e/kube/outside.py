"""Controllers that run on this machine in place of the chart's, where a test can get at them."""

import contextlib
import http.client
import json
import socket
import subprocess
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import BUILD, SANITIZERS
from kube.installation import CONTROLLER, IMAGE, SYSTEM, VALUES
from kube.tenant import until
from kubelab import Lab

OnWrite = Callable[[str, bytes], None]
"""Gets the method and path of a write that has succeeded, and its body, before its sender knows."""


class Relay(ThreadingHTTPServer):
    """Passes calls on to the API server, as its admin."""

    request_queue_size = 64

    def __init__(self, lab: Lab, on_write: OnWrite) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.api, self.on_write = lab.api, on_write
        self.upstreams: set[socket.socket] = set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_close(self) -> None:
        self.shutdown()
        for upstream in list(self.upstreams):
            with contextlib.suppress(OSError):  # It has just ended.
                socket.socket.shutdown(upstream, socket.SHUT_RDWR)
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Relay

    def relay(self) -> None:
        api = self.server.api
        upstream = http.client.HTTPSConnection("127.0.0.1", api.port, context=api.tls)
        # Either end may go away at any time.
        with contextlib.closing(upstream), contextlib.suppress(OSError, http.client.HTTPException):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = {name: self.headers.get(name, "") for name in ("Accept", "Content-Type")}
            upstream.request(self.command, self.path, body, headers)
            self.server.upstreams.add(upstream.sock)
            reply = upstream.getresponse()
            writes = self.command != "GET" and "dryRun" not in self.path
            if writes and reply.status < 300 and "/leases" not in self.path:
                self.server.on_write(f"{self.command} {self.path}", body)
            self.send_response(reply.status)
            self.end_headers()
            while chunk := reply.read1():
                self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = relay

    def log_message(self, *_: object) -> None:
        pass


class Controller:
    def __init__(self, relay: Relay, folder: Path, identity: str, *flags: str) -> None:
        server = f"http://127.0.0.1:{relay.server_port}"
        entries = {"cluster": {"server": server}, "context": {"cluster": "lab"}}
        lists = {f"{sort}s": [{"name": "lab", sort: entry}] for sort, entry in entries.items()}
        kubeconfig, self._log = folder / f"{identity}.json", folder / f"{identity}.log"
        kubeconfig.write_text(json.dumps({"current-context": "lab", **lists}))
        self._argv = [str(BUILD / "bin/bivy-kube"), "controller", f"--kubeconfig={kubeconfig}"]
        self._argv += [f"--namespace={SYSTEM}", f"--image={IMAGE}", f"--identity={identity}"]
        self._argv += [f"--{name}={VALUES[name]}" for name in ("settle", "lease")]
        self._argv += flags
        self._start()

    @property
    def log(self) -> str:
        return self._log.read_text()

    def crash(self) -> None:
        """It starts again at once, and under its name still has the lead."""
        self.process.kill()
        self.process.wait()
        self._start()

    def _start(self) -> None:
        with self._log.open("a") as log:
            self.process = subprocess.Popen(self._argv, env=SANITIZERS, stderr=log)


@contextlib.contextmanager
def controller(
    lab: Lab, folder: Path, identity: str, on_write: OnWrite, *flags: str
) -> Iterator[Controller]:
    with Relay(lab, on_write) as relay:
        running = Controller(relay, folder, identity, *flags)
        try:
            yield running
        finally:
            relay.on_write = lambda *_: None
            running.process.kill()
            running.process.wait()
            print(running.log)


@contextlib.contextmanager
def without_the_charts_controller(lab: Lab) -> Iterator[None]:
    system = lab.api.within(SYSTEM)
    with lab.alone():
        try:
            system.patch("Deployment", "bivy-controller", {"spec": {"replicas": 0}})
            until(lambda: not system.all("Pod", CONTROLLER))
            yield
        finally:
            system.patch("Lease", "bivy-controller", {"spec": {"holderIdentity": None}})
            system.patch("Deployment", "bivy-controller", {"spec": {"replicas": 1}})
            until(lambda: system.get("Lease", "bivy-controller")["spec"].get("holderIdentity"))
