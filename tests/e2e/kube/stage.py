"""The gates alone on a real control plane. The test plays the controller and the kubelet."""

import contextlib
import re
import secrets
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import BUILD, SANITIZERS, SHARED_DATA
from kube.installation import CHART
from kubelab import Api, ApiError, Lab, Object, condition, eventually

CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
NODE_LABEL = "nodes.bivy.dev/resource"
REQUEST = "ProvisioningRequest"
REQUESTS = "provisioningrequests.autoscaling.x-k8s.io"
PUBLISHED_DEFINITION = SHARED_DATA / "crds/autoscaling.x-k8s.io_provisioningrequests.yaml"
OWN_DEFINITION = Path(__file__).with_name("provisioningrequests.yaml")
HOME = "gates"
"""The namespace that the gates take for their own."""


def define_requests(lab: Lab, file: Path | None = None) -> None:
    file = file or (PUBLISHED_DEFINITION if PUBLISHED_DEFINITION.exists() else OWN_DEFINITION)
    with lab.turn("requests"):
        if not lab.api.get("CustomResourceDefinition", REQUESTS):
            lab.kubectl("create", "-f", file)
        lab.api.wait_for("CustomResourceDefinition", REQUESTS, "Established")


def prepare(lab: Lab) -> None:
    """The chart's definitions, and its rights for the gates and no others."""
    with lab.turn("gates"):
        if lab.api.get("Namespace", HOME):
            return
        rights = lab.helm("template", CHART, "-n", HOME, "-s", "templates/rbac-gates.yaml")
        renamed = rights.replace("bivy-gates", HOME).replace("bivy-controller", "default")
        apply = "apply", "--server-side", "--force-conflicts", "-f", CHART / "crds", "-f", "-"
        lab.kubectl(*apply, input=renamed)
        for plural in "resources", "resourcetemplates", "pools", "claims":
            lab.api.wait_for("CustomResourceDefinition", f"{plural}.bivy.dev", "Established")
        lab.api.add_namespace(HOME)


def document(kind: str, name: str, spec: Object, **metadata: Any) -> Object:
    versions = {"Job": "batch/v1", "Pod": "v1", REQUEST: "autoscaling.x-k8s.io/v1"}
    version = versions.get(kind, "bivy.dev/v1alpha1")
    metadata["name"] = name
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def pod_spec(script: str = "true", **more: Any) -> Object:
    container = {"name": "test", "image": "busybox", "command": ["sh", "-c", script]}
    return {"restartPolicy": "Never", "containers": [container], **more}


def job_needing(name: str, resources: str, pod: Object, **spec: Any) -> Object:
    spec = {"suspend": True, "backoffLimit": 0, "template": {"spec": pod}, **spec}
    return document("Job", name, spec, annotations={"bivy.dev/resources": resources})


def job_consuming(name: str, request: str, pod: Object, **spec: Any) -> Object:
    template = {"metadata": {"annotations": {CONSUMES: request}}, "spec": pod}
    return document("Job", name, {"backoffLimit": 0, "template": template, **spec})


def request(name: str, class_name: str, *counts: int) -> Object:
    sets = [{"count": count, "podTemplateRef": {"name": "pods"}} for count in counts or [1]]
    return document(REQUEST, name, {"provisioningClassName": class_name, "podSets": sets})


def pod_template(name: str, pod: Object, **metadata: Any) -> Object:
    kind = {"apiVersion": "v1", "kind": "PodTemplate"}
    return {**kind, "metadata": {"name": name}, "template": {"metadata": metadata, "spec": pod}}


def template(name: str, **spec: Any) -> Object:
    return document("ResourceTemplate", name, {"template": {"spec": {"provider": "local", **spec}}})


UNSCHEDULED = pod_spec(schedulerName="nobody")


class Stage:
    def __init__(self, lab: Lab, api: Api, folder: Path) -> None:
        self.api = api
        self._log = folder / "gates.log"
        self._kubeconfig = lab.write_kubeconfig(folder / "kubeconfig", HOME, "default")
        self.start()

    def start(self) -> None:
        with self._log.open("a") as log:
            self._process = subprocess.Popen(
                [BUILD / "tests/kube_stage", self.api.namespace],
                env=SANITIZERS | {"KUBECONFIG": str(self._kubeconfig)},
                stderr=log,
            )

    def kill(self) -> None:
        assert self._process.poll() is None, self.log
        self._process.kill()
        self._process.wait()

    def clear(self) -> None:
        """Leaves no work for a controller that a later test runs on the same cluster."""
        defined = self.api.get("CustomResourceDefinition", REQUESTS)
        requests = [REQUEST] if condition(defined, "Established") else []
        for kind in "Job", *requests, "Resource", "Claim", "Pool":
            for item in self.api.all(kind):
                with contextlib.suppress(ApiError):  # It has just gone.
                    name = item["metadata"]["name"]
                    self.api.patch(kind, name, {"metadata": {"finalizers": None}})
                    self.api.delete(kind, name)

    @contextlib.contextmanager
    def down(self) -> Iterator[None]:
        self.kill()
        try:
            yield
        finally:
            self.start()

    @property
    def log(self) -> str:
        return self._log.read_text()

    def writes(self) -> list[str]:
        writes = re.findall(r"(?:create|patch|delete) [^\n]+?(?= at )", self.log)
        return [write for write in writes if "/probe-" not in write]

    def catch_up(self) -> None:
        """Returns once the gates have taken a step that was called for after all earlier ones."""
        for _ in range(2):  # The first may bring on others.
            name = f"probe-{secrets.token_hex(3)}"
            stale = ["in-use.bivy.dev/nobody"]
            self.api.create(document("Resource", name, {"provider": "local"}, finalizers=stale))
            self.wait_free(name)
            self.api.delete("Resource", name)

    def wait_free(self, resource: str) -> None:
        eventually(lambda: not self.holds(resource))

    def stays(self, resource: str) -> bool:
        self.catch_up()
        item = self.api.get("Resource", resource)
        return bool(item) and "deletionTimestamp" not in item["metadata"]

    def add(self, name: str, ready: bool = True, **spec: Any) -> None:
        self.api.create(document("Resource", name, {"provider": "local", **spec}))
        self.report(name, "Ready" if ready else "Creating")

    def report(
        self, name: str, phase: str, failure: str = "", since: str = "", **status: Any
    ) -> None:
        """Writes the status that the controller would."""
        shared = {
            "reason": failure or phase,
            "message": f"it is {failure or phase}",
            "lastTransitionTime": since or "2099-01-01T00:00:00Z",
            "observedGeneration": self.api.get("Resource", name)["metadata"]["generation"],
        }
        states = {"Ready": phase == "Ready", "Failed": bool(failure)}
        conditions = [{"type": k, "status": str(v), **shared} for k, v in states.items()]
        status |= {"phase": phase, "conditions": conditions}
        self.api.patch("Resource", name, {"status": status}, status=True)

    def holds(self, resource: str) -> list[str]:
        finalizers = self.api.get("Resource", resource)["metadata"].get("finalizers", [])
        return sorted(name.removeprefix("in-use.bivy.dev/") for name in finalizers)

    def pod_of(self, job: str) -> str:
        """Waits for one that has not ended."""
        selectors = f"job-name={job}", "status.phase=Pending"
        return str(eventually(lambda: self.api.all("Pod", *selectors))[0]["metadata"]["name"])

    def end_pod(self, pod: str, phase: str = "Succeeded") -> None:
        self.api.patch("Pod", pod, {"status": {"phase": phase}}, status=True)

    def finish(self, job: str, passed: bool = True) -> None:
        self.end_pod(self.pod_of(job), "Succeeded" if passed else "Failed")
        self.api.wait_for("Job", job, "Complete" if passed else "Failed")
