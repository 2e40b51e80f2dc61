"""What EKS does beside the call itself: an issuer, a log group, a look at a launch template."""

import base64
import uuid

from awslab.call import Json
from awslab.strict import clusters
from awslab.strict.world import Context, Handler


def layer(context: Context, inner: Handler) -> Json:
    if context.call.name == "eks:CreateNodegroup" and "launchTemplate" in context.params:
        _check_template(context)
    elif context.call.name == "logs:DeleteLogGroup":
        _forget_tags(context, context.params["logGroupName"])
    reply = inner(context)
    if context.call.name == "eks:CreateCluster":
        _start(context, reply["cluster"])
    elif context.call.name == "logs:DeleteLogGroup":
        _write_logs_again(context, context.params["logGroupName"])
    return reply


def _writer(context: Context, log_group: str) -> Json:
    return context.overlay(f"{context.moto.account}:{context.moto.region}:{log_group}")


def _start(context: Context, cluster: Json) -> None:
    # moto gives every cluster the same issuer. No one may dial this one either.
    issuer = f"https://oidc.eks.{context.moto.region}.amazonaws.com/id/{uuid.uuid4().hex.upper()}"
    context.overlay(cluster["arn"])["identity"] = {"oidc": {"issuer": issuer}}
    setups = context.params.get("logging", {}).get("clusterLogging", [])
    if any(setup.get("enabled") and setup.get("types") for setup in setups):
        log_group = f"/aws/eks/{cluster['name']}/cluster"
        _writer(context, log_group)["cluster"] = cluster["name"]
        context.attempt("logs", "CreateLogGroup", logGroupName=log_group)


def _forget_tags(context: Context, log_group: str) -> None:
    """moto would give them to the next group of that name."""
    reply = context.attempt("logs", "ListTagsLogGroup", logGroupName=log_group) or {}
    if keys := list(reply.get("tags", {})):
        context.moto.call("logs", "UntagLogGroup", logGroupName=log_group, tags=keys)


def _write_logs_again(context: Context, log_group: str) -> None:
    """The group comes back for as long as its cluster lives, and once more for the last lines."""
    writer = _writer(context, log_group)
    if "cluster" in writer:
        context.moto.call("logs", "CreateLogGroup", logGroupName=log_group)
        if not context.attempt("eks", "DescribeCluster", name=writer["cluster"]):
            writer.clear()


def _check_template(context: Context) -> None:
    params = context.params
    template_id = params["launchTemplate"].get("id", "")
    is_new = context.age("ec2", template_id) < context.strict.read_lag
    if is_new or not context.describe("LaunchTemplates", LaunchTemplateId=template_id):
        raise clusters.invalid(f"Launch template {template_id} could not be found")
    versions = context.ec2(
        "DescribeLaunchTemplateVersions",
        LaunchTemplateId=template_id,
        Versions=[params["launchTemplate"].get("version", "1")],
    )["LaunchTemplateVersions"]
    data = versions[0]["LaunchTemplateData"]

    forbidden = ["diskSize", "remoteAccess"]
    forbidden += ["instanceTypes"] if data.get("InstanceType") else []
    forbidden += ["amiType", "releaseVersion", "version"] if data.get("ImageId") else []
    for name in forbidden:
        if params.get(name, "CUSTOM") != "CUSTOM":
            raise clusters.invalid(f"{name} cannot be given with this launch template")
    text = base64.b64decode(data.get("UserData", ""))
    is_merged = not data.get("ImageId") and "BOTTLEROCKET" not in params.get("amiType", "")
    if text and is_merged and b"multipart/mixed" not in text:
        raise clusters.invalid("User data was not in the MIME multipart format")
