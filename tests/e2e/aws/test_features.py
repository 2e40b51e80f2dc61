"""What the eks provider asks of AWS for its rarer fields, and their crash sweep."""

import base64
import json
import random
from collections import Counter

import pytest

from aws import policies, test_crashes, test_eks_crashes
from aws.features import IN_AWS, assert_nothing_left
from aws.scene import NAME, UID
from aws.workloads import Workloads, everything
from awslab import AwsError, Strict, duplicates, inject

CREATE_CALLS = {
    "nodes": {"CreateAutoScalingGroup": 1, "EnableMetricsCollection": 1, "CreatePlacementGroup": 1}
    | {"CreateInstanceProfile": 4, "CreateRole": 3, "CreateAccessEntry": 1}
    | {"AuthorizeSecurityGroupEgress": 1, "ModifySubnetAttribute": 6},
    "ipv6": {"CreateEgressOnlyInternetGateway": 1, "CreateRoute": 4, "CreateVpc": 1},
    "isolated": {"CreateVpcEndpoint": 5},
    "extensions": {"CreateCapability": 1, "AssociateIdentityProviderConfig": 1, "CreateCluster": 1}
    | {"AssociateAccessPolicy": 1, "CreateAccessEntry": 1, "AuthorizeSecurityGroupIngress": 1},
}
DESTROY_CALLS = {
    "nodes": {"DeleteAutoScalingGroup": 1, "DisableMetricsCollection": 1, "DeletePlacementGroup": 1}
    | {"DeleteInstanceProfile": 4, "DeleteRole": 3, "DeleteAccessEntry": 1},
    "ipv6": {"DeleteEgressOnlyInternetGateway": 1},
    "isolated": {"DeleteVpcEndpoints": 5},
    "extensions": {"DeleteCapability": 1, "DisassociateAccessPolicy": 1}
    | {"RevokeSecurityGroupIngress": 1},
}
DESTROY = ("destroy", NAME)

crash = test_crashes.crash


def pytest_generate_tests(metafunc):
    for argument, tables in (("create_point", CREATE_CALLS), ("destroy_point", DESTROY_CALLS)):
        if argument not in metafunc.fixturenames:
            continue
        cases = [
            pytest.param(name, (nth, phase, action), id=f"{name}-{phase}-{action}-{nth}")
            for name, calls in tables.items()
            for action, count in calls.items()
            for nth in range(1, count + 1)
            for phase in ("before", "after")
        ]
        if not metafunc.config.getoption("full"):
            seed = f"{metafunc.config.getoption('seed')} {metafunc.function.__name__}"
            cases = random.Random(seed).sample(cases, 1)
        metafunc.parametrize(("name", argument), cases)


@pytest.fixture
def strict():
    """A refused create would take the place of the one that the kill is meant for."""
    return Strict(role_propagation=0)


def params(scene, action):
    (call,) = scene.accepted(action)
    return call.params


def templates(scene):
    """The data of each launch template, by its group's name."""
    return {
        next(t["Value"] for t in each["TagSpecifications"][0]["Tags"] if t["Key"].endswith("/part"))
        .removeprefix("nodes-")
        .removesuffix(".template"): each["LaunchTemplateData"]
        for each in (call.params for call in scene.accepted("CreateLaunchTemplate"))
    }


def user_data(template):
    return base64.b64decode(template["UserData"]).decode()


def check_nodes(scene):
    group = params(scene, "CreateAutoScalingGroup")
    policy = group["MixedInstancesPolicy"]
    assert policy["InstancesDistribution"] == {"OnDemandPercentageAboveBaseCapacity": 50}
    assert len(policy["LaunchTemplate"]["Overrides"]) == 2
    tags = {tag["Key"]: tag["Value"] for tag in group["Tags"]}
    assert tags["k8s.io/cluster-autoscaler/node-template/label/pool"] == "mixed"
    entry = params(scene, "CreateAccessEntry")
    assert (entry["type"], entry["principalArn"].endswith(":role/chosen")) == ("EC2_LINUX", True)

    mixed, fast = templates(scene)["mixed"], templates(scene)["fast"]
    for text in scene.bivy.json("outputs", NAME, "endpoint"), "pool=mixed", '"maxPods":20':
        assert text in user_data(mixed)
    assert mixed["MetadataOptions"]["HttpPutResponseHopLimit"] == 1
    assert [disk["DeviceName"] for disk in mixed["BlockDeviceMappings"]] == ["/dev/sdf"]
    assert fast["NetworkInterfaces"][0]["InterfaceType"] == "efa"
    assert fast["Placement"]["GroupName"] == params(scene, "CreatePlacementGroup")["GroupName"]
    assert len(params(scene, "CreateNodegroup")["subnets"]) == 1


def check_ipv6(scene):
    assert params(scene, "CreateCluster")["kubernetesNetworkConfig"] == {"ipFamily": "ipv6"}
    assert len({call.params["Ipv6CidrBlock"] for call in scene.accepted("CreateSubnet")}) == 4
    assert sum(item.id.endswith("/::/0") for item in scene.items("route")) == 2
    assert "ec2:AssignIpv6Addresses" in params(scene, "PutRolePolicy")["PolicyDocument"]
    assert scene.bivy.json("outputs", NAME, "clusterDnsIp") == "fd12:3456:789a::a"


def check_isolated(scene):
    assert scene.items("internet-gateway") == scene.items("nat-gateway") == []
    services = {call.params["ServiceName"] for call in scene.accepted("CreateVpcEndpoint")}
    wanted = ("ec2", "ecr.api", "ecr.dkr", "s3", "sts")
    assert services == {f"com.amazonaws.us-west-2.{name}" for name in wanted}
    assert params(scene, "CreateCluster")["resourcesVpcConfig"]["endpointPrivateAccess"]


def check_extensions(scene):
    cluster = params(scene, "CreateCluster")
    assert cluster["computeConfig"]["nodePools"] == ["general-purpose", "system"]
    assert cluster["computeConfig"]["nodeRoleArn"].endswith(
        f":role/bivy-{scene.uid()[:12]}-auto-role"
    )
    assert (
        cluster["resourcesVpcConfig"]["subnetIds"]
        == scene.bivy.json("outputs", NAME)["publicSubnetIds"]
    )
    assert cluster["bootstrapSelfManagedAddons"] is False
    assert cluster["remoteNetworkConfig"] == {"remoteNodeNetworks": [{"cidrs": ["172.16.0.0/16"]}]}
    assert params(scene, "AssociateIdentityProviderConfig")["oidc"]["clientId"] == "a"
    role = params(scene, "CreateCapability")["roleArn"]
    assert params(scene, "AssociateAccessPolicy")["principalArn"] == role


@pytest.mark.parametrize("check", [check_nodes, check_ipv6, check_isolated, check_extensions])
def test_a_config_is_made_retagged_and_removed_by_the_calls_of_the_sweep(scene, proxy, check):
    name = check.__name__.removeprefix("check_")

    def assert_calls(table, known):
        calls = Counter(call.action for call in proxy.mutations if call.status == 200)
        policies.assert_allows("eks", proxy.calls)
        assert {a: n for a, n in calls.items() if a in table or a not in known} == table

    scene.create(scene.manifest(**IN_AWS[name]))
    check(scene)
    assert_calls(CREATE_CALLS[name], test_eks_crashes.CREATE_CALLS)

    proxy.calls.clear()
    scene.create(scene.manifest(**IN_AWS[name]))
    assert proxy.mutations == []
    scene.create(scene.manifest(**IN_AWS[name], tags={"team": "a"}))
    assert scene.bivy.json("status", NAME, "--refresh")["status"]["drift"] == []
    policies.assert_allows("eks", proxy.calls)

    proxy.calls.clear()
    scene.bivy.run(*DESTROY)
    assert_calls(DESTROY_CALLS[name], [*test_eks_crashes.DESTROY_CALLS, "ModifySubnetAttribute"])
    assert_nothing_left(scene)


@pytest.mark.parametrize(
    ("group", "parameter", "text"),
    [
        ({"amiFamily": "Ubuntu2404"}, "canonical/ubuntu/eks/24.04/1.34/", "/etc/eks/bootstrap.sh"),
        (
            {"amiFamily": "WindowsServer2022CoreContainer", "selfManaged": {}},
            "Windows_Server-2022-English-Core-EKS_Optimized-1.34/",
            "Start-EKSBootstrap.ps1",
        ),
    ],
)
def test_an_image_that_eks_does_not_manage_joins_by_itself(scene, group, parameter, text):
    scene.create(scene.manifest(nodeGroups=[{"name": "a", **group}]))
    assert parameter in scene.accepted("GetParameter")[-1].params["Name"]
    assert text in user_data(templates(scene)["a"])


def test_a_windows_group_gets_its_image_its_role_and_addresses_for_its_pods(scene):
    groups = [{"name": "a"}, {"name": "b", "amiFamily": "WindowsServer2022FullContainer"}]
    scene.create(scene.manifest(nodeGroups=groups))
    made = {call.params["nodegroupName"]: call.params for call in scene.accepted("CreateNodegroup")}
    assert made["b"]["amiType"] == "WINDOWS_FULL_2022_x86_64"
    assert made["a"]["nodeRole"] != made["b"]["nodeRole"]
    settings = json.loads(params(scene, "CreateAddon")["configurationValues"])
    assert settings == {"enableWindowsIpam": "true"}


def test_a_selector_picks_types_that_match_and_keeps_them(scene, proxy, account):
    manifest = scene.manifest(
        nodeGroups=[{"name": "a", "instanceSelector": {"vcpus": 2, "memoryMiB": 4096}}]
    )
    scene.create(manifest)
    chosen = params(scene, "CreateNodegroup")["instanceTypes"]
    assert "t3.medium" in chosen
    for each in account.client("ec2").describe_instance_types(InstanceTypes=chosen)[
        "InstanceTypes"
    ]:
        assert (each["VCpuInfo"]["DefaultVCpus"], each["MemoryInfo"]["SizeInMiB"]) == (2, 4096)
    proxy.calls.clear()
    scene.create(manifest)
    assert proxy.mutations == []


def test_a_strangers_role_of_the_chosen_name_is_never_touched(scene, proxy, stranger):
    manifest = scene.manifest(nodeRole={"name": "chosen"})

    def take_the_name(call, phase):
        if phase == "before" and call.params.get("RoleName") == "chosen" and call.mutating:
            proxy.on_call = None
            stranger.role("chosen", "ec2")

    proxy.on_call = take_the_name
    assert "--unique-names" in scene.create(manifest, expect=1).stderr
    assert [(item.id, UID in item.tags) for item in everything(scene)] == [("chosen", False)]

    proxy.calls.clear()
    assert "someone else's" in scene.create(manifest, expect=1).stderr
    assert proxy.mutations == []


@pytest.mark.parametrize("loses_state", [False, True])
def test_a_volume_on_a_node_of_auto_mode_goes_after_the_cluster(scene, loses_state):
    scene.create(scene.manifest(autoMode={}, clusterName="chosen"))
    inside, uid = Workloads(scene, "chosen"), scene.uid()
    node = inside.node(inside.tags | {"eks:kubernetes-node-pool-name": "system"})
    volume = inside.volume()
    scene.proxy.advance(1)
    inside.ec2.attach_volume(VolumeId=volume, InstanceId=node, Device="/dev/sdf")
    if loses_state:
        scene.lose_state()
        scene.sweep("--uid", uid, "--delete")
    else:
        scene.bivy.run(*DESTROY)
    assert scene.proxy.find("TerminateInstances") == []
    assert_nothing_left(scene)


def test_a_capability_waits_for_its_new_role_to_reach_eks(scene, proxy):
    early = AwsError(
        "InvalidParameterException", "The trust policy for the provided role is invalid"
    )
    proxy.on_call = inject("CreateCapability", early)
    scene.create(scene.manifest(capabilities=IN_AWS["extensions"]["capabilities"]))
    assert [call.status for call in proxy.find("CreateCapability")] == [400, 200]


def test_an_identity_provider_can_be_dropped_alone(scene):
    scene.create(scene.manifest(access=IN_AWS["extensions"]["access"]))
    scene.create(scene.manifest(), "--replace")
    assert len(scene.accepted("DisassociateIdentityProviderConfig")) == 1


def create_of(scene, name):
    return "create", "-f", scene.manifest(**IN_AWS[name])


def test_killed_create_resumes(scene, crash, name, create_point):
    crash(create_point, create_of(scene, name))
    scene.bivy.run(*create_of(scene, name))
    assert duplicates(everything(scene)) == []
    scene.bivy.run(*DESTROY)
    assert_nothing_left(scene)


def test_killed_create_is_destroyed(scene, crash, name, create_point):
    crash(create_point, create_of(scene, name))
    scene.bivy.run(*DESTROY)
    assert_nothing_left(scene)


def test_killed_create_is_swept_with_the_state_lost(scene, crash, name, create_point):
    crash(create_point, create_of(scene, name))
    uid = scene.uid()
    scene.lose_state()
    scene.sweep("--uid", uid, "--delete")
    assert_nothing_left(scene)


def test_killed_destroy_is_swept_with_the_state_lost(scene, crash, name, destroy_point):
    scene.bivy.run(*create_of(scene, name))
    uid = scene.uid()
    crash(destroy_point, DESTROY)
    scene.lose_state()
    scene.sweep("--uid", uid, "--delete")
    assert_nothing_left(scene)


def test_killed_destroy_is_finished(scene, crash, name, destroy_point):
    scene.bivy.run(*create_of(scene, name))
    crash(destroy_point, DESTROY)
    scene.bivy.run(*DESTROY)
    assert_nothing_left(scene)
