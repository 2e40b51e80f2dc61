"""The inside of the AWS lab's clusters, for one test."""

import contextlib
import shutil
import threading
from pathlib import Path
from typing import Self

from awslab import Proxy
from ekslab.connections import KeptApi
from ekslab.door import Door
from ekslab.identity import NAMESPACE, Identity
from ekslab.karpenter import Karpenter, custom_objects
from ekslab.nodes import Nodes, is_controller, is_deleted, racing
from kubelab.api import Object, condition, eventually
from kubelab.lab import Lab
from kubelab.webhook import mutating_webhook

_ROUND = 0.1
_CUSTOM_KINDS = ("NodePool", "NodeClaim", "EC2NodeClass")
_WORKLOAD_KINDS = ("Deployment", "DaemonSet", "ReplicaSet", "Pod", "Node")
_OTHER_KINDS = (
    *("ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "ServiceAccount", "Service"),
    *("PodDisruptionBudget", "ConfigMap", "Secret", "Lease", "CustomResourceDefinition"),
    *("PersistentVolume", "Namespace"),
)
_KUBERNETES = {"kube-apiserver", "kube-controller-manager", "clusterrole-aggregation-controller"}
_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"


def write_chart(folder: Path, definitions: Path) -> Path:
    """The test chart, with Karpenter's real definitions if they are in that folder."""
    shutil.copytree(Path(__file__).with_name("chart"), folder)
    if real := list(definitions.glob("karpenter.*.yaml")):
        (folder / "crds/minimal.yaml").unlink()
        for path in real:
            shutil.copy(path, folder / "crds")
    return folder


class Cluster:
    """Needs `lab` to itself, and empties it afterwards."""

    def __init__(self, proxy: Proxy, lab: Lab) -> None:
        self.api = KeptApi(lab.api.port, lab.api.tls, "")
        self.nodes = Nodes(self.api, proxy)
        self.identity = Identity(self.api, proxy)
        self._webhook = mutating_webhook(lab, NAMESPACE, ["pods"], self.identity.admit)
        self.karpenter = Karpenter(self.api, proxy, self.nodes, self.identity)
        self.door = Door(proxy, lab, self.api, self.nodes.follow_groups)
        self.controller_works = True
        self._round = threading.Lock()
        self._stopping = threading.Event()
        self._failure: BaseException | None = None

    def __enter__(self) -> Self:
        self._webhook.__enter__()
        self.door.__enter__().serve_eks()
        self._thread = threading.Thread(target=self._run)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.door.__exit__()
        self.stop()
        self._webhook.__exit__(None, None, None)
        eventually(self._remove_everything)
        self.api.close()
        if self._failure:
            raise self._failure

    def stop(self) -> None:
        """Nothing happens in the cluster any more."""
        self._stopping.set()
        self._thread.join()

    def paused(self) -> contextlib.AbstractContextManager[object]:
        return self._round

    def kill_controller(self) -> None:
        """Returns once its Deployment shows it."""
        with self._round:
            self.controller_works = False
        selector = "app.kubernetes.io/name=karpenter"
        eventually(
            lambda: (
                not any(
                    each["status"].get("availableReplicas")
                    for each in self.api.all("Deployment", selector)
                )
            )
        )

    def inventory(self) -> set[str]:
        """All that Kubernetes did not come with, as `Kind/namespace/name`."""
        return {
            f"{kind}/{item.get('namespace', '')}/{item['name']}" for kind, item in self._contents()
        }

    def _contents(self) -> list[tuple[str, Object]]:
        found = [
            (kind, item["metadata"])
            for kind in _CUSTOM_KINDS
            for item in custom_objects(self.api, kind).values()
        ]
        for kind in (*_WORKLOAD_KINDS, *_OTHER_KINDS):
            for item in self.api.call("GET", self.api.path(kind), accept=_METADATA)["items"] or []:
                managers = {each["manager"] for each in item["metadata"].get("managedFields", [])}
                if kind in _WORKLOAD_KINDS or managers - _KUBERNETES:
                    found.append((kind, item["metadata"]))
        return found

    def _remove_everything(self) -> bool:
        contents = self._contents()
        for kind, item in contents:
            api = self.api.within(item.get("namespace", ""))
            with racing():
                if item.get("finalizers") and kind != "CustomResourceDefinition":
                    api.patch(kind, item["name"], {"metadata": {"finalizers": None}})
                api.delete(kind, item["name"], gracePeriodSeconds=0)
        return not contents

    def _run(self) -> None:
        try:
            while not self._stopping.wait(_ROUND):
                with self._round:
                    self._run_round()
        except BaseException as failure:
            self._failure = failure
            self.door.reachable = False

    def _run_round(self) -> None:
        self.nodes.follow_groups()
        pods = self.nodes.run_pods(lambda pod: self.controller_works and self.identity.serves(pod))
        for pod in filter(is_controller, pods):
            if self.controller_works and condition(pod, "Ready") and not is_deleted(pod):
                self.karpenter.reconcile(pod, pods)
                return
