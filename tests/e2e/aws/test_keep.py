"""Debris with the tag bivy.dev/keep is named and left, along with what it cannot do without."""

import pytest

from aws.fleet import NODES, SWEEP_EC2, Fleet
from aws.scene import NAME
from aws.test_debris import create, either_name
from aws.workloads import CSI_TAGS, KEEP, everything, listed, strangers_network
from awslab import INSTANT, census


@pytest.fixture
def strict():
    return INSTANT


@either_name
def test_kept_debris_stays_and_the_cluster_goes(scene, stranger, naming):
    subnets = strangers_network(stranger)
    theirs = everything(scene)
    ours = create(scene, network={"subnetIds": subnets}, **naming)
    classic, balancer, interface = ours.classic_balancer(), ours.balancer(), ours.interface()
    group, volume = ours.tagged_group("k8s-elb-", ours.tags), ours.volume(tags=CSI_TAGS | KEEP)
    logs = f"/aws/eks/{ours.name}/cluster"
    scene.account.client("elb").add_tags(LoadBalancerNames=[classic], Tags=listed(KEEP))
    scene.account.client("elbv2").add_tags(ResourceArns=[balancer], Tags=listed(KEEP))
    scene.account.client("logs").create_log_group(logGroupName=logs, tags=KEEP)
    stranger.ec2.create_tags(Resources=[interface, group], Tags=listed(KEEP))
    ours.volume()

    said = scene.bivy.run("destroy", NAME).stderr
    lines = [line for line in said.splitlines() if "bivy.dev/keep" in line]
    for id in (classic, balancer, interface, group, volume, logs):
        assert [line for line in lines if id in line], said
    left = census(everything(scene) - theirs)
    del left["network-interface"], left["security-group-rule"]
    assert left == {
        "classic-load-balancer": 1,
        "load-balancer": 1,
        "target-group": 1,
        "security-group": 4,
        "volume": 1,
        "log-group": 1,
    }
    assert interface in {item.id for item in everything(scene)}


def test_a_tag_that_comes_after_the_listing_counts(scene, proxy, stranger):
    volume = create(scene, nodeGroups=[{"name": "a"}]).volume()

    def hook(call, phase):
        if phase == "before" and call.action == "DeleteNodegroup":
            stranger.ec2.create_tags(Resources=[volume], Tags=listed(KEEP))

    proxy.on_call = hook
    assert f"kept volume {volume}" in scene.bivy.run("destroy", NAME).stderr
    assert [item.id for item in everything(scene)] == [volume]


def test_kept_debris_in_our_vpc_is_named_as_what_holds_it(scene, stranger):
    interface = create(scene).interface()
    stranger.ec2.create_tags(Resources=[interface], Tags=listed(KEEP))
    process = scene.bivy.spawn("destroy", NAME)
    scene.wait_for(process, lambda: f"held by network-interface {interface}" in process.log)
    stranger.ec2.delete_tags(Resources=[interface], Tags=[{"Key": key} for key in KEEP])
    process.finish()
    assert everything(scene) == set()


def test_a_kept_disk_outlives_its_instance_and_every_sweep(scene, stranger):
    fleet = Fleet(scene)
    scene.create(fleet.manifest(volumes=[{"device": "/dev/sdf", "size": 3}]))
    uid, volumes = scene.uid(NODES), stranger.ec2.describe_volumes()["Volumes"]
    (volume,) = (each["VolumeId"] for each in volumes if each["Size"] == 3)
    stranger.ec2.create_tags(Resources=[volume], Tags=listed(KEEP))
    assert volume in scene.bivy.run("destroy", NODES).stderr
    assert volume in scene.bivy.run(*SWEEP_EC2, "--uid", uid, "--delete").stderr
    assert [item.id for item in everything(scene)] == [volume]


def test_a_kept_node_group_is_named_and_keeps_its_cluster(scene, stranger):
    ours = create(scene)
    stranger.eks.create_nodegroup(
        clusterName=ours.name,
        nodegroupName="by-hand",
        subnets=ours.subnets,
        nodeRole=ours.cluster["roleArn"],
        tags=KEEP,
    )
    assert "bivy.dev/keep" in scene.bivy.run("destroy", NAME, expect=3).stderr
    assert scene.only("nodegroup")
