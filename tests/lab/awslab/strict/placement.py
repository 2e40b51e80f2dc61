"""Placement groups, which exist only in the proxy."""

import uuid

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()


def _groups(context: Context) -> dict[str, Json]:
    return context.overlay(f"{context.moto.account}:{context.moto.region}:placement")


def _tags_of(listed: list[Json]) -> dict[str, str]:
    return {tag["Key"]: tag.get("Value", "") for tag in listed}


def _with_tags(group: Json, tags: dict[str, str]) -> Json:
    return group | {"Tags": [{"Key": key, "Value": value} for key, value in tags.items()]}


@RULES.on("ec2:CreatePlacementGroup")
def _create(context: Context) -> Json:
    params, groups = context.params, _groups(context)
    if (name := params["GroupName"]) in groups:
        raise AwsError("InvalidPlacementGroup.Duplicate", f"The group '{name}' already exists")
    tags = [tag for each in params.get("TagSpecifications", []) for tag in each["Tags"]]
    group = {"GroupName": name, "GroupId": f"pg-{uuid.uuid4().hex[:17]}", "State": "available"}
    groups[name] = group | {"Strategy": params["Strategy"], "Tags": tags}
    return {"PlacementGroup": groups[name]}


@RULES.on("ec2:DescribePlacementGroups")
def _describe(context: Context) -> Json:
    def passes(group: Json) -> bool:
        fields = {f"tag:{key}": value for key, value in _tags_of(group["Tags"]).items()}
        fields["group-name"] = group["GroupName"]
        filters = context.params.get("Filters", [])
        return all(fields.get(each["Name"]) in each["Values"] for each in filters)

    return {"PlacementGroups": list(filter(passes, _groups(context).values()))}


@RULES.on("ec2:DeletePlacementGroup")
def _delete(context: Context) -> Json:
    if not _groups(context).pop(name := context.params["GroupName"], None):
        raise AwsError("InvalidPlacementGroup.Unknown", f"The group '{name}' is unknown")
    return {}


def _retag(context: Context) -> bool:
    """Returns whether the call is for a placement group."""
    groups, asked = _groups(context), _tags_of(context.params.get("Tags", []))
    for name, group in groups.items():
        if group["GroupId"] in context.params["Resources"]:
            tags = {
                key: value for key, value in _tags_of(group["Tags"]).items() if key not in asked
            }
            groups[name] = _with_tags(
                group, tags | (asked if "Create" in context.call.name else {})
            )
            return True
    return False


def layer(context: Context, inner: Handler) -> Json:
    if context.call.name in ("ec2:CreateTags", "ec2:DeleteTags") and _retag(context):
        return {}
    return inner(context)
