"""Real eksctl files through create and destroy. Many write into their cluster."""

import json
import re

import pytest

from aws import samples
from awslab import census, client
from awslab.strict.offers.versions import EXTENDED, STANDARD
from harness import SHARED_DATA

NEEDING_OBJECTS = {
    # Subnets.
    *("04-existing-vpc", "24-nodegroup-subnets", "38-cluster-subnets-sgs", "35-fsx-workshop"),
    *("36-fsx-ontap", "40-devsecops"),
    # Images.
    *("05-advanced-nodegroups", "31-override-bootstrap-command-unmanaged-nodegroup"),
    *("32-windows-nodes-with-containerd", "04-vpc-cni-perf"),
    # Key pairs.
    *("07-ssh-keys", "20-bottlerocket", "13-bottlerocket-ssh", "39-vaex-longhorn"),
    # Roles and policies.
    *("39-pod-identity-association", "40-access-entries", "05-vpc-cni-test", "16-cnoe"),
    *("17-cnoe-auto", "29-inkless-strimzi"),
    # A placement group.
    "22-flex-topology",
}

ZONES = {"23-kubeflow-spot-instance": ("us-east-1a", "us-east-1c")}
"""Each account has its own names for zones. The second is the lab's that has the file's types."""

FILES = [
    pytest.param(path, id=path.stem)
    for folder in (samples.EXAMPLES, samples.PUBLIC)
    for path in sorted((SHARED_DATA / folder).glob("*.yaml"))
    if not samples.refused_field(path) and path.stem not in NEEDING_OBJECTS
]


def for_today(config):
    """Moves a version that EKS has withdrawn, and AmazonLinux2, to the last one that has both."""
    has_al2 = any(g.get("amiFamily") == "AmazonLinux2" for g in config.get("nodeGroups", []))
    version = config.get("version")
    if (version and version not in EXTENDED + STANDARD) or (has_al2 and not version):
        config["version"] = "1.32"


@pytest.mark.shared_data
@pytest.mark.parametrize("path", FILES or [None])
@pytest.mark.sample(3)
def test_a_file_leaves_nothing(scene, bivy, proxy, account, path):
    samples.give_keys(bivy)
    documents = bivy.json("convert", "-f", scene.with_chart(path))
    config = documents[0]["spec"]["config"]
    region = config.setdefault("region", "us-west-2")
    for_today(config)
    pinned = [addon.get("version", "").removeprefix("v") for addon in config.get("addons", [])]
    proxy.configure(
        more_addon_versions=[
            f"v{each}" if "-" in each else f"v{each}-eksbuild.1"
            for each in pinned
            if re.match(r"\d", each)
        ],
        checks_addon_settings=False,
        local_zones=config["network"].get("localZones", []),
    )
    text = "\n---\n".join(map(json.dumps, documents))
    scene.create(bivy.write(text.replace(*ZONES.get(path.stem, ("", "")))))
    made = census(account.inventory(region, wide=True))
    assert made["cluster"] == 1
    assert made["nodegroup"] + made["auto-scaling-group"] >= len(config.get("nodeGroups", []))

    bivy.run("destroy", "-f", path)
    assert account.inventory(region, wide=True) == set()
    assert (
        client("ec2", proxy.endpoint, region).describe_placement_groups()["PlacementGroups"] == []
    )
