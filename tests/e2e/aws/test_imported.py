"""eksctl and TestSys files through create and destroy."""

import base64
import json
import re
import time

import pytest

from aws.samples import EKS_AND_EC2, filled_sample
from aws.scene import EXPIRES, HOUR, UID
from awslab import INSTANT, Hold, census
from harness import EXAMPLES, PROGRAM, timestamp

EKSCTL = EXAMPLES / "eksctl.yaml"
TESTSYS = EXAMPLES / "testsys.yaml"
REGION = "us-west-2"
"""That of both examples."""
SECOND = "--state=second"


@pytest.fixture
def strict():
    return INSTANT


@pytest.fixture
def tags(account):
    """Everything in a region, with its tags."""
    return lambda region=REGION: {i: i.tags for i in account.inventory(region, wide=True)}


def user_data(parameters):
    return base64.b64decode(parameters.get("UserData", "")).decode()


def test_an_eksctl_file_makes_the_cluster_that_it_describes(scene, bivy, account, tags):
    scene.create(EKSCTL)
    (cluster,) = scene.accepted("CreateCluster")
    assert cluster.params["name"] == "checkout-tests"

    subnets = account.client("ec2", REGION).describe_subnets()["Subnets"]
    public = {subnet["SubnetId"] for subnet in subnets if subnet["MapPublicIpOnLaunch"]}
    groups = {c.params["nodegroupName"]: c.params for c in scene.accepted("CreateNodegroup")}
    assert set(groups["load"]["subnets"]) <= public
    assert public.isdisjoint(groups["services"]["subnets"])
    assert groups["load"]["scalingConfig"] == {"minSize": 1, "desiredSize": 1, "maxSize": 4}
    assert groups["load"]["capacityType"] == "SPOT"

    templates = [c.params["LaunchTemplateData"] for c in scene.accepted("CreateLaunchTemplate")]
    assert [each["BlockDeviceMappings"][0]["Ebs"]["VolumeSize"] for each in templates] == [80, 80]
    assert any('echo "${HOSTNAME} is a test node"' in user_data(each) for each in templates)

    ranges = sorted(each["CidrBlock"] for each in subnets if not each["DefaultForAz"])
    assert ranges == [f"192.168.{third}.0/19" for third in (0, 32, 64, 96)]
    names = {tag["Value"] for each in templates for tag in each["TagSpecifications"][0]["Tags"]}
    assert {"checkout-tests-load-Node", "checkout-tests-services-Node"} <= names
    addons = {call.params["addonName"] for call in scene.accepted("CreateAddon")}
    assert addons == {"vpc-cni", "kube-proxy", "coredns", "metrics-server"}

    bivy.run("destroy", "-f", EKSCTL)
    assert tags() == {}


def test_a_cluster_that_was_made_with_no_preset_stays_as_it_is(scene, bivy, proxy):
    """Release 0.1.0 wrote no preset, and made each group a managed one."""
    identity = (
        "{namespace: a, serviceAccountName: a, targetRoleARN: arn:aws:iam::111122223333:role/a}"
    )
    text = EKSCTL.read_text() + f"iam: {{podIdentityAssociations: [{identity}]}}"
    path = bivy.write(text.replace("managedNodeGroups:", "nodeGroups:"))
    (document,) = bivy.json("convert", "-f", path)
    del document["spec"]["config"]["preset"]
    for group in document["spec"]["config"]["nodeGroups"]:
        del group["selfManaged"]
    scene.create(bivy.write(json.dumps(document), "earlier.json"))
    proxy.calls.clear()
    scene.create(path)
    assert proxy.mutations == []


def test_a_group_whose_command_was_made_user_data_stays_as_it_is(scene, bivy, proxy):
    """Release 0.1.0 read an item of nodeGroups as it now reads one of managedNodeGroups."""
    group = {"name": "a", "amiFamily": "AmazonLinux2", "overrideBootstrapCommand": "join --now"}

    def file(key):
        metadata = {"name": "old", "region": REGION, "version": "1.32"}
        head = {"apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig", "metadata": metadata}
        return bivy.write(json.dumps(head | {key: [group]}))

    (document,) = bivy.json("convert", "-f", file("managedNodeGroups"))
    del document["spec"]["config"]["preset"]
    scene.create(bivy.write(json.dumps(document), "earlier.json"))
    proxy.calls.clear()
    scene.create(file("nodeGroups"))
    assert proxy.mutations == []


def test_gitops_runs_flux_in_the_new_cluster_if_it_is_installed(scene, bivy):
    flags = "{owner: 'a b; c', private: true}"
    path = bivy.write(
        EKSCTL.read_text() + f"gitops: {{flux: {{gitProvider: github, flags: {flags}}}}}"
    )
    without = {"PATH": f"{PROGRAM.parent}:{bivy.folder}/bin"}
    (bivy.folder / "bin").mkdir()
    (bivy.folder / "bin/sh").symlink_to("/bin/sh")
    assert "flux is not installed" in scene.create(path, env=without).stderr
    bivy.run("destroy", "-f", path)

    script = '#!/bin/sh\nread -r first < "$KUBECONFIG"\n'
    script += f'printf "%s\\n" "$first" "$@" > {bivy.folder}/ran'
    bivy.write(script, "bin/flux").chmod(0o755)
    scene.create(path, env=without)
    lines = (bivy.folder / "ran").read_text().splitlines()
    assert lines == ["apiVersion: v1", "bootstrap", "github", "--owner=a b; c", "--private=true"]


def test_testsys_references_resolve(scene, bivy, tags):
    scene.create(TESTSYS)
    cluster = bivy.json("outputs", "-n", "testsys", "nightly")
    assert base64.b64decode(cluster["encodedKubeconfig"]).decode() == cluster["kubeconfig"]
    instances = {item.id for item in tags() if item.kind == "instance"}
    assert set(bivy.json("outputs", "-n", "testsys", "nightly-nodes")["ids"]) == instances
    assert len(instances) == 2
    for call in scene.accepted("RunInstances"):
        for output in ("clusterName", "endpoint", "certificate", "clusterDnsIp"):
            assert f'"{cluster[output]}"' in user_data(call.params)
        assert cluster["clusterSg"] in str(call.params)
        assert cluster["iamInstanceProfileArn"] in str(call.params)
        assert any(subnet in str(call.params) for subnet in cluster["privateSubnetIds"])

    bivy.run("destroy", "-f", TESTSYS)
    assert tags() == {}


def test_a_second_run_of_one_file_harms_nothing_and_says_what_to_do(scene, bivy, tags):
    scene.create(EKSCTL)
    first = tags()
    assert "--unique-names" in scene.create(EKSCTL, SECOND, expect=1).stderr
    bivy.run("destroy", "-f", EKSCTL, SECOND)
    assert tags() == first

    scene.create(EKSCTL, SECOND, "--unique-names")
    uid = bivy.json("status", "checkout-tests", SECOND)["metadata"]["uid"]
    clusters = {item.id for item in tags() if item.kind == "cluster"}
    assert clusters == {"checkout-tests", f"checkout-tests-{uid[:12]}"}
    bivy.run("destroy", "-f", EKSCTL, SECOND)
    assert tags() == first


def test_of_two_runs_at_once_the_loser_takes_only_its_own(scene, bivy, proxy, tags):
    # Without logs, whose group would show the clash sooner, both runs get as far as the cluster.
    path = bivy.write(re.sub(r"cloudWatch:\n( .*\n)+", "", EKSCTL.read_text()))
    proxy.on_call = hold = Hold("CreateCluster")
    loser = bivy.spawn("create", "-f", path, SECOND)
    hold.wait()
    scene.create(path)
    uid = scene.uid("checkout-tests")
    winners = {item: marks for item, marks in tags().items() if marks.get(UID) == uid}

    hold.release()
    assert "--unique-names" in loser.finish(expect=1).stderr
    assert {item: marks for item, marks in tags().items() if UID in marks} == winners
    bivy.run("destroy", "-f", path)
    assert tags() == {}


@pytest.mark.shared_data
@pytest.mark.parametrize("name", EKS_AND_EC2)
@pytest.mark.sample(1)
def test_a_testsys_sample_leaves_nothing(scene, bivy, tags, name):
    path = filled_sample(bivy, name)
    scene.create(path)
    made = census(tags())
    assert (made["cluster"], made["instance"]) == (1, 2)
    bivy.run("destroy", "-f", path)
    assert tags() == {}


def test_an_eksctl_file_expires_and_runs_to_an_empty_account(scene, bivy):
    script = "bivy sweep --provider eks --scope region=us-west-2 -o json"
    result = bivy.run("run", "-f", EKSCTL, "--", "sh", "-c", script)
    assert json.loads(result.stdout)[0]["expires"] != "never"
    scene.assert_empty()

    scene.create(EKSCTL)
    (expires,) = scene.tag_values(EXPIRES)
    assert timestamp(expires) - time.time() == pytest.approx(24 * HOUR, abs=600)


def test_a_file_for_another_region_does_not_destroy_its_namesake(scene, bivy):
    scene.create(scene.manifest("demo", region=REGION))
    before = scene.snapshot()
    eksctl = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\n"
    eksctl += "metadata: {name: demo, region: %s}"
    for other in scene.manifest("demo", region="eu-west-1"), bivy.write(eksctl % "eu-west-1"):
        assert f"lives in {REGION}" in bivy.run("destroy", "-f", other, expect=2).stderr
    assert scene.snapshot() == before
    bivy.run("destroy", "-f", bivy.write(eksctl % REGION))
    scene.assert_empty()
