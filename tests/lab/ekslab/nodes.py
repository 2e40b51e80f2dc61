"""Nodes with no machine behind them, and as much of a kubelet as their pods need."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

from awslab import Proxy
from kubelab.api import Api, ApiError, Object, condition

_HEARTBEAT = 10.0


@contextlib.contextmanager
def racing() -> Iterator[None]:
    """The object may have gone or changed since it was read. The next round will tell."""
    try:
        yield
    except ApiError as error:
        if error.status not in (404, 405, 409, 429):
            raise


def conditions(**statuses: bool) -> list[Object]:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return [
        {
            "type": kind,
            "status": str(status),
            "lastTransitionTime": now,
            "reason": kind,
            "message": "",
        }
        for kind, status in statuses.items()
    ]


def name_of(item: Object) -> str:
    return str(item["metadata"]["name"])


def is_deleted(item: Object) -> bool:
    return "deletionTimestamp" in item["metadata"]


def is_controller(pod: Object) -> bool:
    return bool(pod["metadata"].get("labels", {}).get("app.kubernetes.io/name") == "karpenter")


class Nodes:
    def __init__(self, api: Api, proxy: Proxy) -> None:
        self._api, self._proxy = api.within(""), proxy
        self._groups: set[str] = set()
        self._joining = threading.Lock()
        self._next_heartbeat = time.monotonic() + _HEARTBEAT

    def add(self, metadata: Object, spec: Object | None = None) -> None:
        name, spec = metadata["name"], {"taints": [], **(spec or {})}
        labels = {"kubernetes.io/os": "linux", "kubernetes.io/hostname": name}
        metadata = metadata | {"labels": labels | metadata.get("labels", {})}
        room = {"cpu": "2", "memory": "8Gi", "pods": "29"}
        status = {"capacity": room, "allocatable": room, "conditions": conditions(Ready=True)}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec}
        self._api.create(node | {"status": status})
        # Spares the wait for the node controller to lift its not-ready taint.
        self._api.patch("Node", name, {"spec": {"taints": spec["taints"]}})

    def follow_groups(self) -> None:
        """Each managed node group that was made through the proxy has one node."""
        with self._joining:
            groups = {}
            for call in self._proxy.mutations:
                if call.status == 200 and call.action == "CreateNodegroup":
                    groups[call.params["nodegroupName"]] = call.params.get("taints", [])
                elif call.status == 200 and call.action == "DeleteNodegroup":
                    groups.pop(call.params["nodegroupName"], None)
            for name in groups.keys() - self._groups:
                taints = [
                    each | {"effect": each["effect"].title().replace("_", "")}
                    for each in groups[name]
                ]
                self.add({"name": name}, {"taints": taints})
            for name in self._groups - groups.keys():
                with racing():
                    self._api.delete("Node", name)
            self._groups = set(groups)

    def run_pods(self, controller_works: Callable[[Object], bool]) -> list[Object]:
        """One round for all nodes. Returns the pods as they were before it."""
        pods = self._api.all("Pod")
        nodes = {name_of(node) for node in self._api.all("Node")}
        for pod in pods:
            api, node = self._api.within(pod["metadata"]["namespace"]), pod["spec"].get("nodeName")
            works = not is_controller(pod) or controller_works(pod)
            with racing():
                if node and (is_deleted(pod) or node not in nodes):
                    api.delete("Pod", name_of(pod), gracePeriodSeconds=0)
                elif node and not condition(pod, "Ready", str(works)):
                    status = {"phase": "Running", "conditions": conditions(Ready=works)}
                    api.patch("Pod", name_of(pod), {"status": status}, status=True)
        if time.monotonic() > self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + _HEARTBEAT
            (ready,) = conditions(Ready=True)
            beat = {"conditions": [ready | {"lastHeartbeatTime": ready["lastTransitionTime"]}]}
            for name in nodes:
                with racing():
                    self._api.patch("Node", name, {"status": beat}, status=True)
        return pods
