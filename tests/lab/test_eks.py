"""Clusters and node groups."""

import time

import pytest

from awslab import ACCOUNT, Issue, Strict, census
from lab_steps import HOUR, Steps, refused

GROUP = {"clusterName": "c", "nodegroupName": "n"}


def cluster(aws):
    return aws.eks.describe_cluster(name="c")["cluster"]


def nodegroup(aws):
    return aws.eks.describe_nodegroup(**GROUP)["nodegroup"]


def test_cluster_is_slow_and_holds_its_network(account, aws, proxy):
    proxy.configure(cluster_create=HOUR, cluster_delete=HOUR)
    request = aws.cluster_request()
    before = account.inventory()
    assert aws.eks.create_cluster(**request)["cluster"]["status"] == "CREATING"
    assert "endpoint" not in cluster(aws)
    with refused("ResourceInUseException", 409):
        aws.eks.delete_cluster(name="c")
    proxy.advance(HOUR)

    active = cluster(aws)
    network = active["resourcesVpcConfig"]
    assert (active["status"], "endpoint" in active) == ("ACTIVE", True)
    assert active["kubernetesNetworkConfig"]["serviceIpv4Cidr"] == "172.20.0.0/16"
    made = account.inventory() - before
    assert census(made) == {"cluster": 1, "security-group": 1, "network-interface": 2}
    (group,) = (item for item in made if item.kind == "security-group")
    assert (group.id, group.tags["aws:eks:cluster-name"]) == (
        network["clusterSecurityGroupId"],
        "c",
    )
    assert network["vpcId"] in {item.id for item in before}

    assert aws.eks.delete_cluster(name="c")["cluster"]["status"] == "DELETING"
    with refused("DependencyViolation"):
        aws.ec2.delete_subnet(SubnetId=network["subnetIds"][0])
    with refused("DependencyViolation"):
        aws.ec2.delete_security_group(GroupId=group.id)
    with refused("ResourceInUseException", 409):
        aws.eks.create_cluster(**request)
    proxy.advance(HOUR)
    assert account.inventory() == before
    with refused("ResourceNotFoundException", 404):
        cluster(aws)
    with refused("ResourceNotFoundException", 404):
        aws.eks.list_nodegroups(clusterName="c")


@pytest.mark.parametrize("strict", [Strict()])
def test_default_durations_pass_by_themselves(aws):
    request = aws.cluster_request()
    time.sleep(Strict().role_propagation)
    assert aws.eks.create_cluster(**request)["cluster"]["status"] == "CREATING"
    time.sleep(Strict().cluster_create)
    assert cluster(aws)["status"] == "ACTIVE"


def test_cluster_group_that_something_holds_is_left_behind(account, aws):
    network = aws.eks.create_cluster(**aws.cluster_request())["cluster"]["resourcesVpcConfig"]
    group = network["clusterSecurityGroupId"]
    aws.ec2.create_network_interface(SubnetId=network["subnetIds"][0], Groups=[group])
    aws.eks.delete_cluster(name="c")
    assert aws.eks.list_clusters()["clusters"] == []
    assert group in {item.id for item in account.inventory()}


def test_cluster_needs_a_usable_role_subnets_and_version(aws):
    request = aws.cluster_request()
    subnets = request["resourcesVpcConfig"]["subnetIds"]
    for change in (
        {"roleArn": f"arn:aws:iam::{ACCOUNT}:role/unknown"},
        {"roleArn": aws.role("for-ec2", "ec2")},
        {"resourcesVpcConfig": {"subnetIds": [*subnets, "subnet-1"]}},
        {"resourcesVpcConfig": {"subnetIds": subnets[:1]}},
        {"resourcesVpcConfig": {"subnetIds": subnets, "securityGroupIds": ["sg-1"]}},
        {"version": "1.3"},
    ):
        with refused("InvalidParameterException"):
            aws.eks.create_cluster(**request | change)
    aws.eks.create_cluster(**request | {"roleArn": aws.role("deep", Path="/a/b/")})


def test_new_role_is_refused_until_it_has_propagated(aws, proxy):
    proxy.configure(role_propagation=HOUR)
    request = aws.cluster_request()
    with refused("InvalidParameterException"):
        aws.eks.create_cluster(**request)
    proxy.advance(HOUR)
    aws.eks.create_cluster(**request)


def test_cluster_made_past_the_proxy_is_active_and_can_be_deleted(account, aws):
    direct = Steps(account.endpoint)
    direct.eks.create_cluster(**direct.cluster_request())
    assert cluster(aws)["status"] == "ACTIVE"
    aws.eks.delete_cluster(name="c")
    assert aws.eks.list_clusters()["clusters"] == []


def test_nodegroup_is_slow_and_lives_inside_its_cluster(aws, proxy):
    proxy.configure(cluster_create=HOUR, nodegroup_create=HOUR, nodegroup_delete=HOUR)
    request = aws.nodegroup_request()
    request["subnets"] = [aws.subnet(cluster(aws)["resourcesVpcConfig"]["vpcId"], 2)]
    with refused("InvalidRequestException"):
        aws.eks.create_nodegroup(**request)
    proxy.advance(HOUR)
    for change in (
        {"nodeRole": request["nodeRole"] + "x"},
        {"nodegroupName": "n" * 64},
        {"subnets": ["subnet-1"]},
        {"subnets": [aws.subnet(aws.vpc())]},
    ):
        with refused("InvalidParameterException"):
            aws.eks.create_nodegroup(**request | change)
    assert aws.eks.create_nodegroup(**request)["nodegroup"]["status"] == "CREATING"
    proxy.advance(HOUR)
    assert nodegroup(aws)["status"] == "ACTIVE"

    aws.eks.delete_nodegroup(**GROUP)
    assert nodegroup(aws)["status"] == "DELETING"
    with refused("ResourceInUseException", 409):
        aws.eks.delete_cluster(name="c")
    with refused("DependencyViolation"):
        aws.ec2.delete_subnet(SubnetId=request["subnets"][0])
    proxy.advance(HOUR)
    with refused("ResourceNotFoundException", 404):
        nodegroup(aws)
    aws.ec2.delete_subnet(SubnetId=request["subnets"][0])
    aws.eks.delete_cluster(name="c")


def test_chosen_nodegroup_fails_with_a_reason(aws, proxy):
    stuck = Issue("Ec2SecurityGroupDeletionFailure", "in use")
    proxy.configure(create_failures={"n": Issue()}, delete_failures={"n": stuck})
    request = aws.nodegroup_request()
    aws.eks.create_nodegroup(**request)
    aws.eks.create_nodegroup(**request | {"nodegroupName": "other"})
    other = aws.eks.describe_nodegroup(clusterName="c", nodegroupName="other")["nodegroup"]
    assert (nodegroup(aws)["status"], other["status"]) == ("CREATE_FAILED", "ACTIVE")
    assert nodegroup(aws)["health"]["issues"][0]["message"] == Issue().message

    aws.eks.delete_nodegroup(**GROUP)
    assert nodegroup(aws)["status"] == "DELETE_FAILED"
    assert nodegroup(aws)["health"]["issues"][0]["code"] == stuck.code
    proxy.configure(delete_failures={})
    aws.eks.delete_nodegroup(**GROUP)
    assert aws.eks.list_nodegroups(clusterName="c")["nodegroups"] == ["other"]


def test_clusters_and_nodegroups_can_be_retagged(aws):
    aws.eks.create_nodegroup(**aws.nodegroup_request(), tags={"old/key": "1"})
    for read, key in ((cluster, "arn"), (nodegroup, "nodegroupArn")):
        arn = read(aws)[key]
        aws.eks.tag_resource(resourceArn=arn, tags={"a": "1", "b/c": "2", "d": "3"})
        aws.eks.untag_resource(resourceArn=arn, tagKeys=["old/key", "b/c", "d"])
        listed = aws.eks.list_tags_for_resource(resourceArn=arn)["tags"]
        assert read(aws)["tags"] == listed == {"a": "1"}
        with refused("NotFoundException", 404):
            aws.eks.tag_resource(resourceArn=arn + "x", tags={"a": "1"})
