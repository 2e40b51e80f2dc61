"""What the providers say of parts that were ready, after someone else has removed things."""

import time

import pytest

from aws import test_ec2_nodes
from aws.fleet import NODES
from aws.scene import EXAMPLE, HOUR, NAME
from awslab import INSTANT, census
from harness import EXAMPLES
from lab_steps import Steps

fleet = test_ec2_nodes.fleet
theirs = test_ec2_nodes.theirs


@pytest.fixture
def strict():
    return INSTANT


def observed(bivy, name=NAME):
    """The state of each part, as the cloud has it now."""
    parts = bivy.json("status", name, "--refresh", expect=None)["status"]["parts"]
    return {part["key"]: part["observed"] for part in parts}


def not_ready(bivy, name=NAME):
    return {key: state for key, state in observed(bivy, name).items() if state != "Ready"}


@pytest.mark.parametrize(
    ("manifest", "names"),
    [(EXAMPLES / "eks-full.yaml", [NAME]), (test_ec2_nodes.JOINED, [NAME, NODES])],
    ids=["eks", "ec2"],
)
def test_after_a_sweep_from_elsewhere_every_part_is_absent_and_is_made_again(
    scene, bivy, manifest, names
):
    scene.create(manifest, "--label", "suite=all")
    assert [not_ready(bivy, name) for name in names] == [{} for _ in names]
    before = census(scene.account.inventory())
    elsewhere = {"BIVY_STATE": str(bivy.folder / "other-state")}
    scene.sweep("--provider", "ec2", "-l", "suite=all", "--delete", env=elsewhere)
    scene.assert_empty()
    for name in names:
        assert set(observed(bivy, name).values()) == {"Absent"}
        for words in ("extend", "--ttl", "1h"), ("protect",), ("release",):
            assert "nothing of it is left" in bivy.run(*words, name, expect=1).stderr

    scene.create(manifest)
    assert census(scene.account.inventory()) == before
    assert [not_ready(bivy, name) for name in names] == [{} for _ in names]
    bivy.run("destroy", "--all")
    scene.assert_empty()


def test_a_route_to_a_deleted_gateway_is_absent(scene, bivy, proxy):
    scene.create(EXAMPLE)
    Steps(proxy.endpoint).ec2.delete_nat_gateway(NatGatewayId=scene.only("nat-gateway").id)
    proxy.advance(HOUR)
    assert not_ready(bivy) == {"nat-1": "Absent", "nat-1-default-route": "Absent"}

    scene.create(EXAMPLE)
    assert not_ready(bivy) == {}
    assert len(proxy.find("CreateCluster")) == len(proxy.find("CreateNodegroup")) == 1
    scene.assert_destroys()


def test_an_oidc_provider_that_has_outlived_its_cluster_has_failed(scene, bivy, proxy):
    scene.create(scene.manifest(oidcProvider=True))
    Steps(proxy.endpoint).eks.delete_cluster(name=scene.only("cluster").id)
    proxy.advance(HOUR)
    assert not_ready(bivy) == {"cluster": "Absent", "oidc": "Failed"}


def test_an_entry_does_not_serve_a_later_role_of_the_same_name(scene, bivy, fleet, theirs):
    scene.create(theirs.nodes())
    iam, membership = fleet.stranger.iam, {"InstanceProfileName": "p", "RoleName": "node"}
    iam.remove_role_from_instance_profile(**membership)
    iam.delete_role(RoleName="node")
    assert not_ready(bivy, NODES) == {"node-access": "Failed"}
    time.sleep(3.1)  # past the margin for AWS's clocks, and IAM's whole seconds
    fleet.stranger.role("node", "ec2", Path="/a/")
    iam.add_role_to_instance_profile(**membership)
    assert not_ready(bivy, NODES) == {"node-access": "Failed"}
