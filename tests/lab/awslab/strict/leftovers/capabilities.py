"""EKS capabilities, which moto lacks. They exist only in the proxy, and hold their cluster."""

import uuid

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict import clusters, members
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()


def _held(context: Context, cluster: str) -> dict[str, Json]:
    overlay = context.overlay(clusters.get(context, cluster)["arn"])
    held: dict[str, Json] = overlay.setdefault("lab:capability", {})
    return held


def _get(context: Context) -> Json:
    name = context.params["capabilityName"]
    if found := _held(context, context.params["clusterName"]).get(name):
        return found
    raise AwsError("ResourceNotFoundException", f"No capability {name} was found", 404)


def layer(context: Context, inner: Handler) -> Json:
    if context.call.name == "eks:DeleteCluster" and _held(context, context.params["name"]):
        raise clusters.in_use("Cluster has capabilities attached")
    return inner(context)


@RULES.on("eks:CreateCapability")
def _create(context: Context) -> Json:
    params = context.params
    held, name = _held(context, params["clusterName"]), params["capabilityName"]
    if name in held or any(each["type"] == params["type"] for each in held.values()):
        raise clusters.in_use(f"The cluster has a capability {name}, or another of its type")
    cluster = clusters.get(context, params["clusterName"])["arn"]
    arn = f"{cluster.replace(':cluster/', ':capability/')}/{name}/{uuid.uuid4()}"
    held[name] = params | {"arn": arn, "status": "ACTIVE"}
    entry = {"principalArn": params["roleArn"], "type": "STANDARD", "policies": {}, "lab:born": 0}
    entry["accessEntryArn"] = arn.replace(":capability/", ":access-entry/")
    members.all_of(context, "access entry").setdefault(params["roleArn"], entry)
    return {"capability": held[name]}


@RULES.on("eks:DescribeCapability")
def _describe(context: Context) -> Json:
    return {"capability": _get(context)}


@RULES.on("eks:ListCapabilities")
def _list(context: Context) -> Json:
    return {"capabilities": list(_held(context, context.params["clusterName"]).values())}


@RULES.on("eks:DeleteCapability")
def _delete(context: Context) -> Json:
    capability, held = _get(context), _held(context, context.params["clusterName"])
    if capability["status"] == "DELETING":
        raise clusters.in_use("The capability is being deleted")
    capability["status"] = "DELETING"

    def finish() -> None:
        del held[capability["capabilityName"]]

    context.world.timeline.after(context.strict.nodegroup_delete, finish)
    return {"capability": capability}
