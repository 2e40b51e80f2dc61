"""What is someone else's stays; what our cluster left behind goes."""

import itertools

import pytest

from aws.scene import EXPIRES, NAME, UID
from awslab import REGION, census
from lab_steps import tagged

ANOTHER_UID = "f" * 32


@pytest.mark.parametrize("tags", [{}, {UID: ANOTHER_UID}], ids=["unmarked", "another-run"])
def test_a_strangers_cluster_of_the_same_name_fails_the_create_and_stays(scene, stranger, tags):
    request = stranger.cluster_request()
    stranger.eks.create_cluster(**request, tags=tags)
    subnets = request["resourcesVpcConfig"]["subnetIds"]
    stranger.eks.create_nodegroup(
        clusterName="c", nodegroupName="a", nodeRole=request["roleArn"], subnets=subnets
    )
    stranger.group(scene.only("vpc").id, "eks-cluster-sg-c-1")
    theirs = scene.snapshot()

    manifest = scene.manifest(clusterName="c", nodeGroups=[{"name": "a"}])
    assert "clusterName" in scene.create(manifest, expect=1).stderr
    assert scene.snapshot() == theirs
    assert scene.proxy.mutations == []


def test_a_cluster_that_took_over_our_name_stays(scene, proxy, stranger):
    request = stranger.cluster_request()
    scene.create(scene.manifest(clusterName="c", network=request["resourcesVpcConfig"]))
    stranger.eks.delete_cluster(name="c")
    stranger.eks.create_cluster(**request)
    scene.bivy.run("destroy", NAME)
    assert proxy.find("DeleteCluster") == []
    assert [item for item in scene.account.inventory() if UID in item.tags] == []


def test_a_strangers_instance_blocks_only_its_subnet_and_is_named(scene, bivy, proxy, stranger):
    scene.create()
    ours, made = scene.account.inventory(), len(proxy.mutations)
    instance = stranger.instance(bivy.json("outputs", NAME)["privateSubnetIds"][0])
    theirs = scene.snapshot(without=ours)

    def only_the_held_parts_are_left():
        with proxy.paused():
            return census(scene.account.inventory() & ours) == {"vpc": 1, "subnet": 1}

    patient = bivy.spawn("destroy", NAME)
    scene.wait_for(patient, only_the_held_parts_are_left)
    tries = len(proxy.find("DeleteSubnet"))
    scene.wait_for(patient, lambda: len(proxy.find("DeleteSubnet")) > tries)
    scene.kill(patient)

    assert instance in bivy.run("destroy", NAME, "--timeout=5s", expect=3).stderr
    assert instance in bivy.run("status", NAME).stdout
    assert scene.phase() == "Destroying"
    scene.assert_untouched(theirs, since=made)
    stranger.ec2.terminate_instances(InstanceIds=[instance])
    scene.assert_destroys()


@pytest.mark.parametrize("marked", [False, True], ids=["unmarked", "another-run"])
def test_a_role_that_took_over_our_name_survives_destroy_and_sweep(scene, stranger, marked):
    scene.create()
    uid, made = scene.uid(), len(scene.proxy.mutations)
    role = next(item for item in scene.items("role") if "cluster" in item.tags["bivy.dev/part"])
    (policy,) = stranger.iam.list_attached_role_policies(RoleName=role.id)["AttachedPolicies"]
    link = {"RoleName": role.id, "PolicyArn": policy["PolicyArn"]}
    stranger.iam.detach_role_policy(**link)
    stranger.iam.delete_role(RoleName=role.id)
    ours = scene.account.inventory()

    marks = role.tags | {UID: ANOTHER_UID, EXPIRES: "never"}
    tags = [{"Key": key, "Value": value} for key, value in marks.items()]
    stranger.role(
        role.id, **({"Tags": tags, "Path": f"/bivy/{REGION}/{ANOTHER_UID}/"} if marked else {})
    )
    stranger.iam.attach_role_policy(**link)
    theirs = scene.snapshot(without=ours)

    scene.assert_destroys(leaving=theirs)
    scene.sweep("--delete")
    scene.sweep("--uid", uid, "--delete")
    scene.assert_untouched(theirs, since=made)


def test_namesakes_under_two_profiles_of_one_account_stay_apart(scene):
    scene.use_profiles(one="first-key", two="second-key")
    scene.create(scene.manifest(), "-n", "other", env={"AWS_PROFILE": "one"})
    theirs, made = scene.snapshot(), len(scene.proxy.mutations)
    scene.create(env={"AWS_PROFILE": "two"})
    assert census(scene.account.inventory()) == census([*theirs, *theirs])
    scene.assert_destroys(leaving=theirs, env={"AWS_PROFILE": "two"})
    scene.assert_untouched(theirs, since=made)


def test_interfaces_left_by_the_cni_go_even_if_they_come_late(scene, proxy, stranger):
    def leave_interface(subnet, **more):
        tags = tagged("network-interface", {"node.k8s.amazonaws.com/instance_id": "i-0123"})
        stranger.ec2.create_network_interface(SubnetId=subnet, **tags, **more)

    deletes = itertools.count()

    def hook(call, phase):
        if phase == "before" and call.action == "DeleteSubnet" and next(deletes) == 0:
            leave_interface(call.params["SubnetId"])

    scene.create()
    leave_interface(scene.items("subnet")[0].id, Groups=[scene.only("security-group").id])
    proxy.on_call = hook
    scene.assert_destroys()
    assert len(scene.accepted("DeleteNetworkInterface")) == 2


def test_groups_that_refer_to_each_other_both_go(scene, stranger):
    scene.create()
    tags = tagged("security-group", {"elbv2.k8s.aws/cluster": scene.only("cluster").id})
    groups = [scene.only("security-group").id]
    groups.append(
        stranger.ec2.create_security_group(
            GroupName="k8s-traffic", Description="backend", VpcId=scene.only("vpc").id, **tags
        )["GroupId"]
    )
    for group, peer in itertools.permutations(groups):
        rule = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80}
        stranger.ec2.authorize_security_group_ingress(
            GroupId=group, IpPermissions=[rule | {"UserIdGroupPairs": [{"GroupId": peer}]}]
        )
    scene.assert_destroys()
