"""Instances that join a cluster: their user data, their access, and going along with it."""

import email
import tomllib

import pytest
import yaml

from aws import test_crashes
from aws.fleet import AWKWARD, NODES, SWEEP_EC2, Fleet
from aws.scene import HOUR, NAME, SWEEP, UID
from awslab import Strict, census
from harness import EXAMPLES
from lab_steps import Steps

JOINED = EXAMPLES / "ec2-nodes.yaml"

crash = test_crashes.crash


@pytest.fixture
def strict():
    return Strict(instance_create=0.1, instance_delete=0.1)


@pytest.fixture
def fleet(scene):
    return Fleet(scene)


class Theirs:
    """A stranger's cluster, and a profile for its nodes."""

    def __init__(self, fleet):
        self.fleet, stranger = fleet, fleet.stranger
        network = {"kubernetesNetworkConfig": {"serviceIpv4Cidr": "10.9.0.0/16"}}
        self.cluster = stranger.eks.create_cluster(**stranger.cluster_request() | network)[
            "cluster"
        ]
        self.role = stranger.role("node", "ec2", Path="/a/")
        stranger.iam.create_instance_profile(InstanceProfileName="p")
        stranger.iam.add_role_to_instance_profile(InstanceProfileName="p", RoleName="node")
        fleet.borrowed = fleet.scene.account.inventory()
        self.eks = Steps(fleet.proxy.endpoint).eks  # only the proxy has access entries

    def nodes(self, user_data="", family="al2023", **cluster):
        return self.fleet.manifest(
            subnetIds=self.cluster["resourcesVpcConfig"]["subnetIds"],
            instanceProfile="p",
            userData=user_data,
            cluster={"name": "c", "family": family, "labels": {"a.b/c": "d", "e": ""}, **cluster},
        )

    def entries(self):
        self.fleet.proxy.advance(HOUR)  # past the read lag
        return self.eks.list_access_entries(clusterName="c")["accessEntries"]


@pytest.fixture
def theirs(fleet):
    return Theirs(fleet)


def test_a_role_has_access_for_as_long_as_its_nodes_live(scene, bivy, fleet, theirs):
    bivy.env["BIVY_SETTLE"] = "1h"
    scene.create(theirs.nodes())
    owned = [item for item in scene.account.inventory() if "kubernetes.io/cluster/c" in item.tags]
    assert census(owned) == {"instance": 1}
    assert theirs.entries() == [theirs.role]
    entry = theirs.eks.describe_access_entry(clusterName="c", principalArn=theirs.role)
    assert entry["accessEntry"]["type"] == "EC2_LINUX"
    assert entry["accessEntry"]["tags"][UID] == scene.uid(NODES)
    fleet.assert_destroys()
    assert theirs.entries() == []


def test_access_that_the_role_had_before_stays(scene, fleet, theirs):
    theirs.eks.create_access_entry(clusterName="c", principalArn=theirs.role, type="EC2_LINUX")
    assert theirs.entries() == [theirs.role]
    scene.create(theirs.nodes())
    fleet.assert_destroys()
    assert len(scene.proxy.find("CreateAccessEntry")) == 1
    assert theirs.entries() == [theirs.role]


@pytest.mark.parametrize("phase", ["before", "after"])
def test_access_outlasts_a_kill_and_no_destroy(scene, fleet, theirs, crash, phase):
    crash((1, phase, "CreateAccessEntry"), ("create", "-f", theirs.nodes()))
    scene.create(theirs.nodes())
    assert theirs.entries() == [theirs.role]
    crash((1, phase, "DeleteAccessEntry"), ("destroy", NODES))
    fleet.assert_destroys()
    assert theirs.entries() == []


def test_access_whose_create_had_no_answer_is_destroyed(fleet, theirs, crash):
    crash((1, "after", "CreateAccessEntry"), ("create", "-f", theirs.nodes()))
    fleet.assert_destroys()
    assert theirs.entries() == []


def test_sweep_finds_access_whose_instances_are_long_gone(scene, bivy, fleet, theirs):
    scene.create(theirs.nodes(), "--label", "suite=nodes")
    scene.lose_state()
    instance = scene.only("instance")
    tags = [{"Key": key} for key in instance.tags]
    fleet.stranger.ec2.delete_tags(Resources=[instance.id], Tags=tags)
    fleet.stranger.ec2.terminate_instances(InstanceIds=[instance.id])
    assert theirs.entries() == [theirs.role]
    bivy.run(*SWEEP_EC2, "-l", "suite=nodes", "--delete")
    assert theirs.entries() == []


def test_sweep_works_for_someone_with_no_right_to_eks(scene, bivy, proxy, fleet):
    proxy.configure(denied=["eks:*"])
    scene.create(fleet.manifest(), "--label", "suite=nodes")
    scene.lose_state()
    assert "eks:ListClusters" in bivy.run(*SWEEP_EC2, "-l", "suite=nodes", "--delete").stderr
    scene.assert_empty()


def test_an_al2023_node_gets_a_node_config_and_then_the_users_script(scene, fleet, theirs):
    script = f"#!/bin/sh\n--\necho {AWKWARD}"
    scene.create(theirs.nodes(script, dnsIp="10.9.0.10"))
    cluster = theirs.eks.describe_cluster(name="c")["cluster"]
    config, own = email.message_from_bytes(fleet.user_data().encode()).get_payload()
    assert config.get_content_type() == "application/node.eks.aws"
    assert yaml.safe_load(config.get_payload())["spec"] == {
        "cluster": {
            "name": "c",
            "apiServerEndpoint": cluster["endpoint"],
            "certificateAuthority": cluster["certificateAuthority"]["data"],
            "cidr": "10.9.0.0/16",
        },
        "kubelet": {"config": {"clusterDNS": ["10.9.0.10"]}, "flags": ["--node-labels=a.b/c=d,e="]},
    }
    assert (own.get_content_type(), own.get_payload()) == ("text/x-shellscript", script)


SETTINGS = """
settings.motd = '''it's # no
[comment]''''
[settings.kubernetes]  # the generated settings go here too
"cluster-name" = "theirs"
allowed-unsafe-sysctls = [
  "net.*",  # a ] in a comment
  "\\"]",
]
[[settings.container-registry.mirrors]]
registry = "a"
[settings.kubernetes.'node-labels']
e = "f"
[[settings.container-registry.mirrors]]
registry = "b"
[settings.container-registry]
other = { x = 1 }
"""


def test_a_bottlerocket_node_gets_one_toml_document_in_which_the_user_wins(scene, fleet, theirs):
    given = {"endpoint": "https://api.invalid", "certificate": AWKWARD}
    scene.create(theirs.nodes(SETTINGS, "bottlerocket", accessEntry=False, **given))
    expected = tomllib.loads(SETTINGS)
    kubernetes = expected["settings"]["kubernetes"]
    kubernetes |= {"api-server": given["endpoint"], "cluster-certificate": AWKWARD}
    kubernetes["node-labels"]["a.b/c"] = "d"
    assert tomllib.loads(fleet.user_data()) == expected
    assert scene.proxy.find("eks:*") == []


def test_nodes_go_before_their_cluster(scene, bivy, proxy):
    scene.create(JOINED)
    assert len(scene.items("instance")) == 2
    made = len(proxy.mutations)
    bivy.run("destroy", "-f", JOINED)
    scene.assert_empty()
    first = sorted(call.action for call in proxy.mutations[made:][:4])
    assert first == ["DeleteAccessEntry", "TagResource", "TerminateInstances", "TerminateInstances"]


def test_each_providers_sweep_sees_its_own_and_together_they_leave_nothing(scene, bivy):
    scene.create(JOINED, "--label", "suite=nodes")
    cluster, nodes = scene.uid(NAME), scene.uid(NODES)
    scene.lose_state()
    for sweep, uid, other in ((SWEEP, cluster, nodes), (SWEEP_EC2, nodes, cluster)):
        (group,) = bivy.json(*sweep)
        assert group["uid"] == uid
        foreign = {item.id for item in scene.account.inventory() if item.tags.get(UID) == other}
        assert foreign.isdisjoint(part["id"] for part in group["parts"])
    scene.sweep("--provider", "ec2", "-l", "suite=nodes", "--delete")
    scene.assert_empty()


def test_a_sweep_for_eks_names_the_nodes_in_its_way_and_leaves_them(scene, bivy, proxy):
    scene.create(JOINED)
    cluster, nodes = scene.uid(NAME), scene.uid(NODES)
    theirs = {item: tags for item, tags in scene.snapshot().items() if tags.get(UID) == nodes}
    scene.lose_state()
    made = len(proxy.mutations)
    blocked = bivy.spawn("sweep", "--provider", "eks", "--uid", cluster, "--delete")
    scene.wait_for(
        blocked, lambda: all(i.id in blocked.log for i in theirs if i.kind == "instance")
    )
    scene.assert_untouched(theirs, since=made)
    bivy.run(*SWEEP_EC2, "--uid", nodes, "--delete")
    blocked.finish()
    scene.assert_empty()
