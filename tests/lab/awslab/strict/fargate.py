"""Fargate profiles: slow, one at a time, and in the way of their cluster's deletion."""

from awslab.call import Json
from awslab.strict import clusters
from awslab.strict.iam import require_role
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()


def _names(context: Context, cluster: str) -> list[str]:
    clusters.get(context, cluster)
    reply = context.moto.call("eks", "ListFargateProfiles", clusterName=cluster)
    return list(reply["fargateProfileNames"])


def _get(context: Context, name: str) -> Json:
    cluster = clusters.get(context, context.params["clusterName"])["name"]
    profile: Json = context.moto.call(
        "eks", "DescribeFargateProfile", clusterName=cluster, fargateProfileName=name
    )["fargateProfile"]
    return profile | context.overlay(profile["fargateProfileArn"])


def _require_quiet(context: Context) -> None:
    for name in _names(context, context.params["clusterName"]):
        if (status := _get(context, name)["status"]) != "ACTIVE":
            raise clusters.in_use(f"Cannot go on because the profile {name} is {status}")


def layer(context: Context, inner: Handler) -> Json:
    if context.call.name == "eks:DeleteCluster" and _names(context, context.params["name"]):
        raise clusters.in_use("Cluster has fargate profiles attached")
    return inner(context)


@RULES.on("eks:CreateFargateProfile")
def _create(context: Context) -> Json:
    _require_quiet(context)
    require_role(context, context.params["podExecutionRoleArn"], "eks-fargate-pods.amazonaws.com")
    for subnet in clusters.require_subnets(context, context.params["subnets"]):
        if subnet["MapPublicIpOnLaunch"]:
            raise clusters.invalid(f"Subnet {subnet['SubnetId']} is not a private subnet")
    profile = context.forward()["fargateProfile"]
    overlay = context.overlay(profile["fargateProfileArn"])
    overlay["status"] = "CREATING"
    context.world.timeline.after(
        context.strict.nodegroup_create, lambda: overlay.update(status="ACTIVE")
    )
    return {"fargateProfile": profile | overlay}


@RULES.on("eks:DescribeFargateProfile")
def _describe(context: Context) -> Json:
    return {"fargateProfile": _get(context, context.params["fargateProfileName"])}


@RULES.on("eks:ListFargateProfiles")
def _list(context: Context) -> Json:
    return {"fargateProfileNames": _names(context, context.params["clusterName"])}


@RULES.on("eks:DeleteFargateProfile")
def _delete(context: Context) -> Json:
    profile = _get(context, context.params["fargateProfileName"])
    _require_quiet(context)
    context.overlay(profile["fargateProfileArn"])["status"] = "DELETING"

    def finish() -> None:
        context.attempt("eks", "DeleteFargateProfile", **context.params)

    context.world.timeline.after(context.strict.nodegroup_delete, finish)
    return {"fargateProfile": profile | {"status": "DELETING"}}
