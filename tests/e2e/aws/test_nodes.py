"""Creates that AWS accepts, but whose nodes or add-ons would not work."""

import base64
import json
import tomllib

import pytest

from aws.fleet import Fleet
from aws.scene import HOUR
from awslab import INSTANT, client

CNI_IDENTITY = {
    "namespace": "kube-system",
    "serviceAccount": "aws-node",
    "role": {"policies": ["AmazonEKS_CNI_Policy"]},
}


@pytest.fixture
def strict():
    return INSTANT


def order(scene, pattern):
    return [call.params.get("addonName", call.action) for call in scene.accepted(pattern)]


def test_an_account_may_put_tags_in_the_metadata_service(scene, proxy):
    client("ec2", proxy.endpoint).modify_instance_metadata_defaults(InstanceMetadataTags="enabled")
    scene.create(Fleet(scene).manifest())
    scene.create(scene.manifest(nodeGroups=[{"name": "a"}]))
    assert len(scene.accepted("RunInstances") + scene.accepted("CreateNodegroup")) == 2


def test_what_the_cni_needs_comes_before_the_nodes_and_goes_after_them(scene):
    config = {"addons": [{"name": "vpc-cni"}], "podIdentities": [CNI_IDENTITY]}
    scene.create(scene.manifest(nodeGroups=[{"name": "a"}], **config))
    needed = {"vpc-cni", "eks-pod-identity-agent"}
    _, *before, last = order(scene, "eks:Create*")
    assert (set(before), last) == (needed | {"CreatePodIdentityAssociation"}, "CreateNodegroup")
    scene.assert_destroys()
    first, *after, _ = order(scene, "eks:Delete*")
    assert (first, set(after)) == ("DeleteNodegroup", needed | {"DeletePodIdentityAssociation"})


def test_an_addon_is_not_waited_for_while_every_group_is_empty(scene):
    empty = {"name": "a", "desired": 0, "min": 0, "max": 2}
    spec = {"timeout": "30s"}
    scene.create(scene.manifest(spec=spec, addons=[{"name": "coredns"}], nodeGroups=[empty]))
    assert scene.phase() == "Ready"


def test_an_addon_gets_the_credentials_of_a_plain_groups_role(scene):
    config = {"addons": [{"name": "aws-ebs-csi-driver"}], "nodeGroups": [{"name": "a"}]}
    scene.create(scene.manifest(spec={"timeout": "30s"}, **config))
    assert scene.phase() == "Ready"


def test_addons_that_nodes_need_keep_running_while_the_nodes_drain(scene):
    needed = {"vpc-cni", "kube-proxy", "coredns", "aws-ebs-csi-driver"}
    addons = [{"name": name} for name in (*needed, "metrics-server")]
    scene.create(scene.manifest(addons=addons, nodeGroups=[{"name": "a"}]))
    scene.assert_destroys()
    calls = scene.accepted("DeleteAddon")
    assert {call.params["addonName"] for call in calls if call.params.get("preserve")} == needed


def test_the_efs_drivers_role_trusts_its_node_account_too(scene):
    driver = {"name": "aws-efs-csi-driver", "role": {}}
    scene.create(scene.manifest(oidcProvider=True, addons=[driver]))
    documents = (call.params["AssumeRolePolicyDocument"] for call in scene.accepted("CreateRole"))
    (trust,) = (json.loads(each) for each in documents if "Federated" in each)
    patterns = trust["Statement"][0]["Condition"]["StringLike"].values()
    assert "system:serviceaccount:kube-system:efs-csi-*" in patterns


def test_bottlerocket_settings_keep_to_the_toml_that_eks_supports(scene):
    settings = {
        "motd": 'say "hi"',
        "kernel": {"sysctl": {"vm.max_map_count": "1"}},
        "container-registry": {"mirrors": [{"registry": "a.b", "endpoint": ["c"]}]},
        "pki": {"a.b": {"trusted": True, "data": "\n\"it's\"\n\\'"}},
    }
    group = {"name": "a", "amiFamily": "Bottlerocket", "bottlerocket": settings}
    scene.create(scene.manifest(nodeGroups=[group]))
    (call,) = scene.accepted("CreateLaunchTemplate")
    text = base64.b64decode(call.params["LaunchTemplateData"]["UserData"]).decode()
    assert tomllib.loads(text) == {"settings": settings}


def test_roles_are_named_without_their_path_where_aws_auth_maps_them(scene, proxy, stranger):
    borrowed = stranger.role("theirs", "ec2", Path="/team/")
    theirs = scene.account.inventory()
    manifest = scene.manifest(
        network={"nat": "single"},
        access={"mode": "CONFIG_MAP"},
        nodeGroups=[{"name": "a"}, {"name": "b", "role": {"arn": borrowed}}],
        fargateProfiles=[{"name": "f", "selectors": [{"namespace": "a"}]}],
    )
    scene.create(manifest)
    calls = scene.accepted("CreateNodegroup") + scene.accepted("CreateFargateProfile")
    arns = [call.params.get("nodeRole") or call.params["podExecutionRoleArn"] for call in calls]
    assert [arn.count("/") for arn in arns] == [1, 1, 1]
    proxy.calls.clear()
    scene.create(manifest)
    assert proxy.mutations == []
    scene.assert_destroys(leaving=theirs, env={"BIVY_SETTLE": f"{HOUR}s"})


def test_a_shared_role_always_has_a_group_while_another_is_replaced(scene, proxy):
    """EKS unmaps a role only when it deletes the last managed group that has it."""

    def manifest(kind):
        return scene.manifest(nodeGroups=[{"name": "a", "instanceTypes": [kind]}, {"name": "b"}])

    scene.create(manifest("m5.large"))
    assert len({call.params["nodeRole"] for call in scene.accepted("CreateNodegroup")}) == 1
    proxy.calls.clear()
    scene.create(manifest("c5.large"), "--replace")
    changes = [(call.action, call.params.get("nodegroupName")) for call in proxy.mutations]
    assert changes == [("DeleteNodegroup", "a"), ("CreateNodegroup", "a")]
