"""Deletes in the wrong order, NAT gateways and not-found codes."""

import json

import pytest

from awslab import census
from lab_steps import HOUR, refused


def nat_of(aws, nat):
    return aws.ec2.describe_nat_gateways(NatGatewayIds=[nat])["NatGateways"][0]


def test_vpc_is_held_by_a_gateway_or_a_group(account, aws):
    vpc = aws.vpc()
    gateway = aws.gateway(vpc)
    with refused("DependencyViolation"):
        aws.ec2.delete_vpc(VpcId=vpc)
    aws.ec2.detach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
    group = aws.group(vpc)
    with refused("DependencyViolation"):
        aws.ec2.delete_vpc(VpcId=vpc)
    aws.ec2.delete_security_group(GroupId=group)
    aws.ec2.delete_vpc(VpcId=vpc)
    assert census(account.inventory()) == {"internet-gateway": 1}


def test_instance_holds_its_subnet_group_and_interface(account, aws):
    vpc = aws.vpc()
    subnet, group = aws.subnet(vpc), aws.group(vpc)
    instance = aws.instance(subnet, SecurityGroupIds=[group])
    (interface,) = aws.ec2.describe_network_interfaces(MaxResults=5)["NetworkInterfaces"]
    with refused("DependencyViolation"):
        aws.ec2.delete_subnet(SubnetId=subnet)
    with refused("DependencyViolation"):
        aws.ec2.delete_security_group(GroupId=group)
    with refused("InvalidNetworkInterface.InUse"):
        aws.ec2.delete_network_interface(NetworkInterfaceId=interface["NetworkInterfaceId"])
    second = aws.ec2.create_network_interface(SubnetId=subnet)["NetworkInterface"]
    second = {"NetworkInterfaceId": second["NetworkInterfaceId"]}
    aws.ec2.attach_network_interface(**second, InstanceId=instance, DeviceIndex=1)
    for _ in range(2):
        account.client("ec2").terminate_instances(InstanceIds=[instance])
    aws.ec2.delete_network_interface(**second)
    aws.ec2.delete_security_group(GroupId=group)
    aws.ec2.delete_subnet(SubnetId=subnet)
    assert census(account.inventory()) == {"vpc": 1}


def test_detached_interface_holds_its_subnet_and_group(aws):
    vpc = aws.vpc()
    subnet, group = aws.subnet(vpc), aws.group(vpc)
    made = aws.ec2.create_network_interface(SubnetId=subnet, Groups=[group])["NetworkInterface"]
    with refused("DependencyViolation"):
        aws.ec2.delete_subnet(SubnetId=subnet)
    with refused("DependencyViolation"):
        aws.ec2.delete_security_group(GroupId=group)
    aws.ec2.delete_network_interface(NetworkInterfaceId=made["NetworkInterfaceId"])
    aws.ec2.delete_security_group(GroupId=group)
    aws.ec2.delete_subnet(SubnetId=subnet)


def test_group_is_held_by_the_rule_of_another(aws):
    vpc = aws.vpc()
    held, holder = aws.group(vpc, "held"), aws.group(vpc, "holder")
    rule = [{"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": held}]}]
    for group in (held, holder):
        aws.ec2.authorize_security_group_ingress(GroupId=group, IpPermissions=rule)
    with refused("DependencyViolation"):
        aws.ec2.delete_security_group(GroupId=held)
    aws.ec2.revoke_security_group_ingress(GroupId=holder, IpPermissions=rule)
    aws.ec2.delete_security_group(GroupId=held)
    with refused("CannotDelete"):
        aws.ec2.delete_security_group(GroupName="default")


def test_route_table_association_goes_with_its_subnet(aws):
    vpc = aws.vpc()
    subnet = aws.subnet(vpc)
    table = aws.ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    aws.ec2.associate_route_table(RouteTableId=table, SubnetId=subnet)
    with refused("DependencyViolation"):
        aws.ec2.delete_route_table(RouteTableId=table)
    aws.ec2.delete_subnet(SubnetId=subnet)
    aws.ec2.delete_route_table(RouteTableId=table)


def test_route_needs_a_live_target(aws):
    vpc = aws.vpc()
    table = aws.ec2.create_route_table(VpcId=vpc)["RouteTable"]["RouteTableId"]
    route = {"RouteTableId": table, "DestinationCidrBlock": "0.0.0.0/0"}
    gateway = aws.ec2.create_internet_gateway()["InternetGateway"]["InternetGatewayId"]
    with refused("InvalidParameterValue"):
        aws.ec2.create_route(**route, GatewayId=gateway)
    with refused("InvalidNatGatewayID.NotFound"):
        aws.ec2.create_route(**route, NatGatewayId="nat-1")
    aws.ec2.attach_internet_gateway(InternetGatewayId=gateway, VpcId=vpc)
    aws.ec2.create_route(**route, GatewayId=gateway)


def test_nat_gateway_holds_everything_until_it_is_deleted(account, aws, proxy):
    proxy.configure(nat_create=HOUR, nat_delete=HOUR)
    vpc = aws.vpc()
    subnet, gateway, address = aws.subnet(vpc), aws.gateway(vpc), aws.address()
    nat = aws.nat(subnet, address)
    assert nat_of(aws, nat)["State"] == "pending"
    available = [{"Name": "state", "Values": ["available"]}]
    assert aws.ec2.describe_nat_gateways(Filter=available)["NatGateways"] == []
    proxy.advance(HOUR)
    assert nat_of(aws, nat)["State"] == "available"

    in_use = [{"Name": "status", "Values": ["in-use"]}]
    (interface,) = aws.ec2.describe_network_interfaces(Filters=in_use, MaxResults=5)[
        "NetworkInterfaces"
    ]
    assert (interface["InterfaceType"], interface["RequesterManaged"]) == ("nat_gateway", True)
    with refused("InvalidNetworkInterface.InUse"):
        aws.ec2.delete_network_interface(NetworkInterfaceId=interface["NetworkInterfaceId"])
    with refused("OperationNotPermitted"):
        aws.ec2.detach_network_interface(AttachmentId=interface["Attachment"]["AttachmentId"])
    (held,) = aws.ec2.describe_addresses()["Addresses"]
    with refused("AuthFailure"):
        aws.ec2.disassociate_address(AssociationId=held["AssociationId"])

    aws.ec2.delete_nat_gateway(NatGatewayId=nat)
    assert nat_of(aws, nat)["State"] == "deleting"
    link = {"InternetGatewayId": gateway, "VpcId": vpc}
    steps = [
        ("DependencyViolation", lambda: aws.ec2.detach_internet_gateway(**link)),
        ("InvalidIPAddress.InUse", lambda: aws.ec2.release_address(AllocationId=address)),
        ("DependencyViolation", lambda: aws.ec2.delete_subnet(SubnetId=subnet)),
    ]
    for code, step in steps:
        with refused(code):
            step()
    proxy.advance(HOUR)
    assert nat_of(aws, nat)["State"] == "deleted"
    assert not aws.ec2.describe_addresses()["Addresses"][0].get("AssociationId")
    for _, step in steps:
        step()
    assert census(account.inventory()) == {"vpc": 1, "internet-gateway": 1}


def test_nat_gateway_fails_without_a_gateway_or_a_free_address(aws):
    vpc = aws.vpc()
    subnet, address = aws.subnet(vpc), aws.address()
    assert nat_of(aws, aws.nat(subnet, address))["FailureCode"] == "Gateway.NotAttached"
    aws.gateway(vpc)
    assert nat_of(aws, aws.nat(subnet, address))["State"] == "available"
    second = nat_of(aws, aws.nat(subnet, address))
    assert (second["State"], second["FailureCode"]) == ("failed", "Resource.AlreadyAssociated")
    assert len(aws.ec2.describe_network_interfaces(MaxResults=5)["NetworkInterfaces"]) == 1


def test_attached_policy_cannot_be_deleted(aws):
    statement = {"Effect": "Allow", "Action": "s3:*", "Resource": "*"}
    document = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    arn = aws.iam.create_policy(PolicyName="p", PolicyDocument=document)["Policy"]["Arn"]
    aws.role("r")
    aws.iam.attach_role_policy(RoleName="r", PolicyArn=arn)
    with refused("DeleteConflict", 409):
        aws.iam.delete_policy(PolicyArn=arn)
    aws.iam.detach_role_policy(RoleName="r", PolicyArn=arn)
    aws.iam.delete_policy(PolicyArn=arn)


@pytest.mark.parametrize(
    ("noun", "key", "code"),
    [
        ("vpc", "VpcId", "InvalidVpcID.NotFound"),
        ("subnet", "SubnetId", "InvalidSubnetID.NotFound"),
        ("internet_gateway", "InternetGatewayId", "InvalidInternetGatewayID.NotFound"),
        ("nat_gateway", "NatGatewayId", "NatGatewayNotFound"),
        ("route_table", "RouteTableId", "InvalidRouteTableID.NotFound"),
        ("security_group", "GroupId", "InvalidGroup.NotFound"),
        ("network_interface", "NetworkInterfaceId", "InvalidNetworkInterfaceID.NotFound"),
        ("launch_template", "LaunchTemplateId", "InvalidLaunchTemplateId.NotFound"),
    ],
)
def test_unknown_id_has_its_own_code(aws, noun, key, code):
    with refused(code):
        getattr(aws.ec2, f"describe_{noun}s")(**{f"{key}s": ["x-12345678"]})
    with refused(code):
        getattr(aws.ec2, f"delete_{noun}")(**{key: "x-12345678"})


def test_dry_run_makes_nothing(account, aws):
    with refused("DryRunOperation", 412):
        aws.vpc(DryRun=True)
    assert account.inventory() == set()
