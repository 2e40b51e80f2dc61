"""Eventual consistency: for a while, reads do not show what was just made."""

from collections.abc import Iterator
from typing import Any

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict.kinds import KINDS, not_found
from awslab.strict.world import Context, Handler

_EC2_CREATES = {f"Create{plural[:-1]}": plural for plural in KINDS} | {
    "AllocateAddress": "Addresses",
    "RunInstances": "Instances",
    "ImportKeyPair": "KeyPairs",
}

# The parameters that name an object in its create and in its read; then its listing.
_NAMED = {
    "iam:Role": (("RoleName",), "GetRole", "Roles"),
    "iam:InstanceProfile": (("InstanceProfileName",), "GetInstanceProfile", "InstanceProfiles"),
    "eks:Cluster": (("name",), "DescribeCluster", "clusters"),
    "eks:Nodegroup": (("clusterName", "nodegroupName"), "DescribeNodegroup", "nodegroups"),
}


def layer(context: Context, inner: Handler) -> Json:
    if context.call.service == "ec2":
        return _ec2(context, inner)
    for kind, (_, read, _) in _NAMED.items():
        service, noun = kind.split(":")
        actions = (f"Create{noun}", read, f"List{noun}s")
        if context.call.service == service and context.call.action in actions:
            return _named(context, inner, kind)
    return inner(context)


def _hidden(context: Context, kind: str, name: str) -> bool:
    return context.age(kind, name) < context.strict.read_lag


def _named(context: Context, inner: Handler, kind: str) -> Json:
    keys, read, listing = _NAMED[kind]
    action = context.call.action

    def name(fields: Json) -> str:
        return "/".join(fields[key] for key in keys)

    if action == read and _hidden(context, kind, name(context.params)):
        code = "NoSuchEntity" if context.call.service == "iam" else "ResourceNotFoundException"
        raise AwsError(code, f"{name(context.params)} cannot be found.", 404)
    reply = inner(context)
    if action.startswith("Create"):
        context.record_birth(kind, name(context.params))
    elif action.startswith("List"):
        shown = []
        for item in reply[listing]:  # IAM lists objects, EKS bare names
            fields = item if isinstance(item, dict) else context.params | {keys[-1]: item}
            if not _hidden(context, kind, name(fields)):
                shown.append(item)
        reply[listing] = shown
    return reply


def _ec2(context: Context, inner: Handler) -> Json:
    call = context.call
    if not call.mutating or context.strict.lag_writes:
        for object_id in _ids(context.params):
            if _hidden(context, "ec2", object_id):
                raise not_found(object_id)
    reply = inner(context)

    def visible(items: list[Json], plural: str) -> list[Json]:
        return [i for i in items if not _hidden(context, "ec2", i.get(KINDS[plural].id_key, ""))]

    if plural := _EC2_CREATES.get(call.action):
        for made in reply.get(plural) or [reply.get(plural[:-1], reply)]:
            context.record_birth("ec2", made.get(KINDS[plural].id_key, ""))
    elif call.action == "DescribeInstances":
        for reservation in reply["Reservations"]:
            reservation["Instances"] = visible(reservation["Instances"], "Instances")
        reply["Reservations"] = [each for each in reply["Reservations"] if each["Instances"]]
    elif (plural := call.action.removeprefix("Describe")) in KINDS:
        reply[plural] = visible(reply.get(plural, []), plural)
    return reply


def _ids(value: Any, name: str = "") -> Iterator[str]:
    """The ids that a request refers to. An id in a filter only fails to match."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _ids(item, key)
    elif isinstance(value, list):
        for item in value:
            yield from _ids(item, name)
    elif isinstance(value, str) and value and name.endswith(("Id", "Ids", "Resources", "Groups")):
        yield value
