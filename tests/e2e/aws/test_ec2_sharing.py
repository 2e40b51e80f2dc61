"""Two ec2 resources whose nodes have one role, and so one access entry."""

import json
import time

import pytest

from aws import test_crashes, test_ec2_nodes
from aws.fleet import NODES, SWEEP_EC2
from aws.scene import EXPIRES, HOLD, UID
from awslab import Hold, Strict
from awslab.strict.images import X86_IMAGE
from lab_steps import Steps

MORE = "more"
LEAVING = "bivy.dev/leaving-until"

crash = test_crashes.crash
fleet = test_ec2_nodes.fleet
theirs = test_ec2_nodes.theirs


@pytest.fixture
def strict():
    return Strict(instance_create=0.1, instance_delete=0.1, read_lag=0)


class Pair:
    """NODES, which makes the entry, and MORE, which is in a store of its own."""

    def __init__(self, scene, theirs):
        self.scene, self.bivy, self.theirs = scene, scene.bivy, theirs
        self.elsewhere = {"BIVY_STATE": str(scene.bivy.folder / "other-state")}

    def more(self, profile="p", **cluster):
        config = {
            "ami": X86_IMAGE,
            "subnetIds": self.theirs.cluster["resourcesVpcConfig"]["subnetIds"],
            "instanceProfile": profile,
            "cluster": {"name": "c", "family": "al2023", **cluster},
        }
        return self.scene.manifest(MORE, {"provider": "ec2", "config": config, "ttl": "2h"})

    def create(self, **options):
        self.scene.create(self.theirs.nodes(), "--label", "suite=first")
        self.scene.create(self.more(**options), "--label", "team=more", env=self.elsewhere)

    def tags(self):
        reply = self.theirs.eks.describe_access_entry(
            clusterName="c", principalArn=self.theirs.role
        )
        return reply["accessEntry"]["tags"]

    def assert_more_has_it(self):
        (instance,) = self.scene.items("instance")
        assert self.theirs.entries() == [self.theirs.role]
        tags = self.tags()
        assert (tags[UID], tags[EXPIRES]) == (instance.tags[UID], instance.tags[EXPIRES])
        assert [key for key in tags if "/label/" in key] == ["bivy.dev/label/team"]

    def destroy_more(self):
        self.bivy.run("destroy", MORE, env=self.elsewhere)
        self.assert_nothing_is_left()

    def assert_nothing_is_left(self):
        assert self.theirs.entries() == []
        assert self.scene.account.inventory() == self.theirs.fleet.borrowed


@pytest.fixture
def pair(scene, theirs):
    return Pair(scene, theirs)


def test_the_example_with_its_nodes_copied_can_be_repeated_and_taken_apart(scene, bivy, proxy):
    documents = bivy.json("convert", "-f", test_ec2_nodes.JOINED)
    documents.append(documents[1] | {"metadata": {"name": MORE}})
    both = bivy.write("\n---\n".join(map(json.dumps, documents)))
    scene.create(test_ec2_nodes.JOINED)
    scene.create(both)
    made = len(proxy.mutations)
    scene.create(both)
    assert proxy.mutations[made:] == []

    eks, cluster = Steps(proxy.endpoint).eks, scene.only("cluster").id
    for name, entries in (NODES, 1), (MORE, 0):
        bivy.run("destroy", name)
        assert len(eks.list_access_entries(clusterName=cluster)["accessEntries"]) == entries
    scene.assert_destroys()


@pytest.mark.parametrize("options", [{}, {"accessEntry": False}, {"profile": "q"}], ids=str)
def test_the_entry_goes_to_the_resource_that_stays(scene, bivy, fleet, pair, options):
    fleet.stranger.iam.create_instance_profile(InstanceProfileName="q")
    fleet.stranger.iam.add_role_to_instance_profile(InstanceProfileName="q", RoleName="node")
    fleet.borrowed = scene.account.inventory()
    pair.create(**options)
    bivy.run("protect", MORE, env=pair.elsewhere)
    bivy.run("destroy", NODES)
    pair.assert_more_has_it()
    assert HOLD not in pair.tags()
    bivy.run("unprotect", MORE, env=pair.elsewhere)
    pair.destroy_more()


def test_nodes_with_another_role_do_not_keep_the_entry(scene, bivy, fleet, theirs, pair):
    other = fleet.stranger.role("other", "ec2")
    fleet.stranger.iam.create_instance_profile(InstanceProfileName="q")
    fleet.stranger.iam.add_role_to_instance_profile(InstanceProfileName="q", RoleName="other")
    pair.create(profile="q")
    bivy.run("destroy", NODES)
    assert theirs.entries() == [other]


def test_a_resource_that_only_uses_the_entry_leaves_it_and_waits_out_nothing(scene, bivy, pair):
    bivy.env["BIVY_SETTLE"] = "1h"
    pair.create()
    before = pair.tags()
    for command in "protect", "unprotect", "destroy":
        bivy.run(command, MORE, env=pair.elsewhere)
    assert pair.tags() == before
    bivy.run("destroy", NODES)
    pair.assert_nothing_is_left()


def test_a_strangers_entry_is_never_changed(scene, bivy, proxy, theirs, pair):
    theirs.eks.create_access_entry(clusterName="c", principalArn=theirs.role, type="EC2_LINUX")
    proxy.calls.clear()
    pair.create()
    scene.create(pair.more(), env=pair.elsewhere)
    bivy.run("destroy", NODES)
    bivy.run("destroy", MORE, env=pair.elsewhere)
    assert [call for call in proxy.mutations if call.service == "eks"] == []


def test_sweeps_hand_the_entry_over_and_then_take_it(scene, bivy, pair):
    pair.create()
    scene.lose_state()
    bivy.run(*SWEEP_EC2, "-l", "suite=first", "--delete")
    pair.assert_more_has_it()
    bivy.run(*SWEEP_EC2, "-l", "team=more", "--delete")
    pair.assert_nothing_is_left()


def test_one_sweep_takes_both(scene, bivy, pair):
    for manifest in pair.theirs.nodes(), pair.more():
        scene.create(manifest, "--label", "suite=both")
    scene.lose_state()
    bivy.run(*SWEEP_EC2, "-l", "suite=both", "--delete")
    pair.assert_nothing_is_left()


@pytest.mark.parametrize("action", ["UntagResource", "TagResource"])
@pytest.mark.parametrize("phase", ["before", "after"])
@pytest.mark.sample(2)
def test_a_handover_outlasts_a_kill(bivy, pair, crash, phase, action):
    pair.create()
    crash((1, phase, action), ("destroy", NODES))
    bivy.run("destroy", NODES)
    pair.assert_more_has_it()
    pair.destroy_more()


@pytest.mark.parametrize("killed", [False, True])
def test_a_handover_that_lands_after_the_heir_has_gone_leaks_nothing(scene, bivy, pair, killed):
    pair.create()
    scene.proxy.on_call = hold = Hold("TagResource")
    first = bivy.spawn("destroy", NODES)
    hold.wait(10)
    bivy.run("destroy", MORE, env=pair.elsewhere)
    if killed:
        first.kill()
    hold.release()
    first.finish(expect=None)
    scene.proxy.wait_idle()
    bivy.run("destroy", NODES)
    pair.assert_nothing_is_left()


def test_both_are_created_and_destroyed_at_once(bivy, theirs, pair):
    def at_once(first, second):
        for process in [bivy.spawn(*first), bivy.spawn(*second, env=pair.elsewhere)]:
            process.finish()

    at_once(("create", "-f", theirs.nodes()), ("create", "-f", pair.more()))
    assert theirs.entries() == [theirs.role]
    at_once(("destroy", NODES), ("destroy", MORE))
    pair.assert_nothing_is_left()


def test_a_create_waits_for_a_delete_that_is_on_its_way(scene, bivy, theirs, pair):
    scene.create(theirs.nodes())
    scene.proxy.on_call = hold = Hold("DeleteAccessEntry")
    first = bivy.spawn("destroy", NODES)
    hold.wait()
    second = bivy.spawn("create", "-f", pair.more(), "--label", "team=more", env=pair.elsewhere)
    try:
        scene.wait_for(second, lambda: "another resource is removing" in second.log)
    finally:
        hold.release()
    first.finish()
    second.finish()
    pair.assert_more_has_it()
    pair.destroy_more()


def test_a_create_does_not_wait_for_ever_for_a_destroy_that_died(scene, bivy, theirs, pair, crash):
    scene.create(theirs.nodes())
    crash((1, "before", "DeleteAccessEntry"), ("destroy", NODES))
    assert pair.tags()[LEAVING]
    entry = theirs.eks.describe_access_entry(clusterName="c", principalArn=theirs.role)
    lapsed = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    theirs.eks.tag_resource(
        resourceArn=entry["accessEntry"]["accessEntryArn"], tags={LEAVING: lapsed}
    )
    scene.create(pair.more(), "--label", "team=more", env=pair.elsewhere)
    bivy.run("destroy", NODES)
    pair.assert_more_has_it()
    pair.destroy_more()


def test_a_node_group_of_bivys_cluster_keeps_the_entry(scene, bivy, proxy):
    scene.create(test_ec2_nodes.JOINED)
    outputs, eks = bivy.json("outputs", "cluster"), Steps(proxy.endpoint).eks
    cluster, role = outputs["clusterName"], outputs["nodeRoleArn"]
    eks.create_nodegroup(
        clusterName=cluster, nodegroupName="n", nodeRole=role, subnets=outputs["privateSubnetIds"]
    )
    bivy.run("destroy", NODES)
    entry = eks.describe_access_entry(clusterName=cluster, principalArn=role)["accessEntry"]
    assert entry["tags"][UID] == scene.uid()
    scene.assert_destroys()
