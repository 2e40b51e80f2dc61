"""What AWS would refuse is refused before the first mutating call, and by `plan --check`."""

import json
import re

import pytest

from aws.fleet import Fleet
from aws.scene import EXAMPLE, NAME
from awslab import ACCOUNT, INSTANT, AwsError, client, inject
from awslab.strict.images import ARM_IMAGE, X86_IMAGE
from harness import EXAMPLES

OTHER_ROLE = "arn:aws:iam::111122223333:role/theirs"
MISSING_ROLE = f"arn:aws:iam::{ACCOUNT}:role/missing"
FAR_KEY = f"arn:aws:kms:eu-west-1:{ACCOUNT}:key/1"


@pytest.fixture
def strict():
    return INSTANT


@pytest.fixture(scope="session")
def offerings(moto):
    """The letters of the zones that offer each instance type."""
    zones = {}
    reply = client("ec2", moto.endpoint).describe_instance_type_offerings(
        LocationType="availability-zone"
    )
    for each in reply["InstanceTypeOfferings"]:
        zones.setdefault(each["InstanceType"], set()).add(each["Location"][-1])
    return {kind: "".join(sorted(letters)) for kind, letters in zones.items()}


@pytest.fixture(scope="session")
def not_in_a(offerings):
    """An instance type that the first zone lacks, and the letters of the zones that have it."""
    return min((kind, at) for kind, at in offerings.items() if len(at) > 1 and "a" not in at)


def group(**fields):
    return {"nodeGroups": [{"name": "a", **fields}]}


def entry(principal, **fields):
    return {"access": {"entries": [{"principalArn": principal, **fields}]}}


def addon(**fields):
    return {"addons": [{"name": "vpc-cni", **fields}]}


def check(scene, manifest, expect=0):
    return scene.bivy.run("plan", "--check", "-f", manifest, expect=expect).stderr


def assert_refused(scene, manifest, field, words):
    said = check(scene, manifest, expect=2)
    where = rf"{manifest.name}:\d+.* spec\.config\.{re.escape(field)}: .*{re.escape(words)}"
    assert re.search(where, said), said


def test_eks_configs_that_only_the_cloud_can_refuse(scene, proxy, stranger, not_in_a):
    control = stranger.role("control")
    first_zones = {"availabilityZones": ["us-west-2a", "us-west-2b"]}
    cases = [
        ({"version": "1.21"}, "version", "use one of 1.30"),
        ({"version": "1.33", "upgradePolicy": "standard"}, "upgradePolicy", "extended support"),
        ({"secretsKeyArn": FAR_KEY}, "secretsKeyArn", "eu-west-1"),
        ({"network": {"zones": 5}}, "network.zones", "only 4"),
        (
            {"network": {"availabilityZones": ["us-west-2a", "us-east-1a"]}},
            "network.availabilityZones",
            "us-east-1a is not a zone",
        ),
        (group(instanceTypes=["m5.lage"]), "nodeGroups[0].instanceTypes", "no instance type"),
        (
            group(instanceTypes=[not_in_a[0]]) | {"network": first_zones},
            "nodeGroups[0].instanceTypes",
            "not offered in us-west-2a",
        ),
        (
            group(instanceTypes=["u-6tb1.112xlarge"], spot=True),
            "nodeGroups[0].instanceTypes",
            "no spot",
        ),
        (group(efa=True), "nodeGroups[0].instanceTypes", "has no EFA"),
        (
            group(efa=True, instanceTypes=["p4d.24xlarge"], private=False),
            "nodeGroups[0].instanceTypes",
            "several network cards",
        ),
        (group(placementGroup="lost"), "nodeGroups[0].placementGroup", "no placement group"),
        ({"network": {"localZones": ["us-west-2-lax-1a"]}}, "network.localZones", "opt in"),
        (group(availabilityZones=["us-west-2z"]), "nodeGroups[0].availabilityZones", "not a zone"),
        (group(ami=ARM_IMAGE), "nodeGroups[0].instanceTypes", "the image is arm64"),
        (group(ami="ami-1"), "nodeGroups[0].ami", "sees no ami-1"),
        (group(ami=X86_IMAGE, volume={"size": 4}), "nodeGroups[0].volume.size", "8 GiB"),
        (group(volume={"kmsKey": FAR_KEY}), "nodeGroups[0].volume.kmsKey", "eu-west-1"),
        (group(amiFamily="AmazonLinux2"), "nodeGroups[0].amiFamily", "the cluster has 1.34"),
        (group(releaseVersion="1.30.4-20241024"), "nodeGroups[0].releaseVersion", "1.34"),
        (group(ssh={"keyName": "lost"}), "nodeGroups[0].ssh.keyName", "no key pair"),
        (group(launchTemplate={"id": "lt-1"}), "nodeGroups[0].launchTemplate", "no lt-1"),
        (group(role={"arn": control}), "nodeGroups[0].role.arn", "ec2.amazonaws.com"),
        ({"clusterRole": {"arn": MISSING_ROLE}}, "clusterRole.arn", "no role"),
        ({"nodeRole": {"arn": OTHER_ROLE}}, "nodeRole.arn", "account 111122223333"),
        ({"nodeRole": {"policies": ["Typo"]}}, "nodeRole.policies[0]", "no policy"),
        (addon(name="corednss"), "addons[0].name", "no add-on"),
        (addon(version="v1.0.0-eksbuild.1"), "addons[0].version", "v1.19.2-eksbuild.10"),
        (addon(configuration='{"enf": {}}'), "addons[0].configuration", "no setting enf"),
        (entry(MISSING_ROLE), "access.entries[0].principalArn", "no role"),
        (entry(OTHER_ROLE, type="EC2_LINUX"), "access.entries[0].principalArn", "STANDARD"),
        (
            entry(OTHER_ROLE, policies=[{"policy": "AmazonEKSReadPolicy"}]),
            "access.entries[0].policies[0].policy",
            "no access policy",
        ),
    ]
    for config, field, words in cases:
        assert_refused(scene, scene.manifest(**config), field, words)
    for config, field, _ in cases[::6]:
        assert f"{field}: " in scene.create(scene.manifest(**config), expect=1).stderr
    assert proxy.mutations == []


def test_the_creator_gets_no_second_entry(scene, proxy, stranger):
    role = stranger.role("operator", Path="/ci/")
    manifest = scene.manifest(assumeRole=role, **entry(role))
    assert_refused(scene, manifest, "access.entries[0].principalArn", "creatorAdmin")
    access = entry(role)["access"] | {"creatorAdmin": False}
    assert check(scene, scene.manifest(assumeRole=role, access=access)) == ""


def test_borrowed_networks_and_templates_that_eks_would_refuse(scene, proxy, stranger):
    vpc, other = stranger.vpc(), stranger.vpc()
    first, second, routed = (stranger.subnet(vpc, index) for index in range(3))
    table = stranger.ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    stranger.ec2.associate_route_table(RouteTableId=table, SubnetId=routed)
    stranger.ec2.create_route(
        RouteTableId=table, DestinationCidrBlock="0.0.0.0/0", GatewayId=stranger.gateway(vpc)
    )
    twin = stranger.ec2.create_subnet(
        VpcId=vpc, CidrBlock="10.0.9.0/24", AvailabilityZone="us-west-2a"
    )["Subnet"]["SubnetId"]
    far, far_group = stranger.subnet(other, 1), stranger.group(other)

    def using(name, data, **fields):
        made = stranger.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        return group(launchTemplate={"id": made["LaunchTemplate"]["LaunchTemplateId"]}, **fields)

    fargate = {"fargateProfiles": [{"name": "f", "selectors": [{"namespace": "a"}]}]}
    template, types = "nodeGroups[0].launchTemplate", "nodeGroups[0].instanceTypes"
    for network, config, field, words in [
        ({"subnetIds": [first, "subnet-1"]}, {}, "network", "no subnet-1"),
        ({"subnetIds": [first, twin]}, {}, "network", "two zones"),
        ({"subnetIds": [first, far]}, {}, "network", f"{far} is in {other}"),
        ({"securityGroupIds": [far_group]}, {}, "network.securityGroupIds", other),
        ({"serviceCidr": "10.0.128.0/20"}, {}, "network.serviceCidr", "overlaps 10.0.0.0/16"),
        ({"subnetIds": [first, routed]}, fargate, "fargateProfiles", routed),
        ({}, group(subnetIds=[far]), "nodeGroups[0].subnetIds", other),
        ({}, group(subnetIds=[routed]), "nodeGroups[0].subnetIds", "no public address"),
        ({}, group(securityGroupIds=["sg-1"]), "nodeGroups[0].securityGroupIds", "no sg-1"),
        ({}, using("one", {"IamInstanceProfile": {"Name": "p"}}), template, "instance profile"),
        ({}, using("two", {"ImageId": X86_IMAGE}, amiFamily="Bottlerocket"), template, "an image"),
        ({}, using("three", {"InstanceType": "m7g.large"}), types, "the image is x86_64"),
        ({}, using("four", {"InstanceType": "c5.large"}, instanceTypes=["m5.large"]), template, ""),
    ]:
        manifest = scene.manifest(network={"subnetIds": [first, second]} | network, **config)
        assert_refused(scene, manifest, field, words)
    manifest = scene.manifest(network={"subnetIds": [first, second]}, **group())
    assert "enableDnsHostnames off" in check(scene, manifest)


def test_ec2_configs_that_only_the_cloud_can_refuse(scene, proxy, stranger, not_in_a):
    fleet = Fleet(scene)
    far_group = stranger.group(stranger.vpc())
    stranger.iam.create_instance_profile(InstanceProfileName="p")
    node = {"instanceProfile": "p", "subnetIds": fleet.subnets}
    for config, field, words in [
        ({"instanceTypes": ["m5.lage"]}, "instanceTypes", "no instance type"),
        ({"instanceTypes": ["m7g.large"]}, "instanceTypes", "the image is x86_64"),
        ({"instanceTypes": [not_in_a[0]], "subnetIds": fleet.subnets[:1]}, "instanceTypes", ""),
        ({"ami": "ami-1"}, "ami", "sees no ami-1"),
        ({"volumes": [{"size": 4}]}, "volumes[0].size", "8 GiB"),
        ({"volumes": [{"device": "/dev/xvda", "type": "st1"}]}, "volumes[0].type", "cannot boot"),
        ({"subnetIds": ["subnet-1"]}, "subnetIds", "no subnet-1"),
        ({"subnetIds": fleet.subnets, "securityGroups": [far_group]}, "securityGroups", "is in"),
        ({"keyName": "lost"}, "keyName", "no key pair"),
        ({"instanceProfile": "lost"}, "instanceProfile", "no instance profile"),
        (node | {"cluster": {"name": "lost", "family": "al2023"}}, "cluster.name", "no cluster"),
    ]:
        assert_refused(scene, fleet.manifest(**config), field, words)
    scene.create(fleet.manifest(instanceTypes=["m5.lage"]), expect=1)
    assert proxy.mutations == []


def test_a_launch_passes_over_types_that_cannot_work(scene):
    fleet = Fleet(scene)
    types = ["c5.large", "m7g.large", "m5.large"]
    scene.proxy.configure(no_capacity=["c5.large *"])
    assert "m7g.large is arm64" in scene.create(fleet.manifest(instanceTypes=types)).stderr
    assert [kind for kind, _ in fleet.launches()] == types


def test_a_launch_waits_for_a_key_pair_that_is_just_appearing(scene, proxy, stranger):
    def hook(call, phase):
        if phase == "after" and call.action == "DescribeKeyPairs":
            proxy.on_call = None
            stranger.ec2.create_key_pair(KeyName="new")

    proxy.on_call = hook
    scene.create(Fleet(scene).manifest(keyName="new"))
    assert len(proxy.find("DescribeKeyPairs")) == 2


def zones_of(scene):
    subnets = scene.account.client("ec2").describe_subnets()["Subnets"]
    return "".join(sorted({s["AvailabilityZone"][-1] for s in subnets if not s["DefaultForAz"]}))


def test_zones_are_picked_by_the_offerings_and_then_kept(scene, proxy, not_in_a):
    kind, offered = not_in_a
    # A read that fails for a while must not decide the zones.
    proxy.on_call = inject("*Offerings", AwsError("Unavailable", "", 503), times=6)
    manifest = scene.manifest(network={"nat": "single"}, **group(instanceTypes=[kind]))
    scene.create(manifest)
    assert zones_of(scene) == offered[:2]

    proxy.calls.clear()
    proxy.configure(denied=["*Offerings"])
    scene.create(manifest)
    proxy.configure(denied=[])
    scene.create(scene.manifest(network={"nat": "single"}, **group()), "--replace")
    assert [call.action for call in proxy.mutations] == ["DeleteNodegroup", "CreateNodegroup"]
    scene.assert_destroys()


def test_the_network_takes_the_zones_that_groups_name(scene):
    scene.create(scene.manifest(**group(availabilityZones=["us-west-2d"])))
    assert zones_of(scene) == "ad"


def test_a_repeated_create_is_refused_only_for_what_has_changed(scene, proxy, stranger):
    stranger.ec2.create_key_pair(KeyName="mine")
    nodes = group(ssh={"keyName": "mine"})
    fleet = Fleet(scene)
    scene.create(scene.manifest(**nodes))
    scene.create(fleet.manifest(keyName="mine"))
    stranger.ec2.delete_key_pair(KeyName="mine")
    proxy.calls.clear()
    assert "could not be made again" in scene.create(scene.manifest(**nodes)).stderr
    assert "could not be made again" in scene.create(fleet.manifest(keyName="mine")).stderr

    for changed, words in [
        (lambda: scene.manifest(version="1.99", **nodes), "no version 1.99"),
        (lambda: scene.manifest(**group(instanceTypes=["m5.lage"])), "no instance type"),
        (lambda: fleet.manifest(ami="ami-1"), "sees no ami-1"),
    ]:
        assert words in scene.create(changed(), "--replace", expect=3).stderr
    assert proxy.mutations == []
    scene.create(scene.manifest(**nodes))
    assert scene.phase() == "Ready"


def test_a_check_that_gets_no_answer_is_a_warning(scene, proxy):
    proxy.on_call = inject("DescribeClusterVersions", AwsError("Unavailable", "", 503), times=1000)
    said = scene.create(scene.manifest(version="1.35"), "--timeout=60s").stderr
    assert "version could not be checked" in said


def test_a_check_that_is_denied_is_a_warning(scene, proxy):
    proxy.configure(denied=["*InstanceType*", "DescribeClusterVersions", "service-quotas:*"])
    manifest = scene.manifest(version="1.35", **group())
    assert "the quota of VPCs: could not be checked" in check(scene, manifest)
    said = scene.create(manifest).stderr
    assert "version could not be checked" in said
    assert "instanceTypes could not be checked" in said


def test_extended_support_gets_a_warning_and_the_examples_none(scene):
    assert "six times" in check(scene, scene.manifest(version="1.33"))
    for name in ("eks", "eks-full", "eksctl", "ec2"):
        assert check(scene, EXAMPLES / f"{name}.yaml") == ""
    assert "outputs that it uses" in check(scene, EXAMPLES / "ec2-nodes.yaml")


def test_what_a_dependency_will_make_is_not_held_against_its_dependent(scene, bivy):
    first = json.loads(scene.manifest("first", clusterName="demo").read_text())
    found = scene.manifest(
        spec={"dependsOn": ["first"]}, clusterName="demo", creationPolicy="never"
    )
    both = bivy.write(f"{json.dumps(first)}\n---\n{found.read_text()}")
    assert f"{NAME}: fails its check for now" in check(scene, both)


def test_a_check_fails_for_each_quota_that_has_no_room(scene, proxy, stranger):
    request = stranger.cluster_request()
    stranger.eks.create_cluster(**request)
    subnet = request["resourcesVpcConfig"]["subnetIds"][0]
    stranger.gateway(scene.only("vpc").id)
    stranger.nat(subnet, stranger.address())
    stranger.instance(subnet, InstanceType="c5.xlarge")
    # The account's default VPC counts too.
    for name, words, used, needed in [
        ("Vpcs", "VPCs", 2, 1),
        ("Addresses", "Elastic IP addresses", 1, 1),
        ("InternetGateways", "internet gateways", 1, 1),
        ("NatGateways", "NAT gateways in us-west-2a", 1, 1),
        ("Clusters", "EKS clusters", 1, 1),
        ("Vcpus", "on-demand vCPUs of standard instances", 4, 4),
    ]:
        proxy.configure(quotas={name: used + needed - 1})
        assert f"{words} has no room: {used} of" in check(scene, EXAMPLE, expect=2)
        proxy.configure(quotas={name: used + needed})
        assert check(scene, EXAMPLE) == ""


def test_a_create_stops_at_a_quota_that_its_nodes_alone_exceed(scene, proxy):
    proxy.configure(quotas={"GpuVcpus": 0, "SpotVcpus": 1})
    gpus = scene.manifest(**group(instanceTypes=["g4dn.xlarge"]))
    assert "is 0, and a create needs 8" in scene.create(gpus, expect=1).stderr
    assert "L-34B43A08" in scene.create(Fleet(scene).manifest(spot=True), expect=1).stderr
    assert proxy.mutations == []
