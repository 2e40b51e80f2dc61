"""What each setting of the eks provider comes to in AWS."""

import base64
import email
import json
import tomllib

import pytest

from aws.scene import EXPIRES, NAME, UID
from aws.workloads import assert_destroys, everything, listed, strangers_network
from awslab import ACCOUNT, INSTANT, Hold, Issue
from awslab.strict.images import X86_IMAGE
from harness import EXAMPLES

LOGS = {"types": ["api"]}
LOG_GROUP = "/aws/eks/demo/cluster"


@pytest.fixture
def strict():
    return INSTANT


def sent(scene, action, **fields):
    """The parameters of the one accepted call that has these fields."""
    (params,) = [c.params for c in scene.accepted(action) if fields.items() <= c.params.items()]
    return params


def template_of(scene, group):
    template = sent(scene, "CreateNodegroup", nodegroupName=group)["launchTemplate"]
    (version,) = scene.account.client("ec2").describe_launch_template_versions(
        LaunchTemplateId=template["id"], Versions=[template["version"]]
    )["LaunchTemplateVersions"]
    return version["LaunchTemplateData"]


def user_data_of(scene, group):
    return base64.b64decode(template_of(scene, group)["UserData"]).decode()


def mime_parts(text):
    parts = email.message_from_string(text).get_payload()
    return [(part.get_content_type(), part.get_payload()) for part in parts]


def trust_of(scene, arn):
    role = sent(scene, "CreateRole", RoleName=arn.rpartition("/")[2])
    return json.loads(role["AssumeRolePolicyDocument"])["Statement"][0]


def test_the_widest_example_asks_aws_for_what_it_says(scene, proxy):
    scene.create(EXAMPLES / "eks-full.yaml")
    outputs = scene.bivy.json("outputs", NAME)
    cluster = sent(scene, "CreateCluster")
    assert cluster["resourcesVpcConfig"] == {
        "subnetIds": outputs["publicSubnetIds"] + outputs["privateSubnetIds"],
        "endpointPublicAccess": True,
        "endpointPrivateAccess": True,
    }
    assert cluster["logging"] == {"clusterLogging": [{"types": ["api", "audit"], "enabled": True}]}
    assert cluster["upgradePolicy"] == {"supportType": "STANDARD"}
    assert sent(scene, "PutRetentionPolicy")["retentionInDays"] == 7

    general, template = (
        sent(scene, "CreateNodegroup", capacityType="SPOT"),
        template_of(scene, "general"),
    )
    assert general["labels"] == {"pool": "general"}
    assert general["scalingConfig"] == {"minSize": 1, "desiredSize": 2, "maxSize": 4}
    volume = {"VolumeSize": 50, "VolumeType": "gp3", "Throughput": 250, "Encrypted": True}
    assert volume.items() <= template["BlockDeviceMappings"][0]["Ebs"].items()
    assert template["KeyName"] == scene.only("key-pair").id
    rule = sent(scene, "AuthorizeSecurityGroupIngress")
    assert template["SecurityGroupIds"] == [rule["GroupId"], outputs["clusterSg"]]
    assert mime_parts(user_data_of(scene, "general")) == [
        ("text/x-shellscript", "#!/bin/bash\nset -e\nsysctl -w vm.max_map_count=262144")
    ]

    arm = sent(scene, "CreateNodegroup", amiType="BOTTLEROCKET_ARM_64")
    assert arm["subnets"] == outputs["privateSubnetIds"][1:]
    assert arm["taints"] == [{"key": "arch", "value": "arm64", "effect": "NO_SCHEDULE"}]
    settings = {"motd": "Hello", "kubernetes": {"max-pods": 58}}
    assert tomllib.loads(user_data_of(scene, "arm")) == {"settings": settings}

    driver = sent(scene, "CreateAddon", addonName="aws-ebs-csi-driver")
    assert driver["addonVersion"] == "v1.19.2-eksbuild.10"
    issuer = outputs["oidcIssuer"].removeprefix("https://")
    trust = trust_of(scene, driver["serviceAccountRoleArn"])
    assert trust["Principal"] == {"Federated": scene.only("oidc-provider").id}
    assert trust["Condition"]["StringEquals"] == {
        f"{issuer}:aud": "sts.amazonaws.com",
        f"{issuer}:sub": "system:serviceaccount:kube-system:ebs-csi-controller-sa",
    }
    assert sent(scene, "AssociateAccessPolicy")["accessScope"]["namespaces"] == ["default"]
    assert sent(scene, "CreateFargateProfile")["subnets"] == outputs["privateSubnetIds"]

    for call in proxy.mutations:
        words = json.dumps(call.params, default=str)
        assert (UID in words) == ('"team"' in words), call
    tags = {each["ResourceType"]: each["Tags"] for each in template["TagSpecifications"]}
    assert tags["instance"] == tags["volume"] == listed({"team": "storage"})

    scene.bivy.run("protect", NAME)
    assert "bivy.dev/hold" in sent(scene, "logs:TagResource")["tags"]
    scene.bivy.run("unprotect", NAME)
    assert sent(scene, "logs:UntagResource")["tagKeys"] == ["bivy.dev/hold"]
    assert "rift" not in scene.bivy.run("status", NAME, "--refresh").stdout
    assert_destroys(scene)


def test_settings_that_need_existing_objects_are_passed_on(scene, stranger):
    key, boundary = (
        f"arn:aws:kms:us-west-2:{ACCOUNT}:key/1",
        "arn:aws:iam::aws:policy/PowerUserAccess",
    )
    stranger.ec2.create_key_pair(KeyName="mine")
    theirs = everything(scene)
    group = {"name": "a", "volume": {"kmsKey": key}, "ssh": {"keyName": "mine"}, "role": {}}
    group |= {"updateConfig": {"maxUnavailable": 2}, "nodeRepair": {"enabled": True}}
    scene.create(
        scene.manifest(
            secretsKeyArn=key,
            permissionsBoundary=boundary,
            zonalShift=True,
            endpoint={"publicCidrs": ["128.0.0.0/2"]},
            controlPlaneTier="tier-xl",
            access={"mode": "API", "creatorAdmin": False},
            nodeGroups=[group],
        )
    )
    assert {
        "encryptionConfig": [{"resources": ["secrets"], "provider": {"keyArn": key}}],
        "zonalShiftConfig": {"enabled": True},
        "controlPlaneScalingConfig": {"tier": "tier-xl"},
        "accessConfig": {
            "authenticationMode": "API",
            "bootstrapClusterCreatorAdminPermissions": False,
        },
    }.items() <= sent(scene, "CreateCluster").items()
    endpoint = {"endpointPrivateAccess": True, "publicAccessCidrs": ["128.0.0.0/2"]}
    assert endpoint.items() <= sent(scene, "CreateCluster")["resourcesVpcConfig"].items()
    assert [c.params["PermissionsBoundary"] for c in scene.accepted("CreateRole")] == [boundary] * 3
    nodes, template = sent(scene, "CreateNodegroup"), template_of(scene, "a")
    assert (nodes["updateConfig"], nodes["nodeRepairConfig"]) == (
        group["updateConfig"],
        group["nodeRepair"],
    )
    assert nodes["nodeRole"] != scene.bivy.json("outputs", NAME)["nodeRoleArn"]
    assert template["KeyName"] == "mine"
    assert {"KmsKeyId": key, "Encrypted": True}.items() <= template["BlockDeviceMappings"][0][
        "Ebs"
    ].items()
    assert_destroys(scene, leaving=theirs)


def test_nodes_with_an_image_of_the_users_are_told_how_to_join(scene):
    awkward = 'a "b"\n[c]\\ \x7f é'
    common = {
        "ami": X86_IMAGE,
        "labels": {"x.y/z": "1"},
        "taints": [{"key": "k", "effect": "NoExecute"}],
    }
    settings = {"motd": awkward, "a.b": {"list": [1, {"c": True}]}, "kubernetes": {"max-pods": 9}}
    groups = [
        common | {"name": "linux"},
        common | {"name": "rocket", "amiFamily": "Bottlerocket", "bottlerocket": settings},
        common | {"name": "own", "userData": awkward},
    ]
    scene.create(scene.manifest(nodeGroups=groups))
    outputs = scene.bivy.json("outputs", NAME)
    ((kind, text),) = mime_parts(user_data_of(scene, "linux"))
    assert kind == "application/node.eks.aws"
    assert json.loads(text)["spec"]["cluster"] == {
        "name": outputs["clusterName"],
        "apiServerEndpoint": outputs["endpoint"],
        "certificateAuthority": outputs["certificate"],
        "cidr": outputs["serviceCidr"],
    }
    assert json.loads(text)["spec"]["kubelet"]["flags"] == [
        "--node-labels=x.y/z=1",
        "--register-with-taints=k=:NoExecute",
    ]
    assert tomllib.loads(user_data_of(scene, "rocket"))["settings"] == settings | {
        "kubernetes": {
            "max-pods": 9,
            "cluster-name": outputs["clusterName"],
            "api-server": outputs["endpoint"],
            "cluster-certificate": outputs["certificate"],
            "node-labels": {"x.y/z": "1"},
            "node-taints": {"k": [":NoExecute"]},
        }
    }
    assert user_data_of(scene, "own") == awkward


def test_a_borrowed_vpc_roles_and_template_are_used_and_never_changed(scene, stranger):
    private = strangers_network(stranger)
    vpc = scene.only("vpc").id
    public = stranger.subnet(vpc, 2)
    stranger.ec2.modify_subnet_attribute(SubnetId=public, MapPublicIpOnLaunch={"Value": True})
    roles = {
        "clusterRole": {"arn": stranger.role("c")},
        "nodeRole": {"arn": stranger.role("n", "ec2")},
    }
    template = stranger.ec2.create_launch_template(
        LaunchTemplateName="mine", LaunchTemplateData={"InstanceType": "c5.large"}
    )["LaunchTemplate"]["LaunchTemplateId"]
    extra = stranger.group(vpc)
    theirs, everything_before = scene.snapshot(), everything(scene)

    groups = [
        {"name": "a", "private": False, "launchTemplate": {"id": template}},
        {"name": "b", "subnetIds": private[:1], "ssh": {"sourceSecurityGroupIds": [extra]}},
    ]
    network = {"vpcId": vpc, "controlPlaneSubnets": "private", "securityGroupIds": [extra]}
    scene.create(scene.manifest(network=network, nodeGroups=groups, **roles))
    outputs = scene.bivy.json("outputs", NAME)
    assert (outputs["publicSubnetIds"], outputs["privateSubnetIds"]) == ([public], sorted(private))
    assert (outputs["vpcId"], outputs["nodeRoleArn"]) == (vpc, roles["nodeRole"]["arn"])
    assert sent(scene, "CreateCluster")["resourcesVpcConfig"] == {
        "subnetIds": sorted(private),
        "securityGroupIds": [extra],
    }
    assert sent(scene, "CreateNodegroup", nodegroupName="a")["subnets"] == [public]
    assert sent(scene, "CreateNodegroup", nodegroupName="b")["subnets"] == private[:1]

    scene.proxy.calls.clear()
    assert_destroys(scene, leaving=everything_before)
    # Taking their role out of our profile names it.
    scene.assert_untouched({item: tags for item, tags in theirs.items() if item.id != "n"})


def test_a_subnet_of_another_vpc_is_refused_before_the_cluster_is_made(scene, stranger):
    network = {"subnetIds": strangers_network(stranger), "vpcId": stranger.vpc()}
    assert "network.vpcId" in scene.create(scene.manifest(network=network), expect=1).stderr
    assert scene.proxy.find("CreateCluster") == []


def test_an_addon_is_not_waited_for_in_a_cluster_without_nodes(scene):
    scene.create(scene.manifest(addons=[{"name": "coredns"}]))
    assert_destroys(scene)


def test_dropping_a_grant_takes_it_away(scene, proxy):
    principal = "arn:aws:iam::111122223333:role/a/b"
    entry = {"principalArn": principal, "policies": [{"policy": "AmazonEKSViewPolicy"}]}
    role = {"policies": ["ReadOnlyAccess"]}
    scene.create(scene.manifest(access={"entries": [entry]}, nodeRole=role))
    proxy.calls.clear()
    scene.create(scene.manifest(access={"entries": [{"principalArn": principal}]}), "--replace")
    assert {call.action for call in proxy.mutations} == {
        "DetachRolePolicy",
        "DisassociateAccessPolicy",
    }
    assert not [
        item for item in scene.items("attached-policy") if item.id.endswith("/ReadOnlyAccess")
    ]


def test_a_corrected_group_with_a_template_spares_the_rest_of_the_cluster(scene, proxy):
    def manifest(instance_type):
        group = {"name": "a", "instanceTypes": [instance_type], "volume": {"size": 30}}
        return scene.manifest(nodeGroups=[group], addons=[{"name": "coredns"}, {"name": "vpc-cni"}])

    issue = Issue("InsufficientFreeAddresses", "We currently do not have sufficient capacity")
    proxy.configure(create_failures={"a": issue})
    said = scene.create(manifest("p5.48xlarge"), "--keep-on-failure", expect=3).stderr
    assert f"{issue.code}: {issue.message}" in said
    proxy.configure(create_failures={})
    proxy.calls.clear()
    scene.create(manifest("m5.large"))
    actions = [call.action for call in proxy.mutations]
    assert actions == ["DeleteNodegroup", "CreateNodegroup", "CreateAddon"]


@pytest.mark.parametrize("naming", [{}, {"clusterName": "demo"}], ids=["unique-name", "fixed-name"])
def test_a_log_group_that_eks_makes_again_is_removed_again(scene, proxy, naming):
    scene.create(scene.manifest(logs=LOGS, **naming))
    assert_destroys(scene)
    assert len(scene.accepted("DeleteLogGroup")) == 2


@pytest.mark.parametrize("successor", ["tagged-group", "cluster"])
def test_a_log_group_that_is_the_next_users_stays(scene, proxy, stranger, successor):
    request = stranger.cluster_request() | {"name": "demo"}
    scene.create(scene.manifest(logs=LOGS, clusterName="demo"))

    def hook(call, phase):
        if phase == "after" and call.action == "DeleteLogGroup" and successor == "cluster":
            stranger.eks.create_cluster(**request)
        elif phase == "after" and call.action == "DeleteLogGroup":
            scene.account.client("logs").tag_log_group(logGroupName=LOG_GROUP, tags={"a": "b"})

    proxy.on_call = hook
    scene.bivy.run("destroy", NAME)
    assert LOG_GROUP in {item.id for item in everything(scene)}


def test_a_log_group_of_an_earlier_cluster_stops_the_create_and_stays(scene, proxy):
    scene.account.client("logs").create_log_group(logGroupName=LOG_GROUP)
    theirs = everything(scene)
    said = scene.create(scene.manifest(logs=LOGS, clusterName="demo"), expect=1).stderr
    assert LOG_GROUP in said
    assert (everything(scene), proxy.find("CreateCluster")) == (theirs, [])


@pytest.mark.parametrize("policy", ["ifNotExists", "never"])
def test_a_found_cluster_gives_the_same_outputs_and_is_left_as_it_is(scene, proxy, policy):
    scene.create(scene.manifest("first", clusterName="demo"))
    made = scene.bivy.json("outputs", "first")
    theirs, since = scene.snapshot(), len(proxy.mutations)

    manifest = scene.manifest(clusterName="demo", creationPolicy=policy, nodeGroups=[{"name": "a"}])
    assert "used as it is" in scene.create(manifest).stderr
    scene.create(manifest)
    found = scene.bivy.json("outputs", NAME)
    assert {name for name in made if found[name] != made[name]} == {
        "nodeRoleArn",
        "iamInstanceProfileArn",
    }
    scene.assert_destroys(leaving=theirs, env={"BIVY_SETTLE": "1h"})
    scene.assert_untouched(theirs, since)
    assert {call.service for call in proxy.mutations[since:]} == {"iam"}


def test_if_not_exists_makes_a_missing_cluster_and_keeps_owning_it(scene):
    manifest = scene.manifest(clusterName="demo", creationPolicy="ifNotExists")
    scene.create(manifest)
    scene.create(manifest)
    assert scene.only("cluster").tags[EXPIRES]
    scene.assert_destroys()


def test_never_makes_nothing_if_the_cluster_is_missing(scene, proxy):
    manifest = scene.manifest(clusterName="demo", creationPolicy="never")
    assert "no cluster demo" in scene.create(manifest, expect=1).stderr
    assert proxy.mutations == []


def test_a_name_that_is_taken_during_the_create_fails_it_with_advice(scene, proxy, stranger):
    request = stranger.cluster_request()
    proxy.on_call = hold = Hold("CreateCluster")
    process = scene.bivy.spawn("create", "-f", scene.manifest(clusterName="c"))
    hold.wait()
    stranger.eks.create_cluster(**request)
    hold.release()
    assert "--unique-names" in process.finish(expect=1).stderr
    assert scene.only("cluster").tags == {}
    assert [item for item in everything(scene) if UID in item.tags] == []
