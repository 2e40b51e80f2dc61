"""Client tokens: a repeat gets the first answer and makes nothing."""

import copy

from awslab.call import Json
from awslab.errors import AwsError, Violation
from awslab.strict import filters, instances
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()

_MEMBERS = {"ec2": "ClientToken", "eks": "clientRequestToken"}


def layer(context: Context, inner: Handler) -> Json:
    call = context.call
    token = call.params.get(_MEMBERS.get(call.service, ""))
    if not token:
        return inner(context)
    longest = 128 if "LaunchTemplate" in call.action else 64
    if call.service == "ec2" and len(token) > longest:  # the model says so only in prose
        raise Violation("InvalidParameterValue", f"ClientToken is over {longest} characters")

    key: tuple[str, ...] = (context.moto.account, call.region, call.name, token)
    if call.action == "RunInstances":  # its tokens hold in one zone, for which the subnet stands
        key += (instances.subnet_of(call.params),)
    if key not in context.world.tokens:
        reply = inner(context)  # a refusal does not use the token up
        context.world.tokens[key] = (call.params, copy.deepcopy(reply))
        return reply
    params, reply = context.world.tokens[key]
    if params != call.params:
        message = f"The client token {token} was already used with other parameters"
        raise AwsError("IdempotentParameterMismatch", message)
    if call.action == "RunInstances":
        _require_alive(context, [instance["InstanceId"] for instance in reply["Instances"]])
    return reply


def _require_alive(context: Context, ids: list[str]) -> None:
    (reservation,) = context.ec2("DescribeInstances", InstanceIds=ids)["Reservations"]
    if any(instance["State"]["Name"] == "terminated" for instance in reservation["Instances"]):
        message = "The client token is associated with a terminated instance"
        raise AwsError("IdempotentInstanceTerminated", message)


@RULES.on("ec2:RunInstances")
def _run_instances(context: Context) -> Json:
    reply = context.forward()
    for instance in reply["Instances"]:
        instance["ClientToken"] = context.params.get("ClientToken", "")
        context.overlay(instance["InstanceId"])["ClientToken"] = instance["ClientToken"]
    return reply


@RULES.on("ec2:DescribeInstances")
def _describe_instances(context: Context) -> Json:
    keep = filters.take(context.params, {"client-token": "ClientToken"})
    reservations = context.forward()["Reservations"]
    for reservation in reservations:
        shown = [each | context.overlay(each["InstanceId"]) for each in reservation["Instances"]]
        reservation["Instances"] = list(filter(keep, shown))
    return {"Reservations": [each for each in reservations if each["Instances"]]}
