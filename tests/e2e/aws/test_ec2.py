"""The ec2 provider: what it launches, where, and what it leaves alone."""

import re

import pytest

from aws.fleet import AWKWARD, NODES, Fleet
from aws.scene import HOLD, UID
from awslab import REGION, Strict, census
from awslab.strict.images import ARM_IMAGE
from harness import EXAMPLES

EXAMPLE = EXAMPLES / "ec2.yaml"


@pytest.fixture
def strict():
    return Strict(instance_create=0.1, instance_delete=0.1)


@pytest.fixture
def fleet(scene):
    return Fleet(scene)


def test_the_example_is_created_and_destroyed_without_a_settle_window(scene, bivy, fleet):
    bivy.env["BIVY_SETTLE"] = "1h"
    scene.create(EXAMPLE)
    fleet.assert_ready(2)
    outputs = bivy.json("outputs", NODES)
    assert set(outputs) == set(re.findall(r"\w+", EXAMPLE.read_text().partition("# Outputs:")[2]))
    launched = [fleet.ever_launched()[each] for each in outputs["ids"]]
    assert outputs["privateIps"] == [each["PrivateIpAddress"] for each in launched]
    assert outputs["region"] == REGION
    fleet.assert_destroys()
    assert [call.action for call in scene.proxy.mutations].count("TerminateInstances") == 2


def test_every_setting_reaches_ec2_as_it_was_written(scene, bivy, fleet, stranger):
    group = stranger.group(
        stranger.ec2.describe_subnets(SubnetIds=fleet.subnets)["Subnets"][0]["VpcId"]
    )
    stranger.iam.create_instance_profile(InstanceProfileName="p")
    stranger.ec2.create_key_pair(KeyName="k")
    fleet.borrowed = scene.account.inventory()
    disk = {"device": "/dev/sdf", "size": 50, "iops": 4000, "throughput": 200, "encrypted": True}
    manifest = fleet.manifest(
        count=2,
        ami=ARM_IMAGE,
        subnetIds=fleet.subnets,
        securityGroups=[group],
        instanceProfile="p",
        keyName="k",
        publicIp=True,
        spot=True,
        userData=f"#!/bin/sh\necho {AWKWARD}\n",
        volumes=[{"size": 30}, disk],
        tags={"team": AWKWARD},
    )
    scene.create(manifest)
    assert sorted(fleet.launches()) == sorted(("m6g.large", each) for each in fleet.subnets)
    assert fleet.user_data() == f"#!/bin/sh\necho {AWKWARD}\n"
    sent = scene.proxy.find("RunInstances")[0].params
    assert sent["NetworkInterfaces"][0]["Groups"] == [group]
    assert (sent["KeyName"], sent["IamInstanceProfile"]) == ("k", {"Name": "p"})
    assert sent["InstanceMarketOptions"]["SpotOptions"] == {"SpotInstanceType": "one-time"}
    disks = {each["DeviceName"]: each["Ebs"] for each in sent["BlockDeviceMappings"]}
    gp3 = {"DeleteOnTermination": True, "VolumeType": "gp3"}
    assert disks == {
        "/dev/xvda": gp3 | {"VolumeSize": 30},
        "/dev/xvdb": {"DeleteOnTermination": True},
        "/dev/sdf": gp3 | {"VolumeSize": 50, "Iops": 4000, "Throughput": 200, "Encrypted": True},
    }
    made = scene.account.inventory() - fleet.borrowed
    assert census(made) == {"instance": 2, "volume": 6, "network-interface": 2}
    assert {(item.tags[UID], item.tags["team"]) for item in made} == {(scene.uid(NODES), AWKWARD)}
    assert all(bivy.json("outputs", NODES)["publicIps"])
    fleet.assert_destroys()


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"ami": "ami-1"}, "sees no ami-1"),
        ({"amiParameter": "/aws/service/typo"}, "no parameter /aws/service/typo"),
        ({"volumes": [{"device": "/dev/sdf"}]}, "give a size"),
    ],
)
def test_a_mistake_that_only_aws_can_show_launches_nothing(scene, fleet, config, words):
    assert words in scene.create(fleet.manifest(**config), expect=1).stderr
    assert scene.proxy.mutations == []


def test_every_subnet_is_tried_before_the_next_type(scene, proxy, fleet):
    first, second = fleet.subnets
    proxy.configure(no_capacity=["m5.large *", f"* {first}"])
    scene.bivy.env["BIVY_SETTLE"] = "1h"  # a refusal leaves nothing in doubt
    scene.create(fleet.manifest(instanceTypes=["m5.large", "c5.large"], subnetIds=fleet.subnets))
    assert fleet.launches() == [(t, s) for t in ("m5.large", "c5.large") for s in (first, second)]
    fleet.assert_ready(1)
    fleet.assert_destroys()


def test_with_no_room_anywhere_the_create_gives_awss_reason(scene, proxy, fleet):
    proxy.configure(no_capacity=["*"])
    result = scene.create(fleet.manifest(subnetIds=fleet.subnets), expect=1)
    assert "InsufficientInstanceCapacity" in result.stderr
    assert len(fleet.launches()) == 2


def test_an_instance_that_fails_is_replaced_under_a_new_token(scene, proxy, fleet):
    proxy.configure(instance_failure="Client.VolumeLimitExceeded: full")
    result = scene.create(fleet.manifest(), "--keep-on-failure", expect=3)
    assert "VolumeLimitExceeded" in result.stderr
    proxy.configure(instance_failure="")
    scene.create(fleet.manifest())
    assert len({call.params["ClientToken"] for call in proxy.find("RunInstances")}) == 2
    assert scene.only("instance").tags["bivy.dev/attempt"] == "2"
    fleet.assert_destroys()


def test_a_higher_count_keeps_the_instances_there_are(scene, fleet):
    scene.create(fleet.manifest(subnetIds=fleet.subnets))
    scene.create(fleet.manifest(subnetIds=fleet.subnets, count=3))
    fleet.assert_ready(3)
    fleet.assert_destroys()


def test_a_strangers_volume_and_instance_stay(scene, fleet, stranger):
    scene.create(fleet.manifest(subnetIds=fleet.subnets))
    ours, before = scene.only("instance").id, scene.account.inventory()
    stranger.instance(fleet.subnets[0])
    volume = stranger.ec2.create_volume(Size=1, AvailabilityZone=REGION + "a")["VolumeId"]
    stranger.ec2.attach_volume(VolumeId=volume, InstanceId=ours, Device="/dev/sdz")
    fleet.borrowed |= scene.account.inventory() - before
    fleet.assert_destroys()


def test_our_volume_on_a_strangers_instance_is_named_and_never_detached(scene, fleet, stranger):
    scene.create(fleet.manifest(volumes=[{"device": "/dev/sdf", "size": 3}]))
    (volume,) = (
        v["VolumeId"] for v in stranger.ec2.describe_volumes()["Volumes"] if v["Size"] == 3
    )
    ours, before = scene.only("instance").id, scene.account.inventory()
    stranger.ec2.detach_volume(VolumeId=volume, InstanceId=ours, Device="/dev/sdf")
    theirs = stranger.instance(fleet.subnets[0])
    stranger.ec2.attach_volume(VolumeId=volume, InstanceId=theirs, Device="/dev/sdf")
    fleet.borrowed = scene.account.inventory() - before

    blocked = scene.bivy.spawn("destroy", NODES)
    scene.wait_for(blocked, lambda: theirs in blocked.log and scene.accepted("TerminateInstances"))
    assert {call.action for call in scene.proxy.mutations} == {"RunInstances", "TerminateInstances"}
    stranger.ec2.detach_volume(VolumeId=volume, InstanceId=theirs, Device="/dev/sdf")
    blocked.finish()
    assert scene.account.inventory() == fleet.borrowed


def test_an_instance_with_termination_protection_is_named_and_left(scene, proxy, fleet, stranger):
    def protect(value):
        stranger.ec2.modify_instance_attribute(
            InstanceId=kept, DisableApiTermination={"Value": value}
        )

    proxy.configure(instance_delete=0)
    scene.create(fleet.manifest(count=2))
    kept = scene.items("instance")[0].id
    protect(True)
    assert kept in scene.bivy.run("destroy", NODES, expect=3).stderr
    assert scene.only("instance").id == kept
    assert proxy.find("Modify*") == []
    protect(False)
    fleet.assert_destroys()


def test_protection_is_written_on_volumes_and_interfaces_too(scene, bivy, fleet):
    scene.create(fleet.manifest(count=2))
    bivy.run("protect", NODES)
    assert scene.tag_values(HOLD) == {"true"}
    bivy.run("unprotect", NODES)
    assert scene.tag_values(HOLD) == {None}
    fleet.assert_destroys()


def test_a_denied_listing_is_not_taken_for_an_empty_one(scene, proxy, fleet):
    scene.create(fleet.manifest())
    proxy.configure(denied=["ec2:DescribeInstances"])
    assert "DescribeInstances" in scene.bivy.run("destroy", NODES, expect=3).stderr
    proxy.configure(denied=[])
    fleet.assert_destroys()
