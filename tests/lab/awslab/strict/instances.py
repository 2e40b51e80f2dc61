"""Instances: checked against their image, short of capacity, and slow to come and go."""

from fnmatch import fnmatchcase

from awslab.call import Json
from awslab.errors import AwsError, Violation
from awslab.strict import images
from awslab.strict.ec2 import require
from awslab.strict.world import Context, Handler

_AUTO_MODE_TAG = "eks:kubernetes-node-pool-name"
_PENDING = {"Code": 0, "Name": "pending"}
_SHUTTING_DOWN = {"Code": 32, "Name": "shutting-down"}


def layer(context: Context, inner: Handler) -> Json:
    if context.call.name == "ec2:RunInstances" and "ImageId" in context.params:
        return _run(context, inner)
    if context.call.name == "ec2:TerminateInstances" and context.strict.instance_delete:
        ids = context.params["InstanceIds"]
        return {"TerminatingInstances": [_terminate(context, each) for each in ids]}
    return inner(context)


def subnet_of(params: Json) -> str:
    """Where a RunInstances request asks for its instances; empty for the default VPC."""
    return str(params.get("NetworkInterfaces", [params])[0].get("SubnetId", ""))


def _with_disks_of(image: Json, asked: list[Json]) -> list[Json]:
    disks = {each["DeviceName"]: each["Ebs"] for each in image["BlockDeviceMappings"]}
    for each in asked:
        device = each["DeviceName"]
        disks[device] = disks.get(device, {}) | each.get("Ebs", {})
    return [{"DeviceName": device, "Ebs": ebs} for device, ebs in disks.items()]


def _check(context: Context) -> None:
    params = context.params
    if "NetworkInterfaces" in params and {"SubnetId", "SecurityGroupIds"} & set(params):
        message = "With network interfaces, the subnet and the groups must be given on those"
        raise Violation("InvalidParameterCombination", message)
    if profile := params.get("IamInstanceProfile"):
        name = profile.get("Name") or profile["Arn"].rpartition("/")[2]
        exists = context.attempt("iam", "GetInstanceProfile", InstanceProfileName=name)
        if not exists or context.age("iam:InstanceProfile", name) < context.strict.role_propagation:
            raise AwsError("InvalidParameterValue", f"Invalid IAM Instance Profile name: {name}")
    if subnet := subnet_of(params):
        require(context, "Subnets", subnet)
    kind = params.get("InstanceType", "m1.small")
    if any(fnmatchcase(f"{kind} {subnet}", pattern) for pattern in context.strict.no_capacity):
        message = f"We currently do not have sufficient {kind} capacity in the zone you requested."
        raise AwsError("InsufficientInstanceCapacity", message, 500)


def _run(context: Context, inner: Handler) -> Json:
    params = context.params
    image = images.require(context, params["ImageId"])
    _check(context)
    params["BlockDeviceMappings"] = _with_disks_of(image, params.get("BlockDeviceMappings", []))
    reply = inner(context)
    for instance in reply["Instances"]:
        interfaces = [each["NetworkInterfaceId"] for each in instance["NetworkInterfaces"]]
        for wanted in params.get("TagSpecifications", []):
            if wanted["ResourceType"] == "network-interface":  # which moto ignores
                context.ec2("CreateTags", Resources=interfaces, Tags=wanted["Tags"])
        if any(tag["Key"] == _AUTO_MODE_TAG for tag in instance.get("Tags", [])):
            context.overlay(instance["InstanceId"])["Operator"] = {"Managed": True}
        _start(context, instance["InstanceId"])
    return reply


def _start(context: Context, instance_id: str) -> None:
    overlay = context.overlay(instance_id)
    overlay["State"] = _PENDING

    def finish() -> None:
        if overlay.get("State") is not _PENDING:
            return
        del overlay["State"]
        if failure := context.strict.instance_failure:
            context.ec2("TerminateInstances", InstanceIds=[instance_id])
            overlay["StateReason"] = {"Code": failure.partition(":")[0], "Message": failure}

    context.world.timeline.after(context.strict.instance_create, finish)


def _terminate(context: Context, instance_id: str) -> Json:
    (reservation,) = context.ec2("DescribeInstances", InstanceIds=[instance_id])["Reservations"]
    overlay = context.overlay(instance_id)
    previous = (reservation["Instances"][0] | overlay)["State"]

    def finish() -> None:
        context.attempt("ec2", "TerminateInstances", InstanceIds=[instance_id])
        del overlay["State"]

    if previous["Name"] not in ("shutting-down", "terminated"):
        overlay["State"] = _SHUTTING_DOWN
        context.world.timeline.after(context.strict.instance_delete, finish)
    current = overlay.get("State", previous)
    return {"InstanceId": instance_id, "PreviousState": previous, "CurrentState": current}
