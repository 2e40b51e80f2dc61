"""Kueue's part, as its source at 0.19 has it. Kueue itself does not run in the tests."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from kube.stage import UNSCHEDULED, document
from kubelab import Api, Lab, Object, eventually
from kubelab.webhook import mutating_webhook

QUEUE = "kueue.x-k8s.io/queue-name"
MANAGED = "kueue.x-k8s.io/managed"
"""Kueue makes a Workload for a pod only if it has this label."""
_PARENT = "kueue.x-k8s.io/pod-suspending-parent"
_GATES = "kueue.x-k8s.io/admission", "kueue.x-k8s.io/topology"
_VERSION = "kueue.x-k8s.io/v1beta2"


def define_workloads(lab: Lab) -> None:
    with lab.turn("workloads"):
        name = "workloads.kueue.x-k8s.io"
        if not lab.api.get("CustomResourceDefinition", name):
            lab.kubectl("create", "-f", Path(__file__).with_name("workloads.yaml"))
        lab.api.wait_for("CustomResourceDefinition", name, "Established")
        lab.api.path("Workload")


def add_workload(api: Api, name: str) -> Object:
    """Returns the reference by which it owns a request."""
    identity = {"apiVersion": _VERSION, "kind": "Workload"}
    made = api.create({**identity, "metadata": {"name": name}})
    return {**identity, "name": name, "uid": made["metadata"]["uid"], "controller": True}


def finish_workload(api: Api, name: str, reason: str) -> None:
    finished = {"type": "Finished", "status": "True", "reason": reason}
    api.patch("Workload", name, {"status": {"conditions": [finished]}}, status=True)


@dataclass
class Webhooks:
    default_queue: bool = False
    manage_jobs_without_queue_name: bool = False
    manages_jobs: bool = True
    """Whether `batch/job` is among its integrations. `pod` always is."""
    misses_dry_runs: int = 0
    """So many pass unchanged, as if they had come before the queue was made."""

    def admit(self, item: Object, dry_run: bool) -> None:
        metadata = item["metadata"]
        labels = metadata.setdefault("labels", {})
        if "probe" in labels:
            labels["probe"] = "seen"
        elif dry_run and self.misses_dry_runs:
            self.misses_dry_runs -= 1
        elif item["kind"] == "Job":
            if self.manages_jobs and self._takes(labels):
                item["spec"]["suspend"] = True
        elif _PARENT in metadata.get("annotations", {}):
            self._gate(item)
        elif not (self.manages_jobs and "job-name" in labels) and self._takes(labels):
            labels[MANAGED] = "true"
            self._gate(item)

    def _takes(self, labels: dict[str, str]) -> bool:
        if self.default_queue:
            labels.setdefault(QUEUE, "default")
        return QUEUE in labels or self.manage_jobs_without_queue_name

    @staticmethod
    def _gate(pod: Object) -> None:
        # Kueue 0.15 adds its finalizer even to a pod that has a suspending parent.
        pod["metadata"].setdefault("finalizers", []).append(MANAGED)
        pod["spec"].setdefault("schedulingGates", []).extend({"name": name} for name in _GATES)


@contextlib.contextmanager
def webhooks(lab: Lab, api: Api) -> Iterator[Webhooks]:
    """For the namespace of `api`. No Job or pod that they hold is ever admitted."""
    define_workloads(lab)
    kueue = Webhooks()
    with mutating_webhook(lab, api.namespace, ["jobs", "pods"], kueue.admit):
        probe = document("Pod", "probe", UNSCHEDULED, labels={"probe": ""})
        path = f"{api.path('Pod')}?dryRun=All"
        eventually(lambda: api.call("POST", path, probe)["metadata"]["labels"]["probe"])
        yield kueue
