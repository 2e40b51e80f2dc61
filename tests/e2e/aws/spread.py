"""Resources of three providers in five regions, for the tests and the benchmark of `list`."""

import json
from collections.abc import Mapping

from harness import Bivy

AMI = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
_CLUSTER = {"nodeGroups": [{"name": "default", "instanceTypes": ["m5.large"], "desired": 2}]}
_MACHINE = {"amiParameter": AMI, "instanceTypes": ["t3.medium"], "volumes": [{"size": 30}]}

SPREAD: list[tuple[str, str, str, str, Mapping[str, object]]] = [
    ("cluster", "eks", "us-west-2", "platform", _CLUSTER),
    ("cluster", "eks", "eu-west-1", "payments", {"network": {"nat": "none"}}),
    ("builder", "ec2", "us-east-2", "release", _MACHINE),
    ("builder", "ec2", "ap-northeast-1", "release", _MACHINE | {"count": 2}),
    ("storage", "aws", "us-east-1", "platform", {"buckets": [{"name": "results"}]}),
]
"""The name, provider, region, owner and config of each."""
REGIONS = [region for _, _, region, _, _ in SPREAD]


def spread(bivy: Bivy) -> dict[str, str]:
    """Creates each from a store of its own, and returns the uids by region."""
    uids = {}
    for name, provider, region, owner, config in SPREAD:
        spec = {"provider": provider, "ttl": "4h", "config": {"region": region, **config}}
        document = {"apiVersion": "bivy.dev/v1alpha1", "kind": "Resource", "spec": spec}
        manifest = bivy.write(json.dumps(document | {"metadata": {"name": name}}))
        env = {"BIVY_STATE": str(bivy.folder / "stores" / region), "BIVY_OWNER": owner}
        (made,) = bivy.json("create", "-f", manifest, "-l", f"team={owner}", env=env)
        uids[region] = made["metadata"]["uid"]
    return uids
