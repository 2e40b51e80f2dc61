"""The steps and the judgements that the Karpenter tests share."""

import json
import os
from pathlib import Path
from typing import Any

from aws.scene import Result, Scene
from awslab import REGION, Call, Item, Proxy
from awslab.fixtures import Account
from ekslab.cluster import Cluster
from ekslab.karpenter import POOL, custom_objects
from harness import Argument, Bivy
from kubelab.api import Object, eventually
from kubelab.lab import TOOLS
from lab_steps import Steps

NODES = "nodes"
CLUSTER = "c"
SWEEP = ("sweep", "--provider", "karpenter", "--scope", f"region={REGION}")

State = tuple[dict[Item, dict[str, str]], set[str]]


class KarpenterScene(Scene):
    def __init__(
        self, bivy: Bivy, proxy: Proxy, account: Account, cluster: Cluster, chart: Path
    ) -> None:
        super().__init__(bivy, proxy, account)
        self.cluster, self.api, self.chart = cluster, cluster.api, chart
        self.without_helm = {"PATH": str(bivy.folder)}
        bivy.env["PATH"] += f"{os.pathsep}{TOOLS}"

    def add_cluster(self, with_node: bool = True, mode: str = "API") -> State:
        """Someone else's, called CLUSTER. Returns the state of both servers."""
        steps = Steps(self.proxy.endpoint)
        steps.eks.create_cluster(
            **steps.cluster_request(), accessConfig={"authenticationMode": mode}
        )
        if with_node:
            self.cluster.nodes.add({"name": "theirs"})
        self.proxy.advance(1)
        self.proxy.calls.clear()
        return self.state()

    def nodes(self, name: str = NODES, spec: dict[str, Any] | None = None, **config: Any) -> Path:
        """A karpenter manifest for CLUSTER."""
        controller = {"chart": str(self.chart), **config.pop("controller", {})}
        config = {"clusterName": CLUSTER, "controller": controller, **config}
        fields = {"provider": "karpenter", "config": config, **(spec or {})}
        return self.manifest(name, fields)

    def with_chart(self, *paths: Path) -> Path:
        """Their documents in one file, with nothing added but the test chart's path."""
        flags = [word for path in paths for word in ("-f", path)]
        documents = self.bivy.json("convert", *flags)
        for spec in (each["spec"] for each in documents if each["spec"]["provider"] == "karpenter"):
            spec["config"].setdefault("controller", {})["chart"] = str(self.chart)
        return self.bivy.write("\n---\n".join(map(json.dumps, documents)), "with-chart.yaml")

    def create_with_own_cluster(self, **config: Any) -> None:
        """A small eks resource, which has no nodes, and a karpenter resource on it."""
        nodes = self.nodes(clusterName="${cluster.clusterName}", **config)
        self.create(self.manifest(), "-f", nodes)

    def destroy(self, name: str = NODES, *flags: Argument, **options: Any) -> Result:
        """With no helm to be found."""
        return self.bivy.run("destroy", name, *flags, env=self.without_helm, **options)

    def sweep(self, *flags: Argument, **options: Any) -> Result:
        return self.bivy.run(*SWEEP, *flags, **options)

    def in_aws(self) -> dict[Item, dict[str, str]]:
        with self.proxy.paused():
            return {item: item.tags for item in self.account.inventory(wide=True)}

    def state(self) -> State:
        return self.in_aws(), self.cluster.inventory()

    def assert_back_to(self, before: State) -> None:
        assert self.in_aws() == before[0]
        assert self.members() == []
        # Kubernetes itself takes the pods of a Deployment away, a moment later.
        leftovers = self.cluster.inventory() - before[1]
        assert [each for each in leftovers if not each.startswith(("Pod/", "ReplicaSet/"))] == []
        eventually(lambda: self.cluster.inventory() == before[1])

    def members(self) -> list[Any]:
        """What only the proxy knows of the clusters."""
        eks, found = Steps(self.proxy.endpoint).eks, []
        for name in eks.list_clusters()["clusters"]:
            found += eks.list_addons(clusterName=name)["addons"]
            found += eks.list_access_entries(clusterName=name)["accessEntries"]
            found += eks.list_pod_identity_associations(clusterName=name)["associations"]
        return found

    def instances(self) -> set[str]:
        reservations = self.account.client("ec2").describe_instances()["Reservations"]
        instances = (each for reservation in reservations for each in reservation["Instances"])
        return {each["InstanceId"] for each in instances if each["State"]["Name"] != "terminated"}

    def custom(self, kind: str) -> Object:
        """The only one of its kind."""
        (item,) = custom_objects(self.api, kind).values()
        return item

    def run_pod(self, name: str, node: str, **metadata: Any) -> None:
        """Someone else's, in the namespace default."""
        spec = {"nodeName": node, "containers": [{"name": "work", "image": "work"}]}
        self.api.within("default").create(
            {
                "apiVersion": "v1",
                "kind": "Pod",
                "metadata": {"name": name, **metadata},
                "spec": spec,
            }
        )

    def run_pod_that_cannot_be_evicted(self, node: str) -> None:
        labels, api = {"app": "precious"}, self.api.within("default")
        self.run_pod("precious", node, labels=labels)
        budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget"}
        spec = {"minAvailable": 1, "selector": {"matchLabels": labels}}
        api.create(budget | {"metadata": {"name": "precious"}, "spec": spec})
        api.wait_for("Pod", "precious", "Ready")

    def add_strangers_pool(self) -> str:
        """With a class, a profile and a node of its own. Returns its instance."""
        iam = Steps(self.account.endpoint).iam
        Steps(self.account.endpoint).role("theirs", "ec2")
        iam.create_instance_profile(InstanceProfileName="theirs")
        iam.add_role_to_instance_profile(InstanceProfileName="theirs", RoleName="theirs")
        before = self.instances()
        node_class, pool = self.custom("EC2NodeClass"), self.custom("NodePool")
        node_class["spec"] |= {"instanceProfile": "theirs", "tags": {}}
        pool["spec"]["template"]["metadata"] = {}
        pool["spec"]["template"]["spec"]["nodeClassRef"]["name"] = "theirs"
        for item in node_class, pool:
            self.api.create(item | {"metadata": {"name": "theirs"}, "status": {}})
        spec = {"nodeSelector": {POOL: "theirs"}, "containers": [{"name": "work", "image": "work"}]}
        api = self.api.within("default")
        api.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "theirs"}, "spec": spec}
        )
        api.wait_for("Pod", "theirs", "Ready")
        (instance,) = self.instances() - before
        return instance

    def changes(self, since: int = 0) -> list[Call]:
        """The mutating calls that were accepted."""
        return [call for call in self.proxy.mutations[since:] if (call.status or 500) < 300]


def assert_in_order(calls: list[Call], *patterns: str) -> None:
    """Each pattern matches, and all its calls come before those of the next."""
    places = [[i for i, call in enumerate(calls) if call.matches(each)] for each in patterns]
    names = [call.name for call in calls]
    assert all(places), (patterns, names)
    assert (flat := [i for each in places for i in each]) == sorted(flat), (patterns, names)
