"""Network interfaces in use, and those that a service holds for itself."""

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict import filters
from awslab.strict.ec2 import require
from awslab.strict.world import Context, Rules

RULES = Rules()

_FILTERS = {
    "status": "Status",
    "description": "Description",
    "interface-type": "InterfaceType",
    "requester-managed": "RequesterManaged",
}


def manage(context: Context, interface_id: str, **fields: str) -> None:
    """Makes it a service's own: in use, and not the account's to detach or delete."""
    attachment = {
        "AttachmentId": interface_id.replace("eni-", "ela-attach-"),
        "InstanceOwnerId": "amazon-aws",
        "DeviceIndex": 1,
        "Status": "attached",
    }
    context.overlay(interface_id).update(
        fields, Status="in-use", RequesterManaged=True, Attachment=attachment
    )


def remove(context: Context, interface_id: str) -> None:
    for address in context.describe("Addresses", NetworkInterfaceId=interface_id):
        context.ec2("DisassociateAddress", PublicIp=address["PublicIp"])
    context.attempt("ec2", "DeleteNetworkInterface", NetworkInterfaceId=interface_id)
    context.world.overlays.pop(interface_id, None)


def occupy(context: Context, description: str, subnets: list[str], groups: list[str]) -> None:
    """Gives a service an interface in each subnet, until `vacate` with that description."""
    for subnet in subnets:
        made = context.ec2(
            "CreateNetworkInterface", SubnetId=subnet, Groups=groups, Description=description
        )
        manage(context, made["NetworkInterface"]["NetworkInterfaceId"])


def vacate(context: Context, description: str) -> None:
    for interface in context.describe("NetworkInterfaces", Description=description):
        remove(context, interface["NetworkInterfaceId"])


def _shown(context: Context, interface: Json) -> Json:
    shown = interface | context.overlay(interface["NetworkInterfaceId"])
    return shown | {"Status": "in-use" if shown.get("Attachment") else "available"}


@RULES.on("ec2:DescribeNetworkInterfaces")
def _describe(context: Context) -> Json:
    keep = filters.take(context.params, _FILTERS)
    shown = [_shown(context, each) for each in context.forward()["NetworkInterfaces"]]
    return {"NetworkInterfaces": list(filter(keep, shown))}


@RULES.on("ec2:DeleteNetworkInterface")
def _delete(context: Context) -> Json:
    interface_id = context.params["NetworkInterfaceId"]
    if _shown(context, require(context, "NetworkInterfaces", interface_id))["Status"] == "in-use":
        raise AwsError("InvalidNetworkInterface.InUse", f"Interface: [{interface_id}] in use.")
    remove(context, interface_id)
    return {}


@RULES.on("ec2:DetachNetworkInterface")
def _detach(context: Context) -> Json:
    if context.params["AttachmentId"].startswith("ela-attach-"):
        message = "You are not allowed to manage 'ela-attach' attachments."
        raise AwsError("OperationNotPermitted", message)
    return context.forward()


@RULES.on("ec2:DisassociateAddress")
def _disassociate_address(context: Context) -> Json:
    key = "AssociationId" if "AssociationId" in context.params else "PublicIp"
    for address in context.describe("Addresses", **{key: context.params.get(key)}):
        if context.overlay(address.get("NetworkInterfaceId", "")).get("RequesterManaged"):
            raise AwsError("AuthFailure", "You do not have permission to access the resource.")
    return context.forward()
