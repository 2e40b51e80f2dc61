"""What EKS puts in front of an API server: its endpoint, and the check of an IAM token."""

import contextlib
import re
import ssl
import threading
from collections.abc import Callable
from typing import Self

from awslab import DROP, KEY, AwsError, Call, Proxy, Verdict
from awslab.call import Request, Response
from awslab.clients import HOST
from awslab.cluster_api import TOKEN_PREFIX, refuse_with_status, token_signer
from awslab.server import HOP_BY_HOP, Server
from ekslab.connections import KeptApi
from kubelab.api import Api
from kubelab.lab import Lab

_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


class Door:
    """`url`/NAME leads to `lab`, for a cluster of any name. Calls pass through the proxy's record
    and hooks, with names such as `kubernetes:apply-nodepools`."""

    def __init__(
        self, proxy: Proxy, lab: Lab, admin: Api, on_arrival: Callable[[], None] = lambda: None
    ) -> None:
        self.admitted = {KEY}  # the access keys that are admins of the cluster
        self.reachable = True
        self._proxy, self._lab, self._on_arrival = proxy, lab, on_arrival
        self._admin = admin
        self._anonymous = KeptApi(admin.port, ssl.create_default_context(cafile=lab.ca_file))

    def __enter__(self) -> Self:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        pki = self._lab.ca_file.parent
        tls.load_cert_chain(pki / "server.crt", pki / "server.key")
        server = self._server = Server(self._serve)
        server.socket = tls.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.url = f"https://{HOST}:{server.server_port}"
        return self

    def __exit__(self, *_: object) -> None:
        self.reachable = False
        self._server.shutdown()
        self._server.server_close()
        self._anonymous.close()

    def serve_eks(self) -> None:
        """Makes this the endpoint of every cluster in the proxy's account."""
        self._proxy.configure(cluster_api=(self.url, self._lab.ca_file.read_text()))

    def _serve(self, request: Request) -> Response | None:
        _, cluster, rest = request.target.split("/", 2)
        target = f"/{rest}"
        call = _call_of(request, target)

        def land() -> Verdict:
            if not self.reachable:
                return DROP
            self._on_arrival()
            is_iam = request.headers.get("Authorization", "").startswith(TOKEN_PREFIX)
            if is_iam and token_signer(self._proxy, request, cluster) not in self.admitted:
                return AwsError("Unauthorized", "Unauthorized", 401)
            call.response = self._forward(request, target, as_admin=is_iam)
            call.status = call.response.status
            return None

        return self._proxy.pass_through(call, land, lambda error: refuse_with_status(call, error))

    def _forward(self, request: Request, target: str, as_admin: bool) -> Response:
        dropped = HOP_BY_HOP | {"host"} | ({"authorization"} if as_admin else set())
        headers = {k: v for k, v in request.headers.items() if k.lower() not in dropped}
        with (self._admin if as_admin else self._anonymous).connection() as connection:
            if "watch=true" not in target:
                connection.request(request.method, target, request.body, headers)
                reply = connection.getresponse()
                return Response(reply.status, dict(reply.getheaders()), reply.read())
            # Replies pass whole, so a watch ends at its first event, and the client opens the next.
            target = re.sub(r"timeoutSeconds=\d+&?", "", target) + "&timeoutSeconds=2"
            with contextlib.closing(connection):
                connection.request(
                    "GET",
                    target,
                    None,
                    {k: v for k, v in headers.items() if k.lower() == "authorization"},
                )
                reply = connection.getresponse()
                return Response(reply.status, dict(reply.getheaders()), reply.readline())


def _call_of(request: Request, target: str) -> Call:
    words = target.partition("?")[0].strip("/").split("/")
    words = words[2 if words[0] == "api" else 3 :]
    if words[:1] == ["namespaces"] and len(words) > 2:
        words = words[2:]
    plural, name, *_ = (*words, "", "")
    verb = _VERBS[request.method]
    if "apply-patch" in request.headers.get_content_type():
        verb = "apply"
    elif verb == "get" and not name:
        verb = "list"
    elif "dryRun=All" in target:
        verb = "try"
    mutating = verb not in ("get", "list", "try")
    return Call("kubernetes", f"{verb}-{plural}", mutating, request, {"name": name})
