"""Plain HTTPS as the cluster's admin. A call costs far less than a run of kubectl."""

import contextlib
import http.client
import json
import ssl
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar
from urllib.parse import urlencode

PATIENCE = 300.0
"""Seconds after which something counts as hung. Generous, since the machine may be loaded."""

Object = dict[str, Any]
_T = TypeVar("_T")
_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(Exception):
    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"{status}: {body}")
        self.status = status


def eventually(predicate: Callable[[], _T | None], timeout: float = PATIENCE) -> _T:
    """Returns the first true value of `predicate`, asking slowly enough for an API server."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {predicate}"
        time.sleep(0.15)
    return value


def condition(item: Object | None, kind: str, status: str = "True") -> Object | None:
    """The condition of that type, if it has that status."""
    conditions = ((item or {}).get("status") or {}).get("conditions") or []
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), None)


@dataclass(frozen=True)
class Api:
    """Kinds are named as in manifests: `Job`. An empty namespace lists all of them."""

    port: int
    tls: ssl.SSLContext
    namespace: str = "default"
    _kinds: dict[str, tuple[str, str, bool]] = field(default_factory=dict, repr=False)

    def within(self, namespace: str) -> Self:
        return replace(self, namespace=namespace)

    def connection(self) -> contextlib.AbstractContextManager[http.client.HTTPSConnection]:
        return contextlib.closing(
            http.client.HTTPSConnection("127.0.0.1", self.port, context=self.tls, timeout=PATIENCE)
        )

    def text(self, method: str, path: str, body: Any = None, **headers: str) -> str:
        headers = {"content_type": "application/json", **headers}
        with self.connection() as connection:
            data = None if body is None else json.dumps(body)
            connection.request(
                method, path, data, {name.replace("_", "-"): v for name, v in headers.items()}
            )
            response = connection.getresponse()
            text = response.read().decode(errors="replace")
        if response.status >= 300:
            raise ApiError(response.status, text)
        return text

    def call(self, method: str, path: str, body: Any = None, **headers: str) -> Object:
        return dict(json.loads(self.text(method, path, body, **headers)))

    def path(self, kind: str, name: str = "") -> str:
        """Waits for a kind whose definition has just been applied."""
        root, plural, namespaced = eventually(lambda: self._kinds.get(kind) or self._discover(kind))
        scope = f"/namespaces/{self.namespace}" if namespaced and self.namespace else ""
        return f"{root}{scope}/{plural}/{name}".rstrip("/")

    def get(self, kind: str, name: str) -> Object:
        """Empty if it does not exist."""
        try:
            return self.call("GET", self.path(kind, name))
        except ApiError as error:
            if error.status != 404:
                raise
            return {}

    def all(self, kind: str, labels: str = "", fields: str = "") -> list[Object]:
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        return list(self.call("GET", f"{self.path(kind)}?{query}")["items"])

    def create(self, item: Object) -> Object:
        return self.call("POST", f"{self.path(item['kind'])}?fieldValidation=Strict", item)

    def apply(self, item: Object) -> Object:
        path = f"{self.path(item['kind'], item['metadata']['name'])}?fieldManager=lab&force=true"
        return self.call("PATCH", path, item, content_type="application/apply-patch+yaml")

    def patch(self, kind: str, name: str, changes: Object, status: bool = False) -> Object:
        path = self.path(kind, name) + ("/status" if status else "")
        return self.call("PATCH", path, changes, content_type="application/merge-patch+json")

    def delete(self, kind: str, name: str, propagation: str = "Background", **more: Any) -> None:
        """Does not wait. `more` are DeleteOptions, such as `gracePeriodSeconds`."""
        self.call("DELETE", self.path(kind, name), {"propagationPolicy": propagation, **more})

    def wait_for(self, kind: str, name: str, condition_type: str, status: str = "True") -> Object:
        """Returns the condition."""
        __tracebackhide__ = True
        try:
            return eventually(lambda: condition(self.get(kind, name), condition_type, status))
        except AssertionError:
            seen = json.dumps(self.get(kind, name).get("status"), indent=2)
            raise AssertionError(f"{name} is not {condition_type}={status}: {seen}") from None

    def wait_gone(self, kind: str, name: str) -> None:
        __tracebackhide__ = True
        eventually(lambda: not self.get(kind, name))

    def add_namespace(self, name: str) -> Self:
        """Returns once pods can be made in it."""
        self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        inside = self.within(name)
        eventually(lambda: inside.get("ServiceAccount", "default"))
        return inside

    def token(self, service_account: str) -> str:
        request = {"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest"}
        path = f"{self.path('ServiceAccount', service_account)}/token"
        return str(self.call("POST", path, request)["status"]["token"])

    def log(self, pod: str) -> str:
        return self.text("GET", f"{self.path('Pod', pod)}/log")

    def _discover(self, kind: str) -> tuple[str, str, bool] | None:
        for root in "/api", "/apis":
            for group in self.call("GET", root, accept=_DISCOVERY)["items"]:
                version = group["versions"][0]
                parts = root, group["metadata"].get("name"), version["version"]
                for each in version.get("resources", []):
                    place = "/".join(filter(None, parts)), each["resource"]
                    self._kinds.setdefault(
                        each["responseKind"]["kind"], (*place, each["scope"] == "Namespaced")
                    )
        return self._kinds.get(kind)
