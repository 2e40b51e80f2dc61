"""Endpoints, egress-only gateways and network ACLs, which hold their VPC."""

from awslab.call import Json
from awslab.strict import filters
from awslab.strict.ec2 import has_dependencies
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()


def layer(context: Context, inner: Handler) -> Json:
    params = context.params
    if context.call.name == "ec2:DeleteVpc" and _has_extras(context, params["VpcId"]):
        raise has_dependencies("vpc", params["VpcId"])
    if context.call.name == "ec2:DeleteRouteTable":
        overlays, table = context.world.overlays.values(), params["RouteTableId"]
        if any(table in each.get("RouteTableIds", []) for each in overlays):
            raise has_dependencies("routeTable", table)
    reply = inner(context)
    if context.call.name == "ec2:DeleteSubnet":
        _leave_acl(context, params["SubnetId"])
    return reply


@RULES.on("ec2:DescribeNetworkAcls")
def _describe_acls(context: Context) -> Json:
    keep = filters.take(context.params, {"network-acl-id": "NetworkAclId"})
    return {"NetworkAcls": list(filter(keep, context.forward()["NetworkAcls"]))}


def _has_extras(context: Context, vpc_id: str) -> bool:
    endpoints = context.describe("VpcEndpoints", VpcId=vpc_id)
    gateways = context.describe("EgressOnlyInternetGateways")
    return (
        any(endpoint["State"] != "deleted" for endpoint in endpoints)
        or any(link["VpcId"] == vpc_id for each in gateways for link in each["Attachments"])
        or bool(context.describe("NetworkAcls", VpcId=vpc_id, IsDefault=False))
    )


def _leave_acl(context: Context, subnet_id: str) -> None:
    """moto keeps the association of a deleted subnet, where it would hold the ACL."""
    acls = context.describe("NetworkAcls")
    for acl in (each for each in acls if not each["IsDefault"]):
        for link in (each for each in acl["Associations"] if each["SubnetId"] == subnet_id):
            default = next(a for a in acls if a["IsDefault"] and a["VpcId"] == acl["VpcId"])
            context.ec2(
                "ReplaceNetworkAclAssociation",
                AssociationId=link["NetworkAclAssociationId"],
                NetworkAclId=default["NetworkAclId"],
            )
