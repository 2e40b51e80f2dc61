"""Lagging reads, short pages and listing filters."""

import pytest

from awslab import census
from lab_steps import HOUR, refused, tagged

LISTINGS = [
    ("ec2", "describe_vpcs", "Vpcs", {}),
    ("ec2", "describe_subnets", "Subnets", {}),
    ("ec2", "describe_internet_gateways", "InternetGateways", {}),
    ("ec2", "describe_nat_gateways", "NatGateways", {}),
    ("ec2", "describe_route_tables", "RouteTables", {}),
    ("ec2", "describe_security_groups", "SecurityGroups", {}),
    ("ec2", "describe_network_interfaces", "NetworkInterfaces", {"MaxResults": 1000}),
    ("ec2", "describe_launch_templates", "LaunchTemplates", {}),
    ("ec2", "describe_instances", "Reservations", {}),
    ("iam", "list_roles", "Roles", {}),
    ("iam", "list_instance_profiles", "InstanceProfiles", {}),
    ("eks", "list_clusters", "clusters", {}),
    ("eks", "list_nodegroups", "nodegroups", {"clusterName": "c"}),
]


def template(aws, name):
    aws.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData={"KeyName": "k"})


def one_of_everything(aws):
    aws.eks.create_nodegroup(**aws.nodegroup_request())
    vpc = aws.vpc()
    subnet = aws.subnet(vpc)
    aws.gateway(vpc)
    aws.group(vpc)
    aws.nat(subnet, aws.address())
    aws.instance(subnet)
    aws.ec2.create_route_table(VpcId=vpc)
    aws.ec2.create_network_interface(SubnetId=subnet)
    aws.iam.create_instance_profile(InstanceProfileName="p")
    template(aws, "one")


def sizes(aws, listings=LISTINGS):
    return {
        action: len(getattr(getattr(aws, service), action)(**params)[key])
        for service, action, key, params in listings
    }


def test_new_objects_are_missing_from_listings(aws, proxy):
    listings = [*LISTINGS, ("ec2", "describe_addresses", "Addresses", {})]
    proxy.configure(read_lag=HOUR)
    one_of_everything(aws)
    early = sizes(aws, listings)
    proxy.advance(HOUR)
    assert [action for action, size in sizes(aws, listings).items() if size <= early[action]] == []


def test_interfaces_are_listed_only_in_pages_or_by_an_indexed_filter(aws, proxy):
    aws.ec2.describe_network_interfaces(Filters=[{"Name": "vpc-id", "Values": ["vpc-1"]}])
    with refused("OperationNotPermitted"):
        aws.ec2.describe_network_interfaces(Filters=[{"Name": "tag:a", "Values": ["b"]}])
    proxy.violations.pop()


def test_new_objects_are_not_found_by_id(aws, proxy):
    proxy.configure(read_lag=HOUR)
    vpc = aws.vpc()
    aws.eks.create_nodegroup(**aws.nodegroup_request())
    reads = [
        ("InvalidVpcID.NotFound", 400, lambda: aws.ec2.describe_vpcs(VpcIds=[vpc])),
        ("NoSuchEntity", 404, lambda: aws.iam.get_role(RoleName="node")),
        ("ResourceNotFoundException", 404, lambda: aws.eks.describe_cluster(name="c")),
    ]
    for code, status, read in reads:
        with refused(code, status):
            read()
    assert aws.ec2.describe_vpcs(Filters=[{"Name": "vpc-id", "Values": [vpc]}])["Vpcs"] == []
    proxy.advance(HOUR)
    for _, _, read in reads:
        read()


def test_writes_can_lag_too(aws, proxy):
    proxy.configure(read_lag=HOUR, lag_writes=True)
    vpc = aws.vpc()
    with refused("InvalidVpcID.NotFound"):
        aws.subnet(vpc)
    proxy.advance(HOUR)
    aws.subnet(vpc)


def test_first_page_is_empty_and_only_the_last_has_no_token(aws, proxy):
    one_of_everything(aws)
    whole = sizes(aws)
    proxy.configure(page_size=1)
    assert set(sizes(aws).values()) == {0}
    for service, action, key, params in LISTINGS:
        pages = getattr(aws, service).get_paginator(action).paginate(**params)
        assert [len(page[key]) for page in pages] == [0] + [1] * whole[action], action


def test_deleting_between_pages_skips_nothing(account, aws, proxy):
    for name in "abc":
        aws.role(name)
    proxy.configure(page_size=1, empty_pages=False)
    for page in aws.iam.get_paginator("list_roles").paginate():
        (role,) = page["Roles"]
        aws.iam.delete_role(RoleName=role["RoleName"])
    assert account.inventory() == set()


def test_token_is_good_for_its_own_listing_only(aws, proxy):
    proxy.configure(page_size=1)
    token = aws.ec2.describe_subnets()["NextToken"]
    with refused("InvalidParameterValue"):
        aws.ec2.describe_subnets(NextToken=token, Filters=[{"Name": "tag-key", "Values": ["k"]}])
    assert proxy.violations.pop()


def test_launch_templates_are_never_cut_off(account, aws):
    for index in range(16):
        template(aws, f"template-{index}")
    pages = aws.ec2.get_paginator("describe_launch_templates").paginate(MaxResults=10)
    assert [len(page["LaunchTemplates"]) for page in pages] == [10, 6]
    assert census(account.inventory()) == {"launch-template": 16}


@pytest.mark.parametrize(
    ("name", "value", "count"),
    [("tag:owner", "us", 1), ("tag:owner", "*", 2), ("tag-key", "owner", 2), ("tag:x", "us", 0)],
)
def test_nat_gateways_are_filtered_by_tag(aws, name, value, count):
    subnet = aws.subnet(aws.vpc())
    for owner in ("us", "them"):
        aws.nat(subnet, aws.address(), **tagged("natgateway", {"owner": owner}))
    found = aws.ec2.describe_nat_gateways(Filter=[{"Name": name, "Values": [value]}])
    assert len(found["NatGateways"]) == count


def test_instance_profiles_are_filtered_by_path_and_listed_without_tags(aws):
    tags = [{"Key": "k", "Value": "v"}]
    for name in ("ours", "theirs"):
        aws.iam.create_instance_profile(InstanceProfileName=name, Path=f"/{name}/", Tags=tags)
    (profile,) = aws.iam.list_instance_profiles(PathPrefix="/ours/")["InstanceProfiles"]
    assert (profile["InstanceProfileName"], profile.get("Tags")) == ("ours", None)
    assert aws.iam.list_instance_profile_tags(InstanceProfileName="ours")["Tags"] == tags
