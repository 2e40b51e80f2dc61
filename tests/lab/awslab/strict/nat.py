"""NAT gateways: slow to come and go, and holding an interface and an address meanwhile."""

from awslab.call import Json
from awslab.errors import Violation
from awslab.strict import filters, interfaces
from awslab.strict.ec2 import gateways_of, require
from awslab.strict.world import Context, Rules

RULES = Rules()


def _remove(context: Context, nat: Json) -> None:
    context.ec2("DeleteNatGateway", NatGatewayId=nat["NatGatewayId"])
    for address in nat["NatGatewayAddresses"]:
        interfaces.remove(context, address["NetworkInterfaceId"])


@RULES.on("ec2:CreateNatGateway")
def _create(context: Context) -> Json:
    params = context.params
    public = params.setdefault("ConnectivityType", "public") == "public"
    if public and "AllocationId" not in params:
        raise Violation("MissingParameter", "A public NAT gateway needs an AllocationId")
    require(context, "Subnets", params.get("SubnetId", ""))
    # moto makes the interface before it looks at the address, and would leave it behind.
    taken = public and require(context, "Addresses", params["AllocationId"]).get("AssociationId")
    if taken:
        del params["AllocationId"]
    nat = context.forward()["NatGateway"]
    nat_id, vpc_id = nat["NatGatewayId"], nat["VpcId"]
    interfaces.manage(
        context,
        nat["NatGatewayAddresses"][0]["NetworkInterfaceId"],
        InterfaceType="nat_gateway",
        Description=f"Interface for NAT Gateway {nat_id}",
    )

    # AWS accepts these two mistakes, and fails the gateway later.
    failure = None
    if taken:
        failure = "Resource.AlreadyAssociated", "The Elastic IP address is already associated"
    elif public and not gateways_of(context, vpc_id):
        failure = "Gateway.NotAttached", f"Network {vpc_id} has no Internet gateway attached"
    overlay = context.overlay(nat_id)
    overlay["State"] = "pending"

    def finish() -> None:
        if overlay.get("State") != "pending":
            return
        del overlay["State"]
        if failure:
            _remove(context, nat)
            overlay.update(State="failed", FailureCode=failure[0], FailureMessage=failure[1])

    context.world.timeline.after(context.strict.nat_create, finish)
    return {"NatGateway": nat | overlay, "ClientToken": params.get("ClientToken")}


@RULES.on("ec2:DeleteNatGateway")
def _delete(context: Context) -> Json:
    nat = require(context, "NatGateways", context.params["NatGatewayId"])
    overlay = context.overlay(nat["NatGatewayId"])

    def finish() -> None:
        _remove(context, nat)
        overlay.clear()

    if (nat | overlay)["State"] not in ("deleting", "deleted"):
        overlay["State"] = "deleting"
        context.world.timeline.after(context.strict.nat_delete, finish)
    return {"NatGatewayId": nat["NatGatewayId"]}


@RULES.on("ec2:DescribeNatGateways")
def _describe(context: Context) -> Json:
    for nat_id in context.params.get("NatGatewayIds", []):
        require(context, "NatGateways", nat_id)
    keep = filters.take(context.params, {"state": "State"}, tags=True)
    shown = [nat | context.overlay(nat["NatGatewayId"]) for nat in context.forward()["NatGateways"]]
    return {"NatGateways": list(filter(keep, shown))}
