"""Deletion protection on clusters, load balancers and Auto Scaling groups."""

import uuid

from awslab.call import Json
from awslab.errors import AwsError, unsupported
from awslab.strict import clusters
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()


def layer(context: Context, inner: Handler) -> Json:
    params = context.params
    match context.call.name:
        case "eks:DeleteCluster" if clusters.get(context, params["name"]).get("deletionProtection"):
            raise AwsError("InvalidRequestException", "The cluster has deletion protection enabled")
        case "elbv2:DeleteLoadBalancer" if _is_protected_balancer(context):
            message = "The load balancer cannot be deleted because deletion protection is enabled"
            raise AwsError("OperationNotPermitted", message)
    return inner(context)


def _is_protected_balancer(context: Context) -> bool:
    reply = context.attempt("elbv2", "DescribeLoadBalancerAttributes", **context.params) or {}
    return {"Key": "deletion_protection.enabled", "Value": "true"} in reply.get("Attributes", [])


@RULES.on("eks:UpdateClusterConfig")
def _update_cluster(context: Context) -> Json:
    params = context.params
    if set(params) - {"clientRequestToken"} != {"name", "deletionProtection"}:
        raise unsupported("any update of a cluster but that of its deletion protection")
    overlay = context.overlay(clusters.get(context, params["name"])["arn"])
    overlay["deletionProtection"] = params["deletionProtection"]
    return {"update": {"id": str(uuid.uuid4()), "status": "Successful"}}


def _group_overlay(context: Context, name: str) -> Json:
    return context.overlay(f"{context.moto.account}:{context.moto.region}:group:{name}")


@RULES.on("autoscaling:UpdateAutoScalingGroup")
def _update_group(context: Context) -> Json:
    params = context.params
    if level := params.pop("DeletionProtection", None):
        _group_overlay(context, params["AutoScalingGroupName"])["DeletionProtection"] = level
    return context.forward()


@RULES.on("autoscaling:DescribeAutoScalingGroups")
def _describe_groups(context: Context) -> Json:
    groups = context.forward()["AutoScalingGroups"]
    shown = [each | _group_overlay(context, each["AutoScalingGroupName"]) for each in groups]
    return {"AutoScalingGroups": shown}


@RULES.on("autoscaling:DeleteAutoScalingGroup")
def _delete_group(context: Context) -> Json:
    name, forced = context.params["AutoScalingGroupName"], context.params.get("ForceDelete")
    reply = context.moto.call(
        "autoscaling", "DescribeAutoScalingGroups", AutoScalingGroupNames=[name]
    )
    if not reply["AutoScalingGroups"]:
        raise AwsError("ValidationError", f"AutoScalingGroup name not found: {name}")
    level = _group_overlay(context, name).get("DeletionProtection")
    if level == "prevent-all-deletion" or (level == "prevent-force-deletion" and forced):
        raise AwsError("ValidationError", f"The group {name} has deletion protection")
    if reply["AutoScalingGroups"][0].get("Instances") and not forced:
        raise AwsError("ResourceInUse", f"The group {name} still has instances")
    return context.forward()
