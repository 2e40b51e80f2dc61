"""The driver for the Kubernetes controller.

The API server accepts every request, and a condition says if the controller will not act on it.
The driver then takes the request back, so that the scenario goes on as after a refused command.
Only a deletion cannot be taken back.
"""

import contextlib
import math
import time
from typing import Any

from agents.cluster import POLL, Cluster
from agents.driver import CreateFailedError, Driver, RefusedError
from agents.world import Object
from harness import timestamp, wait_until
from kube.stage import UNSCHEDULED, job_needing
from kubelab import ApiError, condition


def _at_work(item: Object) -> bool:
    status = item.get("status", {})
    if status.get("observedGeneration") != item["metadata"]["generation"] or status.get("job"):
        return True
    if condition(item, "Blocked"):
        return False
    if "deletionTimestamp" in item["metadata"] or status["phase"] in ("Creating", "Destroying"):
        return True
    return (condition(item, "SpecApplied", "False") or {}).get("reason") in ("Applying", "Retrying")


class ControllerDriver(Driver):
    has_batches = False

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster.root)
        self.cluster = cluster
        self.api = cluster.lab.api.add_namespace(self.namespace)

    def create(self, *documents: Object) -> None:
        names = [self.api.create(document)["metadata"]["name"] for document in documents]
        self._catch_up(*names)
        items = [self._get(name) for name in names]
        unready = list(filter(None, (condition(item, "Ready", "False") for item in items)))
        if any(each["reason"] == "CreateFailed" for each in unready):
            raise CreateFailedError(unready)
        if unready:
            self._delete(*names)
            wait_until(lambda: not any(map(self._get, names)), interval=POLL)
            raise RefusedError(unready)

    def edit(self, document: Object) -> None:
        self._edit(document["metadata"]["name"], **document["spec"])

    def request_destroy(self, name: str, *dependents: str) -> None:
        self._delete(name, *dependents)

    def destroy(self, name: str, *dependents: str) -> None:
        self._delete(name, *dependents)
        self.catch_up()
        if left := list(filter(None, map(self._get, (name, *dependents)))):
            raise RefusedError([condition(item, "Blocked") for item in left])

    def protect(self, name: str) -> None:
        self._edit(name, protected=True)

    def unprotect(self, name: str) -> None:
        self._edit(name, protected=False)

    def release(self, name: str) -> None:
        self._edit(name, destructionPolicy="never", ttl=None)
        self.destroy(name)

    def extend(self, name: str, seconds: int | None) -> None:
        """A Resource's ttl counts from its start."""
        age = time.time() - timestamp(self._get(name)["status"]["startedAt"])
        self._edit(name, ttl=f"{math.ceil(age) + seconds}s" if seconds else "never")

    def add_finalizer(self, name: str, finalizer: str) -> None:
        self._patch_finalizers(name, {"op": "add", "path": "/-", "value": finalizer})
        self.catch_up()

    def remove_finalizer(self, name: str, finalizer: str) -> None:
        index = self._get(name)["metadata"]["finalizers"].index(finalizer)
        self._patch_finalizers(name, {"op": "remove", "path": f"/{index}"})

    def run_test(self, *documents: Object, passes: bool) -> None:
        self.create(*documents)
        names = ",".join(document["metadata"]["name"] for document in documents)
        self.api.create(job_needing("test", names, UNSCHEDULED))
        (pod,) = wait_until(lambda: self.api.all("Pod", "job-name=test"), interval=POLL)
        status = {"phase": "Succeeded" if passes else "Failed"}
        self.api.patch("Pod", pod["metadata"]["name"], {"status": status}, status=True)
        self.api.wait_for("Job", "test", "Complete" if passes else "Failed")

        def in_use() -> bool:
            finalizers = (i["metadata"].get("finalizers", []) for i in self.api.all("Resource"))
            return any("in-use.bivy.dev/test" in each for each in finalizers)

        wait_until(lambda: not in_use(), interval=POLL)
        for _ in range(2):  # The first step may bring on others.
            self.cluster.probe_gates()
        self.catch_up()

    def phase(self, name: str) -> str:
        return str(self._get(name)["status"]["phase"])

    def events(self, name: str) -> list[str]:
        return [e["message"] for e in self.api.all("Event", fields=f"involvedObject.name={name}")]

    def catch_up(self) -> None:
        self._catch_up()

    def _catch_up(self, *only: str) -> None:
        """Waits until no Resource shows work, and a look by the controller changes none."""

        def read() -> list[Object]:
            items = self.api.all("Resource")
            return [item for item in items if not only or item["metadata"]["name"] in only]

        def settled() -> bool:
            before = read()
            if any(map(_at_work, before)):
                return False
            self.cluster.probe_controller()
            return read() == before

        wait_until(settled, interval=2 * POLL)

    def _get(self, name: str) -> Object:
        return self.api.get("Resource", name)

    def _delete(self, *names: str) -> None:
        for name in names:
            if self._get(name):
                with contextlib.suppress(ApiError):  # An earlier deletion has just finished.
                    self.api.delete("Resource", name)

    def _edit(self, name: str, **spec: Any) -> None:
        before = self._get(name)["spec"]
        self.api.patch("Resource", name, {"spec": spec})
        self.catch_up()
        item = self._get(name)
        refusal = condition(item, "SpecApplied", "False")
        if refusal and not condition(item, "Failed"):
            self.api.patch("Resource", name, {"spec": {key: before.get(key) for key in spec}})
            self.catch_up()
            raise RefusedError(refusal)

    def _patch_finalizers(self, name: str, step: Object) -> None:
        steps = [step | {"path": f"/metadata/finalizers{step['path']}"}]
        path = self.api.path("Resource", name)
        self.api.call("PATCH", path, steps, content_type="application/json-patch+json")
