"""The metadata service: tags in it may have no slash, and pods reach it only in two hops."""

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict import members
from awslab.strict.offers import templates
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()


def _defaults(context: Context) -> Json:
    return context.overlay(f"{context.moto.account}:{context.moto.region}:metadata")


@RULES.on("ec2:ModifyInstanceMetadataDefaults")
def _modify(context: Context) -> Json:
    _defaults(context).update(context.params)
    return {"Return": True}


def _shows_tags(context: Context, launch: Json) -> bool:
    options = _defaults(context) | launch.get("MetadataOptions", {})
    return bool(options.get("InstanceMetadataTags") == "enabled")


def _lacks_credentials(context: Context, addon: Json) -> bool:
    if addon["addonName"] != "aws-ebs-csi-driver" or "serviceAccountRoleArn" in addon:
        return False
    identities = members.all_of(context, "association").values()
    if any(each["serviceAccount"] == "ebs-csi-controller-sa" for each in identities):
        return False
    launches = (templates.data_of(context, group) for group in members.running_groups(context))
    hops = (each.get("MetadataOptions", {}).get("HttpPutResponseHopLimit", 1) for each in launches)
    return all(limit < 2 for limit in hops) and not members.has_other_nodes(context)


def layer(context: Context, inner: Handler) -> Json:
    params = context.params
    if context.call.name == "eks:DescribeAddon":
        addon = inner(context)["addon"]
        if addon["status"] == "ACTIVE" and _lacks_credentials(context, addon):
            issue = {"code": "InsufficientNumberOfReplicas", "message": "no credentials"}
            addon = addon | {"status": "DEGRADED", "health": {"issues": [issue]}}
        return {"addon": addon}
    if context.call.name == "ec2:RunInstances" and _shows_tags(context, params):
        for each in params.get("TagSpecifications", []):
            keys = [tag["Key"] for tag in each["Tags"] if "/" in tag["Key"]]
            if keys and each["ResourceType"] == "instance":
                raise AwsError("InvalidParameterValue", f"'{keys[0]}' is not a valid tag key")
    elif context.call.name == "eks:CreateNodegroup" and _shows_tags(
        context, templates.data_of(context, params)
    ):
        message = "'k8s.io/cluster-autoscaler/enabled' is not a valid tag key"
        raise AwsError("InvalidRequestException", message)
    return inner(context)
