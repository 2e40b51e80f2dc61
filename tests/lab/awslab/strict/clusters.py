"""EKS clusters: slow to come and go, and holding a security group and interfaces meanwhile."""

import base64
import re
import uuid

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict import interfaces
from awslab.strict.ec2 import group_in_use
from awslab.strict.iam import require_role
from awslab.strict.world import Context, Rules

RULES = Rules()

_DEFAULT_VERSION = "1.33"
_ONLY_WHEN_ACTIVE = ("endpoint", "certificateAuthority", "identity")


def invalid(message: str) -> AwsError:
    return AwsError("InvalidParameterException", message)


def in_use(message: str) -> AwsError:
    return AwsError("ResourceInUseException", message, 409)


def require_subnets(context: Context, ids: list[str]) -> list[Json]:
    known = {subnet["SubnetId"]: subnet for subnet in context.describe("Subnets")}
    for subnet_id in ids:
        if subnet_id not in known:
            raise invalid(f"The subnet ID '{subnet_id}' does not exist")
    if len({known[subnet_id]["VpcId"] for subnet_id in ids}) != 1:
        raise invalid("Subnets specified must belong to the same VPC")
    return [known[subnet_id] for subnet_id in ids]


def get(context: Context, name: str) -> Json:
    """The cluster as a client sees it. Raises the 404 if there is none."""
    found: Json = context.moto.call("eks", "DescribeCluster", name=name)["cluster"]
    cluster = found | context.overlay(found["arn"])
    if context.strict.cluster_api:
        url, authority = context.strict.cluster_api
        cluster["endpoint"] = f"{url}/{name}"
        cluster["certificateAuthority"] = {"data": base64.b64encode(authority.encode()).decode()}
    if cluster["status"] == "CREATING":
        return {key: value for key, value in cluster.items() if key not in _ONLY_WHEN_ACTIVE}
    return cluster


@RULES.on("eks:CreateCluster")
def _create(context: Context) -> Json:
    params = context.params
    name, network = params["name"], params["resourcesVpcConfig"]
    if context.attempt("eks", "DescribeCluster", name=name):
        raise in_use(f"Cluster already exists with name: {name}")
    if not re.fullmatch(r"1\.[234]\d", params.setdefault("version", _DEFAULT_VERSION)):
        raise invalid(f"unsupported Kubernetes version {params['version']}")
    require_role(context, params["roleArn"], "eks.amazonaws.com")
    subnets = require_subnets(context, network.get("subnetIds", []))
    by_zone = {subnet["AvailabilityZone"]: subnet["SubnetId"] for subnet in subnets}
    if len(by_zone) < 2:
        raise invalid("Subnets specified must be in at least two different AZs")
    vpc_id, groups = subnets[0]["VpcId"], network.get("securityGroupIds", [])
    for group_id in groups:
        if not context.describe("SecurityGroups", GroupId=group_id, VpcId=vpc_id):
            raise invalid(f"The security group '{group_id}' does not exist in {vpc_id}")
    # EKS picks whichever service range the VPC does not overlap.
    services = "172.20.0.0/16" if subnets[0]["CidrBlock"].startswith("10.") else "10.100.0.0/16"
    ranges = {"serviceIpv4Cidr": services, "ipFamily": "ipv4"}
    if params.get("kubernetesNetworkConfig", {}).get("ipFamily") == "ipv6":
        if not all(subnet.get("AssignIpv6AddressOnCreation") for subnet in subnets):
            raise invalid("The subnets of an IPv6 cluster must assign IPv6 addresses")
        ranges = {"serviceIpv6Cidr": "fd12:3456:789a::/108"}

    arn = context.forward()["cluster"]["arn"]
    group_id = _make_group(context, name, vpc_id)
    context.world.cluster_interfaces[arn] = [
        _make_interface(context, name, subnet_id, [group_id, *groups])
        for subnet_id in by_zone.values()
    ]
    overlay = context.world.overlays[arn] = {
        "computeConfig": params.get("computeConfig", {}),
        "status": "CREATING",
        "resourcesVpcConfig": {"endpointPublicAccess": True, "endpointPrivateAccess": False}
        | network
        | {"securityGroupIds": groups, "vpcId": vpc_id, "clusterSecurityGroupId": group_id},
        "kubernetesNetworkConfig": ranges | params.get("kubernetesNetworkConfig", {}),
        "accessConfig": {"authenticationMode": "CONFIG_MAP"} | params.get("accessConfig", {}),
    }
    context.world.timeline.after(
        context.strict.cluster_create, lambda: overlay.update(status="ACTIVE")
    )
    return {"cluster": get(context, name)}


def _make_group(context: Context, name: str, vpc_id: str) -> str:
    group_name = f"eks-cluster-sg-{name}-{uuid.uuid4().int % 10**9}"
    tags = {
        "Name": group_name,
        "aws:eks:cluster-name": name,
        f"kubernetes.io/cluster/{name}": "owned",
    }
    listed = [{"Key": key, "Value": value} for key, value in tags.items()]
    group_id: str = context.ec2(
        "CreateSecurityGroup",
        GroupName=group_name,
        Description="EKS created security group applied to the control plane and managed workloads",
        VpcId=vpc_id,
        TagSpecifications=[{"ResourceType": "security-group", "Tags": listed}],
    )["GroupId"]
    from_itself = {"IpProtocol": "-1", "UserIdGroupPairs": [{"GroupId": group_id}]}
    context.ec2("AuthorizeSecurityGroupIngress", GroupId=group_id, IpPermissions=[from_itself])
    return group_id


def _make_interface(context: Context, name: str, subnet_id: str, groups: list[str]) -> str:
    interface_id: str = context.ec2(
        "CreateNetworkInterface",
        SubnetId=subnet_id,
        Groups=groups,
        Description=f"Amazon EKS {name}",
    )["NetworkInterface"]["NetworkInterfaceId"]
    interfaces.manage(context, interface_id)
    return interface_id


@RULES.on("eks:DescribeCluster")
def _describe(context: Context) -> Json:
    return {"cluster": get(context, context.params["name"])}


@RULES.on("eks:DeleteCluster")
def _delete(context: Context) -> Json:
    name = context.params["name"]
    cluster = get(context, name)
    arn = cluster["arn"]
    if cluster["status"] in ("CREATING", "UPDATING"):
        raise in_use(f"Cannot delete because cluster {name} is {cluster['status']}")
    if context.moto.call("eks", "ListNodegroups", clusterName=name)["nodegroups"]:
        raise in_use("Cluster has nodegroups attached")

    def finish() -> None:
        context.attempt("eks", "DeleteCluster", name=name)
        context.world.overlays.pop(arn, None)
        for instance_id, overlay in context.world.overlays.items():
            if "Operator" in overlay:  # a node of Auto Mode
                context.attempt("ec2", "TerminateInstances", InstanceIds=[instance_id])
        for interface_id in context.world.cluster_interfaces.pop(arn, []):
            interfaces.remove(context, interface_id)
        # EKS gives up on a group that something else holds, and leaves it to block the VPC.
        group_id = cluster["resourcesVpcConfig"].get("clusterSecurityGroupId")
        if group_id and not group_in_use(context, group_id):
            context.attempt("ec2", "DeleteSecurityGroup", GroupId=group_id)

    if cluster["status"] != "DELETING":
        context.overlay(arn)["status"] = "DELETING"
        context.world.timeline.after(context.strict.cluster_delete, finish)
    return {"cluster": get(context, name)}
