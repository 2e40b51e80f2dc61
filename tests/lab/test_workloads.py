"""What lives in a cluster or is left by one, each shown by a client that gets it wrong."""

import base64

import pytest

from awslab import ACCOUNT, client
from lab_steps import HOUR, refused

CLUSTER = {"clusterName": "c"}
PRINCIPAL = CLUSTER | {"principalArn": f"arn:aws:iam::{ACCOUNT}:role/a/b"}
VIEW = "arn:aws:eks::aws:cluster-access-policy/AmazonEKSViewPolicy"


@pytest.fixture
def nodes(aws):
    return aws.nodegroup_request()


def test_an_addon_is_slow_and_is_degraded_until_there_are_nodes(aws, proxy, nodes):
    addon = CLUSTER | {"addonName": "coredns"}
    with refused("InvalidParameterException"):
        aws.eks.create_addon(**addon, addonVersion="latest")
    proxy.configure(nodegroup_create=HOUR)
    assert aws.eks.create_addon(**addon)["addon"]["status"] == "CREATING"
    with refused("ResourceInUseException", 409):
        aws.eks.create_addon(**addon)
    proxy.advance(HOUR)
    assert aws.eks.describe_addon(**addon)["addon"]["status"] == "DEGRADED"
    aws.eks.create_nodegroup(**nodes)
    assert aws.eks.describe_addon(**addon)["addon"]["status"] == "ACTIVE"
    aws.eks.delete_addon(**addon)
    assert aws.eks.list_addons(**CLUSTER)["addons"] == []


def test_access_entries_need_the_api_mode(aws, nodes):
    with refused("InvalidRequestException"):
        aws.eks.create_access_entry(**PRINCIPAL)


def test_access_entries_lag_take_only_real_policies_and_go_with_their_cluster(aws, proxy):
    request = aws.cluster_request() | {"accessConfig": {"authenticationMode": "API"}}
    aws.eks.create_cluster(**request)
    aws.eks.create_access_entry(**PRINCIPAL)
    with refused("ResourceNotFoundException", 404):
        aws.eks.associate_access_policy(**PRINCIPAL, policyArn="x", accessScope={"type": "cluster"})
    with refused("InvalidParameterException"):
        scope = {"type": "namespace"}
        aws.eks.associate_access_policy(**PRINCIPAL, policyArn=VIEW, accessScope=scope)
    proxy.advance(HOUR)
    proxy.configure(read_lag=60)
    aws.eks.create_access_entry(**CLUSTER, principalArn=f"arn:aws:iam::{ACCOUNT}:user/new")
    assert aws.eks.list_access_entries(**CLUSTER)["accessEntries"] == [PRINCIPAL["principalArn"]]

    proxy.configure(read_lag=0)
    aws.eks.delete_cluster(name="c")
    aws.eks.create_cluster(**request)
    assert aws.eks.list_access_entries(**CLUSTER)["accessEntries"] == []


def test_a_role_that_is_not_in_a_profile_cannot_be_taken_out(aws):
    aws.role("r")
    aws.iam.create_instance_profile(InstanceProfileName="p")
    with refused("NoSuchEntity", 404):
        aws.iam.remove_role_from_instance_profile(InstanceProfileName="p", RoleName="r")


def test_a_pod_identitys_role_must_allow_session_tags(aws, nodes):
    with refused("InvalidParameterException"):
        aws.eks.create_pod_identity_association(
            **CLUSTER, namespace="a", serviceAccount="b", roleArn=aws.role("pod", "pods.eks")
        )


def test_fargate_profiles_go_one_at_a_time_and_before_their_cluster(aws, proxy, nodes):
    profile = CLUSTER | {"subnets": nodes["subnets"], "selectors": [{"namespace": "a"}]}
    profile["podExecutionRoleArn"] = aws.role("fargate", "eks-fargate-pods")
    for name in "ab":
        aws.eks.create_fargate_profile(**profile, fargateProfileName=name)
    proxy.configure(nodegroup_delete=HOUR)
    aws.eks.delete_fargate_profile(**CLUSTER, fargateProfileName="a")
    with refused("ResourceInUseException", 409):
        aws.eks.delete_fargate_profile(**CLUSTER, fargateProfileName="b")
    with refused("ResourceInUseException", 409):
        aws.eks.delete_cluster(name="c")


@pytest.mark.parametrize(
    ("data", "more"),
    [
        ({"ImageId": "ami-12345678"}, {"amiType": "AL2023_x86_64_STANDARD"}),
        ({"UserData": base64.b64encode(b"#!/bin/sh").decode()}, {}),
        ({"KeyName": "k"}, {"diskSize": 20}),
    ],
)
def test_a_node_group_must_agree_with_its_template(aws, nodes, data, more):
    made = aws.ec2.create_launch_template(LaunchTemplateName="abc", LaunchTemplateData=data)
    template = {"id": made["LaunchTemplate"]["LaunchTemplateId"]}
    with refused("InvalidParameterException"):
        aws.eks.create_nodegroup(**nodes, launchTemplate=template, **more)


def test_eks_makes_its_log_group_again_once_more_after_the_cluster(aws):
    logs, logging = client("logs", aws.endpoint), [{"types": ["api"], "enabled": True}]

    def comes_back():
        logs.delete_log_group(logGroupName="/aws/eks/c/cluster")
        return bool(logs.describe_log_groups()["logGroups"])

    logs.create_log_group(logGroupName="/aws/eks/c/cluster", tags={"a": "b"})
    aws.eks.create_cluster(**aws.cluster_request(), logging={"clusterLogging": logging})
    assert [comes_back(), comes_back()] == [True, True]
    assert logs.list_tags_log_group(logGroupName="/aws/eks/c/cluster")["tags"] == {}
    aws.eks.delete_cluster(name="c")
    assert [comes_back(), comes_back()] == [True, False]


@pytest.mark.parametrize("kind", ["balancer", "endpoint"])
def test_a_subnet_is_held_for_a_while_after_what_used_it_was_deleted(aws, proxy, kind):
    subnet = aws.subnet(vpc := aws.vpc())
    proxy.configure(nat_delete=HOUR)
    if kind == "balancer":
        elb = client("elbv2", aws.endpoint)
        (made,) = elb.create_load_balancer(Name="b", Subnets=[subnet])["LoadBalancers"]
        elb.delete_load_balancer(LoadBalancerArn=made["LoadBalancerArn"])
    else:
        made = aws.ec2.create_vpc_endpoint(
            VpcId=vpc, ServiceName="s", VpcEndpointType="Interface", SubnetIds=[subnet]
        )["VpcEndpoint"]
        aws.ec2.delete_vpc_endpoints(VpcEndpointIds=[made["VpcEndpointId"]])
    with refused("DependencyViolation"):
        aws.ec2.delete_subnet(SubnetId=subnet)
    proxy.advance(HOUR)
    aws.ec2.delete_subnet(SubnetId=subnet)


def test_a_quota_has_a_value_of_its_own_and_is_enforced_once_it_is_set(aws, proxy):
    quotas, code = client("service-quotas", aws.endpoint), {"QuotaCode": "L-0263D0A3"}
    with refused("NoSuchResourceException"):
        quotas.get_service_quota(ServiceCode="ec2", **code)
    proxy.configure(quotas={"Addresses": 1})
    assert quotas.get_service_quota(ServiceCode="ec2", **code)["Quota"]["Value"] == 1
    aws.address()
    with refused("AddressLimitExceeded"):
        aws.address()
