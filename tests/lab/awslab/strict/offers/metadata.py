"""The account's default for tags in the metadata service, which forbids a slash in their keys."""

from awslab.call import Json
from awslab.errors import AwsError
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


def layer(context: Context, inner: Handler) -> Json:
    params = context.params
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
