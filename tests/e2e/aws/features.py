"""eks configs that together have each kind of part that examples/eks-full.yaml lacks."""

from typing import Any

from aws.scene import Scene
from aws.workloads import everything
from awslab import client

READER = "arn:aws:iam::111122223333:role/reader"
POLICY = {"policies": ["AmazonS3ReadOnlyAccess"]}

NODES: dict[str, Any] = {
    "network": {"nat": "none", "resourceHostnames": True},
    "nodeGroups": [
        {
            "name": "mixed",
            "instanceTypes": ["m5.large", "c5.large"],
            "selfManaged": {"onDemandPercent": 50, "metrics": [], "autoscalerTags": True},
            "labels": {"pool": "mixed"},
            "role": {"name": "chosen"},
            "kubeletConfig": {"maxPods": 20},
            "additionalVolumes": [{"device": "/dev/sdf", "size": 30}],
            "disablePodImds": True,
        },
        {"name": "fast", "instanceTypes": ["c5n.18xlarge"], "desired": 1, "efa": True},
    ],
}
IPV6: dict[str, Any] = {"network": {"ipFamily": "ipv6"}, "nodeGroups": [{"name": "a"}]}
ISOLATED: dict[str, Any] = {"network": {"isolated": True}, "nodeGroups": [{"name": "a"}]}
EXTENSIONS: dict[str, Any] = {
    "autoMode": {},
    "remoteNetworks": {"nodeCidrs": ["172.16.0.0/16"]},
    "capabilities": [
        {"name": "kro", "type": "KRO", "policies": [{"policy": "AmazonEKSViewPolicy"}]}
    ],
    "access": {
        "identityProvider": {"name": "sso", "issuerUrl": "https://sso.example", "clientId": "a"}
    },
}
IN_AWS = {"nodes": NODES, "ipv6": IPV6, "isolated": ISOLATED, "extensions": EXTENSIONS}

IN_CLUSTER: dict[str, Any] = {
    "oidcProvider": True,
    "serviceAccounts": [
        {"namespace": "apps", "name": "web", "labels": {"a": "b"}, "role": POLICY},
        {"namespace": "default", "name": "plain"},
    ],
    "access": {"mappings": [{"arn": READER, "groups": ["readers"]}, {"account": "011122223333"}]},
}
"""This one needs a cluster with a Kubernetes API."""


def assert_nothing_left(scene: Scene) -> None:
    assert everything(scene) == set()
    assert client("ec2", scene.proxy.endpoint).describe_placement_groups()["PlacementGroups"] == []
