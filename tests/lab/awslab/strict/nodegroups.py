"""Managed node groups: their states, their failures and their tags."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict import clusters, members
from awslab.strict.config import Issue
from awslab.strict.iam import require_role
from awslab.strict.offers import templates
from awslab.strict.world import Context, Rules

RULES = Rules()


def get(context: Context, cluster: str, name: str) -> Json:
    reply = context.moto.call("eks", "DescribeNodegroup", clusterName=cluster, nodegroupName=name)
    group: Json = reply["nodegroup"]
    return group | context.overlay(group["nodegroupArn"])


def _health(failures: Mapping[str, Issue], name: str) -> Json:
    issues = [issue for pattern, issue in failures.items() if fnmatchcase(name, pattern)]
    return {"issues": [{"code": i.code, "message": i.message, "resourceIds": []} for i in issues]}


@RULES.on("eks:CreateNodegroup")
def _create(context: Context) -> Json:
    params = context.params
    cluster_name, name = params["clusterName"], params["nodegroupName"]
    if not re.fullmatch(r"[0-9A-Za-z][\w-]{0,62}", name, re.ASCII):  # not in the model
        raise clusters.invalid(f"The name '{name}' has invalid characters or is longer than 63")
    cluster = clusters.get(context, cluster_name)
    if cluster["status"] != "ACTIVE":
        message = f"Cluster '{cluster_name}' is not in ACTIVE status"
        raise AwsError("InvalidRequestException", message)
    require_role(context, params["nodeRole"], "ec2.amazonaws.com")
    vpc_id = clusters.require_subnets(context, params["subnets"])[0]["VpcId"]
    if vpc_id != cluster["resourcesVpcConfig"].get("vpcId", vpc_id):
        raise clusters.invalid("The subnets are not in the cluster's VPC")

    group = context.forward(version=params.get("version", cluster["version"]))["nodegroup"]
    context.world.node_subnets[group["nodegroupArn"]] = params["subnets"]
    overlay = context.overlay(group["nodegroupArn"])
    overlay.update(status="CREATING", health={"issues": []})
    if "ImageId" in templates.data_of(context, params):
        overlay["amiType"] = "CUSTOM"
    if "launchTemplate" in params:
        overlay["launchTemplate"] = {"version": "1"} | params["launchTemplate"]

    def finish() -> None:
        if overlay["status"] == "CREATING":
            health = _health(context.strict.create_failures, name)
            overlay.update(status="CREATE_FAILED" if health["issues"] else "ACTIVE", health=health)

    context.world.timeline.after(context.strict.nodegroup_create, finish)
    return {"nodegroup": group | overlay}


@RULES.on("eks:DescribeNodegroup")
def _describe(context: Context) -> Json:
    params = context.params
    return {"nodegroup": get(context, params["clusterName"], params["nodegroupName"])}


@RULES.on("eks:ListNodegroups")
def _list(context: Context) -> Json:
    clusters.get(context, context.params["clusterName"])
    return context.forward()


@RULES.on("eks:DeleteNodegroup")
def _delete(context: Context) -> Json:
    params = context.params
    group = get(context, params["clusterName"], params["nodegroupName"])
    overlay = context.overlay(group["nodegroupArn"])

    def finish() -> None:
        health = _health(context.strict.delete_failures, params["nodegroupName"])
        if health["issues"]:
            overlay.update(status="DELETE_FAILED", health=health)
        else:
            context.attempt("eks", "DeleteNodegroup", **params)
            context.world.node_subnets.pop(group["nodegroupArn"], None)

    if group["status"] != "DELETING":
        overlay["status"] = "DELETING"
        context.world.timeline.after(context.strict.nodegroup_delete, finish)
    return {"nodegroup": group | overlay}


def _retagged(item: Json, params: Json) -> Json:
    tags = item.get("tags", {}) | params.get("tags", {})
    return {key: value for key, value in tags.items() if key not in params.get("tagKeys", [])}


@RULES.on("eks:TagResource", "eks:UntagResource", "eks:ListTagsForResource")
def _tags(context: Context) -> Json:
    """moto cannot retag a node group or a profile, so the new tags show only through the proxy."""
    params = context.params
    arn = params["resourceArn"]
    missing = AwsError("NotFoundException", f"Resource {arn} was not found", 404)
    try:
        if member := members.with_arn(context, arn):
            member["tags"] = _retagged(member, params)
            return {"tags": member["tags"]}
        match arn.rpartition(":")[2].split("/"):
            case ["nodegroup", cluster, name, _]:
                group = get(context, cluster, name)
            case ["fargateprofile", cluster, name, _]:
                named = {"clusterName": cluster, "fargateProfileName": name}
                group = context.moto.call("eks", "DescribeFargateProfile", **named)[
                    "fargateProfile"
                ]
                group |= context.overlay(arn)
            case _ if "tagKeys" in params:  # moto reads only the first
                for key in params["tagKeys"]:
                    context.forward(tagKeys=[key])
                return {}
            case _:
                return context.forward()
    except AwsError as error:
        raise missing if error.status == 404 else error from None
    if arn not in (group.get("nodegroupArn"), group.get("fargateProfileArn")):
        raise missing
    context.overlay(arn)["tags"] = kept = _retagged(group, params)
    return {"tags": kept}
