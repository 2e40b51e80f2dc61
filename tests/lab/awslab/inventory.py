"""What exists in an account, asked of moto directly. Leaks = after - before."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from awslab.backend import Backend
from awslab.call import Json
from awslab.clients import ACCOUNT, REGION
from awslab.errors import AwsError
from awslab.inventory_services import sources_in_use
from awslab.item import Item, tags_in

__all__ = ["Item", "census", "duplicates", "inventory"]

VANISHED = ("NoSuch", "NotFound", "NonExistent", "DoesNotExist", "InvalidResourceId")
RESTARTS = 20


def inventory(
    endpoint: str, region: str = REGION, account: str = ACCOUNT, wide: bool = False
) -> set[Item]:
    """All of EC2, IAM and EKS that an empty account lacks. `wide` adds the other services."""
    moto = Backend(endpoint, region, account)
    sources = [_network, _compute, _iam, _eks, *([_wide, *sources_in_use(moto)] if wide else [])]
    return {item for source in sources for item in _read_whole(source, moto)}


def census(items: Iterable[Item]) -> Counter[str]:
    """How many there are of each kind."""
    return Counter(item.kind for item in items)


def duplicates(
    items: Iterable[Item], tags: Sequence[str] = ("bivy.dev/uid", "bivy.dev/part")
) -> list[list[Item]]:
    """Groups of objects of one kind that carry all of `tags` with the same values."""
    groups = defaultdict(list)
    for item in sorted(items):
        if all(tag in item.tags for tag in tags):
            groups[item.kind, *(item.tags[tag] for tag in tags)].append(item)
    return [group for group in groups.values() if len(group) > 1]


def _read_whole(source: Callable[[Backend], Iterator[Item]], moto: Backend) -> list[Item]:
    """Starts over when something is deleted between a listing and the call that describes it."""
    for _ in range(RESTARTS):
        try:
            return list(source(moto))
        except AwsError as error:
            if not any(word in error.code for word in VANISHED):
                raise
    return list(source(moto))


def _item(kind: str, found: Json, id_key: str) -> Item:
    return Item(kind, found[id_key], tags_in(found.get("Tags") or found.get("TagSet")))


def _describe(moto: Backend, plural: str) -> list[Json]:
    return list(moto.call("ec2", f"Describe{plural}").get(plural, []))


def _network(moto: Backend) -> Iterator[Item]:
    for vpc in _describe(moto, "Vpcs"):
        if not vpc["IsDefault"]:
            yield _item("vpc", vpc, "VpcId")
    for subnet in _describe(moto, "Subnets"):
        if not subnet["DefaultForAz"]:
            yield _item("subnet", subnet, "SubnetId")
    for gateway in _describe(moto, "InternetGateways"):
        yield (item := _item("internet-gateway", gateway, "InternetGatewayId"))
        for attachment in gateway.get("Attachments", []):
            yield Item("gateway-attachment", f"{item.id}/{attachment['VpcId']}")
    for address in _describe(moto, "Addresses"):
        yield _item("address", address, "AllocationId" if "AllocationId" in address else "PublicIp")
    yield from _routing(moto)
    yield from _vpc_extras(moto)
    yield from _security_groups(moto)

    # A NAT gateway's interface goes with it on AWS; bare moto keeps it for ever.
    nat_interfaces: set[str] = set()
    for nat in _describe(moto, "NatGateways"):
        nat_interfaces.update(a["NetworkInterfaceId"] for a in nat["NatGatewayAddresses"])
        if nat["State"] != "deleted":
            yield _item("nat-gateway", nat, "NatGatewayId")
    for interface in _describe(moto, "NetworkInterfaces"):
        if interface["NetworkInterfaceId"] not in nat_interfaces:
            yield _item("network-interface", interface, "NetworkInterfaceId")


def _routing(moto: Backend) -> Iterator[Item]:
    for table in _describe(moto, "RouteTables"):
        item = _item("route-table", table, "RouteTableId")
        associations = table.get("Associations", [])
        if not any(association.get("Main") for association in associations):
            yield item
        for association in associations:
            if subnet := association.get("SubnetId"):
                yield Item("route-table-association", f"{item.id}/{subnet}")
        for route in table.get("Routes", []):
            if route.get("GatewayId") != "local":
                destination = next(v for k, v in route.items() if k.startswith("Destination") and v)
                yield Item("route", f"{item.id}/{destination}")


def _vpc_extras(moto: Backend) -> Iterator[Item]:
    for endpoint in _describe(moto, "VpcEndpoints"):
        if endpoint["State"] != "deleted":
            yield _item("vpc-endpoint", endpoint, "VpcEndpointId")
    for gateway in _describe(moto, "EgressOnlyInternetGateways"):
        yield _item("egress-only-gateway", gateway, "EgressOnlyInternetGatewayId")
    for acl in _describe(moto, "NetworkAcls"):
        if not acl["IsDefault"]:
            yield _item("network-acl", acl, "NetworkAclId")


def _security_groups(moto: Backend) -> Iterator[Item]:
    for group in _describe(moto, "SecurityGroups"):
        item = _item("security-group", group, "GroupId")
        if group["GroupName"] != "default":
            yield item
        for side, key in (("ingress", "IpPermissions"), ("egress", "IpPermissionsEgress")):
            for rule in group.get(key, []):
                peers = [pair["GroupId"] for pair in rule.get("UserIdGroupPairs", [])]
                peers += [block["CidrIp"] for block in rule.get("IpRanges", [])]
                peers += [block["CidrIpv6"] for block in rule.get("Ipv6Ranges", [])]
                ports = f"{rule['IpProtocol']}:{rule.get('FromPort', '')}-{rule.get('ToPort', '')}"
                for peer in peers:
                    born_with = rule["IpProtocol"] == "-1" and (side, peer) in (
                        ("egress", "0.0.0.0/0"),
                        ("ingress", item.id),
                    )
                    if not born_with:
                        yield Item("security-group-rule", f"{item.id}/{side}/{ports}/{peer}")


def _compute(moto: Backend) -> Iterator[Item]:
    for reservation in moto.call("ec2", "DescribeInstances")["Reservations"]:
        for instance in reservation["Instances"]:
            if instance["State"]["Name"] != "terminated":
                yield _item("instance", instance, "InstanceId")
    for kind, plural, id_key in (
        ("launch-template", "LaunchTemplates", "LaunchTemplateId"),
        ("volume", "Volumes", "VolumeId"),
        ("snapshot", "Snapshots", "SnapshotId"),
        ("key-pair", "KeyPairs", "KeyName"),
    ):
        yield from (_item(kind, found, id_key) for found in _describe(moto, plural))


def _iam(moto: Backend) -> Iterator[Item]:
    for role in moto.call("iam", "ListRoles")["Roles"]:
        name = role["RoleName"]
        yield _item("role", moto.call("iam", "GetRole", RoleName=name)["Role"], "RoleName")
        for link in moto.call("iam", "ListAttachedRolePolicies", RoleName=name)["AttachedPolicies"]:
            yield Item("attached-policy", f"{name}/{link['PolicyName']}")
        for inline in moto.call("iam", "ListRolePolicies", RoleName=name)["PolicyNames"]:
            yield Item("inline-policy", f"{name}/{inline}")
    for profile in moto.call("iam", "ListInstanceProfiles")["InstanceProfiles"]:
        yield (item := _item("instance-profile", profile, "InstanceProfileName"))
        for role in profile.get("Roles", []):
            yield Item("profile-role", f"{item.id}/{role['RoleName']}")
    for policy in moto.call("iam", "ListPolicies", Scope="Local")["Policies"]:
        yield _item("policy", policy, "Arn")
    for provider in moto.call("iam", "ListOpenIDConnectProviders")["OpenIDConnectProviderList"]:
        yield _item("oidc-provider", provider, "Arn")


def _eks(moto: Backend) -> Iterator[Item]:
    for name in moto.call("eks", "ListClusters")["clusters"]:
        cluster = moto.call("eks", "DescribeCluster", name=name)["cluster"]
        yield Item("cluster", name, cluster.get("tags", {}))
        for group in moto.call("eks", "ListNodegroups", clusterName=name)["nodegroups"]:
            found = moto.call("eks", "DescribeNodegroup", clusterName=name, nodegroupName=group)
            yield Item("nodegroup", f"{name}/{group}", found["nodegroup"].get("tags", {}))


def _elb_tags(moto: Backend, service: str, **which: list[str]) -> dict[str, str]:
    described = moto.call(service, "DescribeTags", **which)["TagDescriptions"]
    return tags_in(described[0].get("Tags") if described else None)


def _wide(moto: Backend) -> Iterator[Item]:
    for found in moto.call("elb", "DescribeLoadBalancers")["LoadBalancerDescriptions"]:
        name = found["LoadBalancerName"]
        yield Item("classic-load-balancer", name, _elb_tags(moto, "elb", LoadBalancerNames=[name]))
    for found in moto.call("elbv2", "DescribeLoadBalancers")["LoadBalancers"]:
        arn = found["LoadBalancerArn"]
        yield Item("load-balancer", arn, _elb_tags(moto, "elbv2", ResourceArns=[arn]))
    for found in moto.call("elbv2", "DescribeTargetGroups")["TargetGroups"]:
        arn = found["TargetGroupArn"]
        yield Item("target-group", arn, _elb_tags(moto, "elbv2", ResourceArns=[arn]))
    yield from (_item("image", found, "ImageId") for found in _describe(moto, "Images"))
    for found in moto.call("autoscaling", "DescribeAutoScalingGroups")["AutoScalingGroups"]:
        yield _item("auto-scaling-group", found, "AutoScalingGroupName")
    for found in moto.call("efs", "DescribeFileSystems")["FileSystems"]:
        yield (item := _item("file-system", found, "FileSystemId"))
        for target in moto.call("efs", "DescribeMountTargets", FileSystemId=item.id)[
            "MountTargets"
        ]:
            yield Item("mount-target", target["MountTargetId"])
