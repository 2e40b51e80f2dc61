"""Client tokens."""

import pytest

from awslab import census
from lab_steps import refused


def request_for(aws, action):
    if action == "create_cluster":
        return aws.cluster_request(), {"version": "1.32"}
    if action == "create_nodegroup":
        return aws.nodegroup_request(), {"diskSize": 99}
    vpc = aws.vpc()
    subnet = aws.subnet(vpc)
    aws.gateway(vpc)
    return {
        "create_route_table": ({"VpcId": vpc}, {"VpcId": "vpc-1"}),
        "create_nat_gateway": (
            {"SubnetId": subnet, "AllocationId": aws.address()},
            {"SubnetId": "subnet-1"},
        ),
        "create_launch_template": (
            {"LaunchTemplateName": "one", "LaunchTemplateData": {"KeyName": "k"}},
            {"LaunchTemplateName": "two"},
        ),
        "run_instances": (
            {"ImageId": "ami-12345678", "MinCount": 1, "MaxCount": 1, "SubnetId": subnet},
            {"MaxCount": 2},
        ),
    }[action]


@pytest.mark.parametrize(
    ("service", "action", "kind"),
    [
        ("ec2", "create_route_table", "route-table"),
        ("ec2", "create_nat_gateway", "nat-gateway"),
        ("ec2", "create_launch_template", "launch-template"),
        ("ec2", "run_instances", "instance"),
        ("eks", "create_cluster", "cluster"),
        ("eks", "create_nodegroup", "nodegroup"),
    ],
)
def test_same_token_same_answer(account, aws, service, action, kind):
    request, change = request_for(aws, action)
    request["ClientToken" if service == "ec2" else "clientRequestToken"] = "t"
    create = getattr(getattr(aws, service), action)
    first, second = (create(**request) | {"ResponseMetadata": None} for _ in range(2))
    assert first == second
    with refused("IdempotentParameterMismatch"):
        create(**request | change)
    assert census(account.inventory())[kind] == 1


def test_new_token_makes_a_new_object_and_a_refusal_spends_none(account, aws):
    vpc = aws.vpc()
    with refused("InvalidVpcID.NotFound"):
        aws.ec2.create_route_table(VpcId="vpc-1", ClientToken="a")
    for token in "ab":
        aws.ec2.create_route_table(VpcId=vpc, ClientToken=token)
    assert census(account.inventory())["route-table"] == 2


def test_overlong_token_is_refused(aws, proxy):
    with refused("InvalidParameterValue"):
        aws.ec2.create_route_table(VpcId=aws.vpc(), ClientToken="t" * 65)
    assert proxy.violations.pop()


def test_instance_is_found_by_its_token_which_dies_with_it(aws):
    subnet = aws.subnet(aws.vpc())
    instance, _ = (aws.instance(subnet, ClientToken=token) for token in "ab")
    found = aws.ec2.describe_instances(Filters=[{"Name": "client-token", "Values": ["a"]}])
    assert [i["InstanceId"] for r in found["Reservations"] for i in r["Instances"]] == [instance]
    aws.ec2.terminate_instances(InstanceIds=[instance])
    with refused("IdempotentInstanceTerminated"):
        aws.instance(subnet, ClientToken="a")
