"""What a cluster made goes with it. What only looks like that stays."""

import itertools
import random

import pytest

from aws import test_crashes
from aws.scene import NAME
from aws.workloads import Workloads, assert_destroys, everything, listed, strangers_network
from awslab import INSTANT, Strict, census
from lab_steps import Steps, tagged

FIXED = {"clusterName": "demo"}
# The deletes of a cluster in a borrowed VPC with one of each kind of debris.
DESTROY_CALLS = {
    "eks:DeleteNodegroup": 1,
    "eks:DeleteFargateProfile": 2,
    "elb:DeleteLoadBalancer": 1,
    "elbv2:DeleteLoadBalancer": 1,
    "elbv2:DeleteTargetGroup": 1,
    "ec2:DeleteNetworkInterface": 1,
    "eks:DeleteCapability": 1,
    "autoscaling:DeleteAutoScalingGroup": 1,
    "ec2:TerminateInstances": 1,
    "ec2:DeleteLaunchTemplate": 1,
    "ec2:CreateTags": 2,
    "ec2:DeleteVolume": 1,
    "ec2:DeleteSnapshot": 1,
    "efs:TagResource": 1,
    "efs:DeleteMountTarget": 1,
    "efs:DeleteFileSystem": 1,
    "logs:DeleteLogGroup": 1,
    "ec2:RevokeSecurityGroupIngress": 2,
    "ec2:DeleteSecurityGroup": 2,
    "eks:DeleteCluster": 1,
    "iam:RemoveRoleFromInstanceProfile": 1,
    "iam:DeleteInstanceProfile": 2,
    "iam:DetachRolePolicy": 4,
    "iam:DeleteRole": 2,
}
SAMPLE = 2

crash = test_crashes.crash
either_name = pytest.mark.parametrize("naming", [{}, FIXED], ids=["unique-name", "fixed-name"])


def pytest_generate_tests(metafunc):
    if "point" in metafunc.fixturenames:
        names = itertools.cycle(({}, FIXED, FIXED, {}))
        cases = [
            pytest.param(next(names), (nth, phase, action), id=f"{phase}-{action}-{nth}")
            for action, count in DESTROY_CALLS.items()
            for nth in range(1, count + 1)
            for phase in ("before", "after")
        ]
        if not metafunc.config.getoption("full"):
            seed = f"{metafunc.config.getoption('seed')} {metafunc.function.__name__}"
            cases = random.Random(seed).sample(cases, SAMPLE)
        metafunc.parametrize(("naming", "point"), cases)


@pytest.fixture
def strict():
    return INSTANT


def create(scene, **config):
    scene.create(scene.manifest(**config))
    return Workloads(scene, scene.bivy.json("outputs", NAME)["clusterName"])


def add_neighbour(scene, stranger, subnets, name="demo-2"):
    network = {"subnetIds": subnets}
    Steps(scene.proxy.endpoint).eks.create_cluster(
        name=name, roleArn=stranger.role(name), resourcesVpcConfig=network
    )
    return Workloads(scene, name)


def in_a_shared_vpc(scene, stranger, naming):
    """Returns what is the neighbour's, once both clusters have one of each kind of debris."""
    subnets = strangers_network(stranger)
    add_neighbour(scene, stranger, subnets).one_of_each(stranger)
    theirs = everything(scene)
    create(scene, network={"subnetIds": subnets}, **naming).one_of_each(stranger)
    scene.proxy.configure(nat_delete=Strict.nat_delete, nodegroup_delete=Strict.nodegroup_delete)
    scene.proxy.calls.clear()
    return theirs


def assert_unharmed(scene, stranger, theirs):
    scene.assert_untouched(scene.snapshot(without=everything(scene) - theirs))
    profiles = stranger.eks.list_fargate_profiles(clusterName="demo-2")["fargateProfileNames"]
    assert len(profiles) == 2


@either_name
def test_debris_of_every_kind_goes_with_a_vpc_of_ours(scene, proxy, stranger, naming):
    create(scene, **naming).one_of_each(stranger)
    proxy.configure(nat_delete=Strict.nat_delete)
    proxy.calls.clear()
    assert_destroys(scene)
    order = [call.action for call in proxy.mutations]
    assert "DeleteLoadBalancer" not in order[order.index("DetachInternetGateway") :]


@either_name
def test_in_a_shared_vpc_only_our_clusters_debris_goes(scene, proxy, stranger, naming):
    theirs = in_a_shared_vpc(scene, stranger, naming)
    assert_destroys(scene, leaving=theirs)
    assert_unharmed(scene, stranger, theirs)
    accepted = {call.name for call in proxy.mutations if call.status == 200}
    assert accepted == set(DESTROY_CALLS)


def test_a_killed_destroy_still_takes_ours_and_only_ours(scene, stranger, crash, naming, point):
    theirs = in_a_shared_vpc(scene, stranger, naming)
    crash(point, ("destroy", NAME))
    assert_destroys(scene, leaving=theirs)
    assert_unharmed(scene, stranger, theirs)


@either_name
def test_sweep_finds_the_debris_with_the_state_lost(scene, stranger, naming):
    theirs, uid = in_a_shared_vpc(scene, stranger, naming), scene.uid()
    scene.lose_state()
    scene.sweep("--uid", uid, "--delete")
    assert everything(scene) == theirs


def test_what_is_shared_or_was_made_by_the_user_stays(scene, stranger):
    subnets = strangers_network(stranger)
    before = everything(scene)
    ours = create(scene, network={"subnetIds": subnets}, **FIXED)
    made = everything(scene)
    shared = Workloads(scene, "demo", "shared")
    volume = shared.volume()
    node_group = shared.tagged_group("nodes", shared.tags)
    users = ours.tagged_group("nodes", ours.tags)
    theirs = everything(scene) - made | before
    ours.allow(node_group, ours.tagged_group("k8s-elb-", ours.tags))

    said = assert_destroys(scene, leaving=theirs)
    assert users in said
    assert volume not in said


def test_an_interface_that_names_no_cluster_is_told_by_its_group(scene, stranger):
    subnets = strangers_network(stranger)
    add_neighbour(scene, stranger, subnets).interface(named=False)
    theirs = everything(scene)
    create(scene, network={"subnetIds": subnets}, **FIXED).interface(named=False)
    assert_destroys(scene, leaving=theirs)


def test_a_shared_balancer_stays(scene, stranger):
    create(scene, network={"subnetIds": strangers_network(stranger)}, **FIXED)
    shared = Workloads(scene, "demo", "shared")
    shared.classic_balancer()
    shared.balancer()
    scene.bivy.run("destroy", NAME)
    left = census(everything(scene))
    kinds = ("cluster", "classic-load-balancer", "load-balancer", "target-group")
    assert [left[kind] for kind in kinds] == [0, 1, 1, 1]


def test_a_volume_of_an_earlier_cluster_of_that_name_is_reported_and_left(scene, stranger):
    tags = tagged("volume", {"kubernetes.io/cluster/demo": "owned"})
    old = stranger.ec2.create_volume(AvailabilityZone="us-west-2a", Size=1, **tags)["VolumeId"]
    theirs = everything(scene)
    create(scene, **FIXED).volume()
    assert old in assert_destroys(scene, leaving=theirs)


def test_the_debris_of_a_cluster_that_took_over_our_name_stays(scene, proxy, stranger):
    subnets = strangers_network(stranger)
    create(scene, network={"subnetIds": subnets}, **FIXED)
    taken_over = []

    def hook(call, phase):
        """Our cluster has been read with its mark by the time that volumes are listed."""
        if phase == "before" and call.action == "DescribeVolumes" and not taken_over:
            taken_over.append(True)
            stranger.eks.delete_cluster(name="demo")
            taken_over.append(add_neighbour(scene, stranger, subnets, "demo").volume())

    proxy.on_call = hook
    scene.bivy.run("destroy", NAME)
    assert [volume.id for volume in scene.items("volume")] == taken_over[1:]
    assert proxy.find("DeleteCluster") == []


def test_a_cluster_named_after_ours_keeps_its_debris(scene, stranger):
    subnets = strangers_network(stranger)
    before = everything(scene)
    ours = create(scene, network={"subnetIds": subnets})
    made = everything(scene)
    add_neighbour(scene, stranger, subnets, f"{ours.name}-2").volume()
    assert_destroys(scene, leaving=everything(scene) - made | before)


@either_name
def test_what_the_nodes_leave_as_they_go_is_taken_too(scene, proxy, stranger, naming):
    subnets = strangers_network(stranger)
    theirs = everything(scene)
    ours = create(scene, network={"subnetIds": subnets}, nodeGroups=[{"name": "a"}], **naming)

    def hook(call, phase):
        if phase == "before" and call.action == "DeleteNodegroup":
            ours.interface()
            ours.volume()

    proxy.on_call = hook
    assert_destroys(scene, leaving=theirs)
    assert scene.accepted("DeleteVolume")


def test_a_volume_on_a_strangers_instance_is_named_and_taken_once_free(scene, stranger):
    instance = stranger.instance(strangers_network(stranger)[0])
    theirs = everything(scene)
    link = {"VolumeId": create(scene).volume(), "InstanceId": instance, "Device": "/dev/sdf"}
    stranger.ec2.attach_volume(**link)
    process = scene.bivy.spawn("destroy", NAME)
    scene.wait_for(process, lambda: instance in process.log)
    assert scene.proxy.find("*Volume") == scene.proxy.find("CreateVolume")
    stranger.ec2.detach_volume(**link)
    process.finish()
    assert everything(scene) == theirs


def test_a_strangers_balancer_in_our_vpc_is_not_debris(scene):
    ours = create(scene)
    balancers = scene.account.client("elbv2")
    reply = balancers.create_load_balancer(
        Name="mine", Subnets=ours.subnets, Tags=listed({"team": "web"})
    )
    scene.bivy.run("destroy", NAME)
    assert [item.id for item in everything(scene) if item.kind == "load-balancer"] == [
        reply["LoadBalancers"][0]["LoadBalancerArn"]
    ]


def test_guard_dutys_endpoint_and_group_go_from_a_vpc_of_ours(scene, proxy):
    create(scene).guard_duty()
    proxy.configure(nat_delete=Strict.nat_delete)
    assert_destroys(scene)
    assert len(scene.accepted("DeleteVpcEndpoints")) == 1


def test_guard_dutys_endpoint_and_group_stay_in_a_borrowed_vpc(scene, stranger):
    subnets = strangers_network(stranger)
    add_neighbour(scene, stranger, subnets).guard_duty()
    theirs = everything(scene)
    create(scene, network={"subnetIds": subnets})
    assert_destroys(scene, leaving=theirs)
    assert scene.proxy.find("DeleteVpcEndpoints") == []


def test_a_denied_listing_keeps_the_cluster_that_proves_whose_debris_it_is(scene, proxy):
    create(scene, **FIXED).volume()
    proxy.configure(denied=["ec2:DescribeVolumes"])
    assert "DescribeVolumes" in scene.bivy.run("destroy", NAME, expect=3).stderr
    assert proxy.find("DeleteCluster") == []
    proxy.configure(denied=[])
    assert_destroys(scene)


def test_replacing_the_cluster_takes_its_debris(scene, stranger):
    create(scene, version="1.34", **FIXED).one_of_each(stranger)
    scene.create(scene.manifest(version="1.33", **FIXED), "--replace")
    assert not {"volume", "load-balancer", "nodegroup"} & set(census(everything(scene)))
    assert_destroys(scene)
