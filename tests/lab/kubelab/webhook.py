"""A mutating admission webhook that runs in the test's process."""

import contextlib
import copy
import json
import secrets
import ssl
import threading
from base64 import b64encode
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from kubelab.api import Object
from kubelab.lab import Lab

Mutate = Callable[[Object, bool], None]
"""Changes an object that is being created. The second argument says whether it is a dry run."""


class _Server(ThreadingHTTPServer):
    mutate: Mutate


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def handle(self) -> None:
        with contextlib.suppress(OSError):  # The API server has hung up.
            super().handle()

    def do_POST(self) -> None:
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        item = copy.deepcopy(request["object"])
        self.server.mutate(item, request["dryRun"])
        patch = [
            {"op": "add", "path": f"/{key}", "value": item[key]} for key in ("metadata", "spec")
        ]
        review["response"] = {
            "uid": request["uid"],
            "allowed": True,
            "patchType": "JSONPatch",
            "patch": b64encode(json.dumps(patch).encode()).decode(),
        }
        body = json.dumps(review).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def mutating_webhook(
    lab: Lab, namespace: str, plurals: list[str], mutate: Mutate
) -> Iterator[None]:
    """For creates in one namespace. The API server takes a moment to begin calling it."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(lab.ca_file.with_name("server.crt"), lab.ca_file.with_name("server.key"))
    kind, name = "MutatingWebhookConfiguration", f"{secrets.token_hex(4)}.lab.bivy.dev"
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.mutate = mutate
        server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        rule = {"operations": ["CREATE"], "apiGroups": ["*"], "apiVersions": ["v1"]}
        webhook = {
            "name": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
            "rules": [{**rule, "resources": plurals}],
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": b64encode(lab.ca_file.read_bytes()).decode(),
            },
            # So that the webhook of a test that was killed stops nothing in a lab that is kept.
            "failurePolicy": "Ignore",
        }
        version = "admissionregistration.k8s.io/v1"
        lab.api.create(
            {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "webhooks": [webhook]}
        )
        try:
            yield
        finally:
            lab.api.delete(kind, name)
            server.shutdown()
