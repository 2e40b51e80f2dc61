"""EC2's dependency and not-found errors, where moto lets the call through."""

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict.kinds import KINDS, not_found
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()


def dry_run(context: Context, inner: Handler) -> Json:
    if context.call.service == "ec2" and context.params.get("DryRun"):
        raise AwsError("DryRunOperation", "Request would have succeeded, but DryRun is set.", 412)
    return inner(context)


def require(context: Context, plural: str, object_id: str) -> Json:
    kind = KINDS[plural]
    for found in context.describe(plural, **{kind.id_key: object_id}):
        return found
    raise not_found(object_id, kind)


def gateways_of(context: Context, vpc_id: str) -> list[str]:
    return [
        gateway["InternetGatewayId"]
        for gateway in context.describe("InternetGateways")
        if any(link["VpcId"] == vpc_id for link in gateway.get("Attachments", []))
    ]


def group_in_use(context: Context, group_id: str) -> bool:
    """Whether an interface, an instance or another group's rule names it."""
    named = [g for i in context.describe("NetworkInterfaces") for g in i.get("Groups", [])]
    for reservation in context.ec2("DescribeInstances")["Reservations"]:
        for instance in reservation["Instances"]:
            if instance["State"]["Name"] != "terminated":
                named += instance.get("SecurityGroups", [])
    for other in context.describe("SecurityGroups"):
        if other["GroupId"] != group_id:
            for rule in other.get("IpPermissions", []) + other.get("IpPermissionsEgress", []):
                named += rule.get("UserIdGroupPairs", [])
    return any(group.get("GroupId") == group_id for group in named)


def has_dependencies(kind: str, object_id: str) -> AwsError:
    # Like AWS, it does not say which: a client has to find the holder itself.
    message = f"The {kind} '{object_id}' has dependencies and cannot be deleted."
    return AwsError("DependencyViolation", message)


@RULES.on("ec2:DeleteVpc")
def _delete_vpc(context: Context) -> Json:
    vpc_id = require(context, "Vpcs", context.params["VpcId"])["VpcId"]
    groups = context.describe("SecurityGroups", VpcId=vpc_id)
    if gateways_of(context, vpc_id) or any(group["GroupName"] != "default" for group in groups):
        raise has_dependencies("vpc", vpc_id)
    return context.forward()


@RULES.on("ec2:DeleteSubnet")
def _delete_subnet(context: Context) -> Json:
    subnet_id = context.params["SubnetId"]
    # Instances, NAT gateways and clusters all hold a subnet through an interface.
    has_nodes = any(subnet_id in subnets for subnets in context.world.node_subnets.values())
    if has_nodes or context.describe("NetworkInterfaces", SubnetId=subnet_id):
        raise has_dependencies("subnet", subnet_id)
    reply = context.forward()
    for table in context.describe("RouteTables"):
        for link in table.get("Associations", []):
            if link.get("SubnetId") == subnet_id:
                context.ec2("DisassociateRouteTable", AssociationId=link["RouteTableAssociationId"])
    return reply


@RULES.on("ec2:ModifySubnetAttribute")
def _modify_subnet(context: Context) -> Json:
    """moto ignores the type of host names."""
    subnet_id = require(context, "Subnets", context.params["SubnetId"])["SubnetId"]
    if kind := context.params.get("PrivateDnsHostnameTypeOnLaunch"):
        context.overlay(subnet_id)["PrivateDnsNameOptionsOnLaunch"] = {"HostnameType": kind}
    return context.forward()


@RULES.on("ec2:DescribeSubnets")
def _describe_subnets(context: Context) -> Json:
    overlays = context.world.overlays
    subnets = context.forward()["Subnets"]
    return {"Subnets": [each | overlays.get(each["SubnetId"], {}) for each in subnets]}


@RULES.on("ec2:DeleteSecurityGroup")
def _delete_security_group(context: Context) -> Json:
    fields = {key: value for key, value in context.params.items() if key.startswith("Group")}
    for group in context.describe("SecurityGroups", **fields) if fields else []:
        if group["GroupName"] == "default":
            raise AwsError("CannotDelete", "The default security group cannot be deleted by a user")
        if group_in_use(context, group["GroupId"]):
            raise has_dependencies("security group", group["GroupId"])
    return context.forward()


@RULES.on("ec2:DetachInternetGateway")
def _detach_internet_gateway(context: Context) -> Json:
    vpc_id = context.params["VpcId"]
    if context.params["InternetGatewayId"] in gateways_of(context, vpc_id):
        interfaces = context.describe("NetworkInterfaces", VpcId=vpc_id)
        if any(interface.get("Association", {}).get("PublicIp") for interface in interfaces):
            message = f"Network {vpc_id} has some mapped public address(es)."
            raise AwsError("DependencyViolation", message)
    return context.forward()


@RULES.on("ec2:ReleaseAddress")
def _release_address(context: Context) -> Json:
    key = "AllocationId" if "AllocationId" in context.params else "PublicIp"
    for address in context.describe("Addresses", **{key: context.params.get(key)}):
        # moto keeps the association of an interface that went with its instance.
        holder = address.get("NetworkInterfaceId")
        if holder and context.describe("NetworkInterfaces", NetworkInterfaceId=holder):
            raise AwsError("InvalidIPAddress.InUse", f"Address {address['PublicIp']} is in use.")
    return context.forward()


@RULES.on("ec2:CreateRoute")
def _create_route(context: Context) -> Json:
    table = require(context, "RouteTables", context.params["RouteTableId"])
    gateway_id = context.params.get("GatewayId", "")
    if gateway_id.startswith("igw-") and gateway_id not in gateways_of(context, table["VpcId"]):
        require(context, "InternetGateways", gateway_id)
        ends = f"route table {table['RouteTableId']} and network gateway {gateway_id}"
        raise AwsError("InvalidParameterValue", f"{ends} belong to different networks")
    nat_id = context.params.get("NatGatewayId")
    if nat_id and not context.describe("NatGateways", NatGatewayId=nat_id, State="available"):
        raise AwsError("InvalidNatGatewayID.NotFound", f"The ID '{nat_id}' does not exist")
    return context.forward()


@RULES.on("ec2:DescribeRouteTables")
def _describe_route_tables(context: Context) -> Json:
    """A route whose gateway is gone or detached stays, as a black hole."""
    reply = context.forward()
    for table in reply["RouteTables"]:
        for route in table.get("Routes", []):
            if nat_id := route.get("NatGatewayId"):
                live = bool(context.describe("NatGateways", NatGatewayId=nat_id, State="available"))
            elif (gateway_id := route.get("GatewayId", "")).startswith("igw-"):
                live = gateway_id in gateways_of(context, table["VpcId"])
            else:
                continue
            route["State"] = "active" if live else "blackhole"
    return reply


@RULES.on("ec2:DescribeLaunchTemplates", "ec2:DescribeKeyPairs")
def _describe_by_id(context: Context) -> Json:
    plural = context.call.action.removeprefix("Describe")
    for object_id in context.params.get(f"{KINDS[plural].id_key}s", []):
        require(context, plural, object_id)
    return context.forward()


@RULES.on("ec2:DeleteLaunchTemplate")
def _delete_launch_template(context: Context) -> Json:
    if template_id := context.params.get("LaunchTemplateId"):
        require(context, "LaunchTemplates", template_id)
    return context.forward()
