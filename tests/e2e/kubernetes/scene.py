"""A chart and manifests in the shared control plane. Every name has the test's own id in it."""

import base64
import json
import os
import secrets
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from awslab import Proxy
from ekslab.door import Door
from harness import Argument, Bivy
from kubelab import TOOLS
from kubelab.api import Api, ApiError, Object, eventually
from kubelab.lab import Lab

HELM = Path(os.environ.get("BIVY_TEST_HELM") or TOOLS)
"""The folder of the helm that bivy runs."""
SWEEP = ("sweep", "--provider", "kubernetes")

Result = subprocess.CompletedProcess[str]

_KINDS = (
    *("ConfigMap", "Secret", "Namespace", "CustomResourceDefinition", "ClusterRole"),
    *("Deployment", "Job", "Pod"),
)
_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_VERSIONS = {
    "ClusterRole": "rbac.authorization.k8s.io/v1",
    "ClusterRoleBinding": "rbac.authorization.k8s.io/v1",
    "CustomResourceDefinition": "apiextensions.k8s.io/v1",
    "Deployment": "apps/v1",
    "Job": "batch/v1",
}
POD = {"containers": [{"name": "main", "image": "busybox"}]}


def documents(*objects: Object) -> str:
    return "".join(f"---\n{json.dumps(each)}\n" for each in objects)


class Scene:
    """The resource is called `id`. `api` is in a namespace that is someone else's."""

    def __init__(self, bivy: Bivy, proxy: Proxy, door: Door, lab: Lab, api: Api) -> None:
        self.bivy, self.proxy, self.door, self.lab, self.api = bivy, proxy, door, lab, api
        self.id = f"k{secrets.token_hex(4)}"
        self.group = f"{self.id}.example.com"
        self.without_helm = {"PATH": str(bivy.folder)}
        bivy.env["PATH"] += f"{os.pathsep}{HELM}"
        bivy.env["BIVY_SETTLE"] = "400ms"

        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole"}
        binding = self.object(
            "ClusterRoleBinding",
            "admin",
            roleRef={**role, "name": "cluster-admin"},
            subjects=[{"kind": "ServiceAccount", "name": "default", "namespace": api.namespace}],
        )
        api.create(binding)
        self.token = api.token("default")
        self.kubeconfig = self.kubeconfig_for(self.token)
        self.operator = {"KUBECONFIG": str(bivy.write(self.kubeconfig, "operator.kubeconfig"))}

    def kubeconfig_for(self, token: str) -> str:
        authority = base64.b64encode(self.lab.ca_file.read_bytes()).decode()
        entries = {
            "cluster": {"server": f"{self.door.url}/lab", "certificate-authority-data": authority},
            "user": {"token": token},
            "context": {"cluster": "lab", "user": "lab"},
        }
        lists = {f"{sort}s": [{"name": "lab", sort: entry}] for sort, entry in entries.items()}
        return json.dumps({"current-context": "lab", **lists})

    def name(self, word: str) -> str:
        return f"{self.id}-{word}"

    def object(
        self, kind: str, word: str, annotations: Mapping[str, str] | None = None, **members: Any
    ) -> Object:
        version = f"{self.group}/v1" if kind == "Widget" else _VERSIONS.get(kind, "v1")
        metadata = {"name": self.name(word), "annotations": dict(annotations or {})}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **members}

    def hook(self, kind: str, event: str, **members: Any) -> Object:
        return self.object(kind, event, {"helm.sh/hook": event}, **members)

    def job(self, word: str, annotations: Mapping[str, str] | None = None, **spec: Any) -> Object:
        template = {"spec": {**POD, "restartPolicy": "Never"}}
        return self.object("Job", word, annotations, spec={"template": template, **spec})

    def definition(self) -> Object:
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": self.group,
            "scope": "Namespaced",
            "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{**version, "schema": {"openAPIV3Schema": schema}}],
        }
        named = {"metadata": {"name": f"widgets.{self.group}"}}
        return self.object("CustomResourceDefinition", "", spec=spec) | named

    def widgets(self, namespace: str = "") -> str:
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"/apis/{self.group}/v1{scope}/widgets"

    def chart(self, *objects: Object, crds: bool = False, **config: Any) -> Object:
        """Writes a chart, and returns its entry in a config."""
        self.bivy.write("apiVersion: v2\nname: sample\nversion: 1.0.0\n", "chart/Chart.yaml")
        self.bivy.write(documents(*objects), "chart/templates/all.yaml")
        if crds:
            self.bivy.write(documents(self.definition()), "chart/crds/widgets.yaml")
        return {"name": self.id, "chart": "./chart", **config}

    def files(self, *objects: Object) -> list[str]:
        return [self.bivy.write(documents(*objects), "objects.yaml").name]

    def manifest(self, spec: Mapping[str, Any] | None = None, **config: Any) -> Path:
        """A value of None leaves a field out."""
        config = {"kubeconfig": self.kubeconfig, "namespace": self.api.namespace, **config}
        config = {key: value for key, value in config.items() if value is not None}
        document = {
            "apiVersion": "bivy.dev/v1alpha1",
            "kind": "Resource",
            "metadata": {"name": self.id, "labels": {"test": self.id}},
            "spec": {"provider": "kubernetes", "ttl": "1h", "config": config, **(spec or {})},
        }
        return self.bivy.write(json.dumps(document), "resource.json")

    def whole(self, **config: Any) -> Path:
        """A chart with a definition and every sort of hook, between two stages of manifests."""
        chart = self.chart(
            self.object("ConfigMap", "settings", data={"word": "{{ .Values.word }}"}),
            self.object("ClusterRole", "reader"),
            self.object("Widget", "charted"),
            self.hook("Secret", "pre-install"),
            self.hook("ConfigMap", "post-install"),
            self.hook("ConfigMap", "pre-delete"),
            self.hook("ConfigMap", "post-delete"),
            crds=True,
            values={"word": "hello"},
        )
        files = self.files(self.object("Widget", "applied"), self.object("Secret", "login"))
        return self.manifest(charts=[chart], manifests=files, **config)

    def create(self, manifest: Path, *flags: Argument, **options: Any) -> Result:
        __tracebackhide__ = True
        return self.bivy.run("create", "-f", manifest, *flags, **options)

    def destroy(self, *flags: Argument, **options: Any) -> Result:
        __tracebackhide__ = True
        return self.bivy.run("destroy", self.id, *flags, **options)

    def phase(self) -> str:
        return str(self.bivy.json("status", self.id)["status"]["phase"])

    def lose_state(self) -> None:
        shutil.rmtree(self.bivy.state)

    def sweep(self, *flags: Argument, **options: Any) -> Result:
        """With the operator's KUBECONFIG, no helm, and only this test's resources."""
        __tracebackhide__ = True
        env = self.operator | self.without_helm
        return self.bivy.run(*SWEEP, "-l", f"test={self.id}", *flags, env=env, **options)

    def inventory(self) -> dict[str, str]:
        """The uid of each object of this test, by its kind and its name without the id."""
        everywhere = self.api.within("")
        paths = {kind: everywhere.path(kind) for kind in _KINDS} | {"Widget": self.widgets()}
        found = {}
        for kind, path in paths.items():
            for item in self._metadata_at(path):
                owner = item.get("annotations", {}).get("bivy.dev/name", "")
                name = item["name"]
                if name.startswith("bivy-") and owner.endswith(self.id):
                    found[f"{kind}/terms"] = item["uid"]
                elif self.id in name:
                    found[f"{kind}/{name.replace(self.id, '').strip('-')}"] = item["uid"]
        return found

    def _metadata_at(self, path: str) -> list[Object]:
        try:
            items = self.api.call("GET", path, accept=_METADATA)["items"]
        except ApiError as error:
            if error.status != 404:
                raise
            return []
        return [each["metadata"] for each in items or []]

    def add_widget(self, word: str) -> None:
        """Someone else's. It waits until the kind is served."""

        def try_to() -> bool:
            try:
                self.api.call("POST", self.widgets(self.api.namespace), self.object("Widget", word))
            except ApiError as error:
                if error.status != 404:
                    raise
                return False
            return True

        eventually(try_to)

    def made(self, word: str) -> bool:
        """Whether the cluster has ever accepted an object of that name from bivy or helm."""
        return any(
            call.status == 201 and self.name(word).encode() in call.request.body
            for call in self.proxy.mutations
        )


DEFINITION = "CustomResourceDefinition/widgets..example.com"
RECORD = "Secret/sh.helm.release.v1..v1"
WHOLE = {
    *("ConfigMap/terms", DEFINITION, RECORD, "ConfigMap/settings", "ClusterRole/reader"),
    *("Widget/charted", "Secret/pre-install", "ConfigMap/post-install"),
    *("Widget/applied", "Secret/login"),
}
"""What `Scene.whole` makes in a namespace that exists."""
