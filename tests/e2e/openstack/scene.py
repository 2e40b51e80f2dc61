"""The steps and the judgements that the OpenStack tests share."""

import json
import shutil
import subprocess
from collections import Counter
from pathlib import Path
from typing import Any

from harness import EXAMPLES, Argument, Bivy, Overrides, wait_until
from openstacklab.api import Api, Item, Response
from openstacklab.lab import cloud_entry
from openstacklab.processes import PATIENCE
from openstacklab.proxy import Proxy

NAME = "stack"
BALANCED = EXAMPLES / "openstack-balanced.yaml"
SERVER = {"name": "node", "image": "tiny", "flavor": "small"}
BARE = {"network": {"id": "public"}}
"""The cheapest config: it comes to one security group."""

Result = subprocess.CompletedProcess[str]


def fault(status: int, message: str = "injected") -> Response:
    return Response(status, json.dumps({"error": {"message": message}}).encode())


def wait_for(api: Api, kind: str, id: str, status: str) -> None:
    field = "provisioning_status" if kind == "loadbalancer" else "status"
    wait_until(lambda: api.get(kind, id)[field] in (status, "error", "ERROR"), PATIENCE, 0.3)
    assert api.get(kind, id)[field] == status


class Scene:
    """Points `bivy` at the proxy, as the project's user."""

    def __init__(self, bivy: Bivy, proxy: Proxy, project: Api) -> None:
        self.bivy, self.proxy, self.project = bivy, proxy, project
        self.entry = cloud_entry(project, proxy.auth_url)
        bivy.env |= {
            "OS_CLOUD": "lab",
            "OS_CLIENT_CONFIG_FILE": str(self.write_cloud(self.entry)),
            "OS_CLIENT_SECURE_FILE": str(bivy.write("", "secure.yaml")),
            "BIVY_SETTLE": "500ms",
        }

    def write_cloud(self, entry: Item, file: str = "clouds.yaml") -> Path:
        return self.bivy.write(json.dumps({"clouds": {"lab": entry}}), file)

    def manifest(self, name: str = NAME, **config: Any) -> Path:
        document = {
            "apiVersion": "bivy.dev/v1alpha1",
            "kind": "Resource",
            "metadata": {"name": name},
            "spec": {"provider": "openstack", "ttl": "1h", "config": config},
        }
        return self.bivy.write(json.dumps(document), f"{name}.yaml")

    def run(self, *args: Argument, expect: int = 0, env: Overrides | None = None) -> Result:
        __tracebackhide__ = True
        return self.bivy.spawn(*args, env=env).finish(expect, timeout=PATIENCE)

    def create(self, manifest: Path, *args: Argument, **options: Any) -> Result:
        __tracebackhide__ = True
        return self.run("create", "-f", manifest, *args, **options)

    def destroy(self, *args: Argument, **options: Any) -> Result:
        __tracebackhide__ = True
        return self.run("destroy", "--all", *args, **options)

    def sweep(self, *args: Argument, **options: Any) -> Any:
        __tracebackhide__ = True
        done = self.run("sweep", "--provider", "openstack", "-o", "json", *args, **options)
        return json.loads(done.stdout)

    def outputs(self, name: str = NAME) -> Any:
        return self.bivy.json("outputs", name, "--show-secrets")

    def uid(self, name: str = NAME) -> str:
        return str(self.bivy.json("status", name)["metadata"]["uid"])

    def lose_state(self) -> None:
        self.bivy.kill_guardians()
        shutil.rmtree(self.bivy.state)

    def census(self) -> Counter[str]:
        return Counter(kind for kind, _ in self.project.inventory())

    def only(self, kind: str) -> Item:
        (item,) = (each for each in self.project.all(kind) if each.get("name") != "default")
        return item

    def assert_empty(self) -> None:
        __tracebackhide__ = True
        assert set(self.project.inventory()) == set()
