"""A stand-in for the Kubernetes API of every cluster, which lists only what stands for data."""

import base64
import json
import threading
import urllib.parse
from email.message import Message
from typing import Self

from awslab.call import Call, Json, Request, Response
from awslab.clients import HOST, KEY
from awslab.errors import AwsError
from awslab.hooks import Verdict
from awslab.proxy import Proxy
from awslab.server import Server

TOKEN_PREFIX = "Bearer k8s-aws-v1."
_VOLUMES = "api/v1/persistentvolumes"
_CONTENTS = "apis/snapshot.storage.k8s.io/v1/volumesnapshotcontents"


def token_signer(proxy: Proxy, request: Request, cluster: str) -> str | None:
    """The access key that signed the request's IAM token for `cluster`, if STS would accept it."""
    encoded = request.headers.get("Authorization", "").removeprefix(TOKEN_PREFIX)
    url = urllib.parse.urlsplit(base64.urlsafe_b64decode(encoded + "==").decode())
    headers = Message()
    headers["Host"], headers["x-k8s-aws-id"] = url.netloc, cluster
    try:
        return proxy.signer_of(Request("GET", f"{url.path}?{url.query}", headers, b""))
    except AwsError:
        return None


def refuse_with_status(call: Call, error: AwsError) -> None:
    status = {"kind": "Status", "reason": error.code, "message": error.message}
    call.response = Response(error.status, {}, json.dumps(status).encode())
    call.status, call.error = error.status, error.code


def persistent_volume(name: str, volume_id: str, policy: str, in_tree: bool = False) -> Json:
    source = (
        {"awsElasticBlockStore": {"volumeID": f"aws://us-west-2a/{volume_id}"}}
        if in_tree
        else {"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": volume_id}}
    )
    spec = {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "persistentVolumeReclaimPolicy": policy,
    }
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name},
        "spec": spec | source,
    }


class ClusterApi:
    """Calls pass through the proxy's record and hooks as `kubernetes:list-<plural>`."""

    def __init__(self, proxy: Proxy) -> None:
        self.admitted = {KEY}  # the access keys that may list
        self.volumes: dict[str, list[Json]] = {}  # by the cluster's name
        self.contents: dict[str, list[Json]] = {}  # the same; a cluster with none lacks the type
        self._proxy = proxy

    def __enter__(self) -> Self:
        self._server = Server(self._serve)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self._proxy.configure(cluster_api=(f"http://{HOST}:{self._server.server_port}", ""))
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def add(self, cluster: str, volume_id: str, policy: str, in_tree: bool = False) -> None:
        volumes = self.volumes.setdefault(cluster, [])
        volumes.append(persistent_volume(f"pvc-{len(volumes)}", volume_id, policy, in_tree))

    def add_snapshot(self, cluster: str, snapshot_id: str, policy: str) -> None:
        contents = self.contents.setdefault(cluster, [])
        content = {
            "metadata": {"name": f"snapcontent-{len(contents)}"},
            "spec": {"deletionPolicy": policy, "driver": "ebs.csi.aws.com"},
            "status": {"snapshotHandle": snapshot_id},
        }
        contents.append(content)

    def _page(self, cluster: str, path: str, query: dict[str, str]) -> Json | None:
        if path == "apis":
            return {"kind": "APIGroupList", "groups": []}
        if path == _VOLUMES:
            kind, items = "PersistentVolumeList", self.volumes.get(cluster, [])
        elif path == _CONTENTS and cluster in self.contents:
            kind, items = "VolumeSnapshotContentList", self.contents[cluster]
        else:
            return None
        start = int(query.get("continue", 0))
        end = start + int(query.get("limit", len(items)))
        metadata = {"continue": str(end)} if end < len(items) else {}
        return {"kind": kind, "metadata": metadata, "items": items[start:end]}

    def _serve(self, request: Request) -> Response | None:
        url = urllib.parse.urlsplit(request.target)
        _, cluster, path = url.path.split("/", 2)
        query = dict(urllib.parse.parse_qsl(url.query))
        call = Call("kubernetes", f"list-{path.rpartition('/')[2]}", False, request, query)

        def land() -> Verdict:
            if token_signer(self._proxy, request, cluster) not in self.admitted:
                return AwsError("Unauthorized", "Unauthorized", 401)
            page = self._page(cluster, path, query) if request.method == "GET" else None
            if page is None:
                return AwsError("NotFound", "the lab does not serve that here", 404)
            call.status, call.response = 200, Response(200, {}, json.dumps(page).encode())
            return None

        return self._proxy.pass_through(call, land, lambda error: refuse_with_status(call, error))
