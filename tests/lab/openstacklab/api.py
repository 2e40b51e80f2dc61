"""Plain HTTP to the lab, sharing no code with bivy: for planting things and for judging."""

import http.client
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from openstacklab.processes import PATIENCE, LabError

HOST = "127.0.0.1"
REGION = "RegionOne"
SERVICES = {
    "keystone": ("identity", "/v3"),
    "neutron": ("network", ""),
    "glance": ("image", ""),
    "placement": ("placement", ""),
    "nova": ("compute", "/v2.1"),
    "cinder": ("volumev3", "/v3/%(project_id)s"),
    "octavia": ("load-balancer", ""),
    "manila": ("sharev2", "/v2/%(project_id)s"),
    "barbican": ("key-manager", ""),
}
"""Each one's type and path in the catalog. Their ports follow this order."""

COLLECTIONS = {
    "region": ("keystone", "/v3/regions"),
    "service": ("keystone", "/v3/services"),
    "endpoint": ("keystone", "/v3/endpoints"),
    "role": ("keystone", "/v3/roles"),
    "project": ("keystone", "/v3/projects"),
    "user": ("keystone", "/v3/users"),
    "network": ("neutron", "/v2.0/networks"),
    "subnet": ("neutron", "/v2.0/subnets"),
    "router": ("neutron", "/v2.0/routers"),
    "port": ("neutron", "/v2.0/ports"),
    "floatingip": ("neutron", "/v2.0/floatingips"),
    "security_group": ("neutron", "/v2.0/security-groups"),
    "security_group_rule": ("neutron", "/v2.0/security-group-rules"),
    "flavor": ("nova", "/v2.1/flavors"),
    "keypair": ("nova", "/v2.1/os-keypairs"),
    "server_group": ("nova", "/v2.1/os-server-groups"),
    "server": ("nova", "/v2.1/servers"),
    "volume": ("cinder", "/v3/{project}/volumes"),
    "snapshot": ("cinder", "/v3/{project}/snapshots"),
    "backup": ("cinder", "/v3/{project}/backups"),
    "loadbalancer": ("octavia", "/v2/lbaas/loadbalancers"),
    "share": ("manila", "/v2/{project}/shares"),
    "secret": ("barbican", "/v1/secrets"),
}

Item = dict[str, Any]


@dataclass
class Response:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)

    def json(self) -> Any:
        return json.loads(self.body or "null")


def send(port: int, method: str, path: str, headers: Mapping[str, str], body: bytes) -> Response:
    connection = http.client.HTTPConnection(HOST, port, timeout=PATIENCE)
    try:
        connection.request(method, path, body or None, dict(headers))
        reply = connection.getresponse()
        return Response(reply.status, reply.read(), {k.lower(): v for k, v in reply.getheaders()})
    finally:
        connection.close()


class Api:
    """The user `name`, logged in to the project of that name unless another is given."""

    def __init__(self, ports: Mapping[str, int], name: str, password: str, at: str = "") -> None:
        self.ports, self.name, self.password = ports, name, password
        self.token = self.project = ""
        domain = {"domain": {"id": "default"}}
        user = {"name": name, "password": password, **domain}
        auth = {
            "identity": {"methods": ["password"], "password": {"user": user}},
            "scope": {"project": {"name": at or name, **domain}},
        }
        reply = self.call("keystone", "POST", "/v3/auth/tokens", {"auth": auth})
        self.token = reply.headers["x-subject-token"]
        self.project = reply.json()["token"]["project"]["id"]
        self.user = reply.json()["token"]["user"]["id"]

    def call(self, service: str, method: str, path: str, body: Any = None) -> Response:
        raw = isinstance(body, bytes)
        headers = {
            "Content-Type": "application/octet-stream" if raw else "application/json",
            "X-Auth-Token": self.token,
        }
        if service == "nova":
            headers["OpenStack-API-Version"] = "compute 2.60"
        if "/backups" in path:
            headers["OpenStack-API-Version"] = "volume 3.43"
        if service == "barbican":
            headers["Accept"] = "application/json"
        data = body if raw else b"" if body is None else json.dumps(body).encode()
        reply = send(self.ports[service], method, path, headers, data)
        if reply.status >= 300:
            raise LabError(f"{service} answered {method} {path} with {reply.status} {reply.body!r}")
        return reply

    def on(self, kind: str, method: str, rest: str = "", body: Any = None) -> Any:
        service, path = COLLECTIONS[kind]
        return self.call(service, method, path.format(project=self.project) + rest, body).json()

    def create(self, kind: str, /, **fields: Any) -> str:
        made = self.on(kind, "POST", body={kind: fields})[kind]
        return str(made.get("id") or made["name"])

    def get(self, kind: str, id: str) -> Item:
        return dict(self.on(kind, "GET", f"/{id}")[kind])

    def update(self, kind: str, id: str, /, **fields: Any) -> None:
        self.on(kind, "PUT", f"/{id}", {kind: fields})

    def delete(self, kind: str, id: str) -> None:
        self.on(kind, "DELETE", f"/{id}")

    def all(self, kind: str) -> list[Item]:
        """The project's own objects of a kind, read until a page is empty."""
        service = COLLECTIONS[kind][0]
        detail = "/detail" if kind in ("server", "volume", "snapshot", "backup", "share") else ""
        own = f"project_id={self.project}&" if service in ("neutron", "octavia") else ""
        items: list[Item] = []
        position = "limit=100" if kind == "share" else ""
        while page := self.on(kind, "GET", f"{detail}?{own}{position}")[f"{kind}s"]:
            if kind == "keypair":
                page = [{"id": each[kind]["name"], **each[kind]} for each in page]
            if kind == "secret":
                page = [{"id": each["secret_ref"].rpartition("/")[2], **each} for each in page]
            items += page
            if kind in ("server_group", "share", "secret"):
                position = f"limit=100&offset={len(items)}"
            else:
                position = f"marker={items[-1]['id']}"
        return items

    def upload_image(self, **fields: Any) -> str:
        image = {"disk_format": "raw", "container_format": "bare", **fields}
        id = str(self.call("glance", "POST", "/v2/images", image).json()["id"])
        self.call("glance", "PUT", f"/v2/images/{id}/file", bytes(1024))
        return id

    def store_secret(self, name: str) -> str:
        secret = {"name": name, "payload": "key", "payload_content_type": "text/plain"}
        return str(self.on("secret", "POST", body=secret)["secret_ref"]).rpartition("/")[2]

    def inventory(self) -> dict[tuple[str, str], Item]:
        """All that the project holds, by kind and id, but for its default security group."""
        kinds = [k for k, (at, _) in COLLECTIONS.items() if at != "keystone" and k != "flavor"]
        found = {(kind, item["id"]): item for kind in kinds for item in self.all(kind)}
        default = {
            id
            for (kind, id), item in found.items()
            if kind == "security_group" and item["name"] == "default"
        }
        return {
            key: item
            for key, item in found.items()
            if item.get("security_group_id", item["id"]) not in default
        }
