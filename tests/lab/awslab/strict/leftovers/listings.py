"""Filters that moto lacks: wildcards in `tag-key`, and a log group's name by a part of it."""

from awslab.call import Json
from awslab.strict import filters
from awslab.strict.world import Context, Handler

_BY_TAG_KEY = ("Instances", "LaunchTemplates", "Snapshots", "Volumes")


def layer(context: Context, inner: Handler) -> Json:
    params = context.params
    if context.call.name == "logs:DescribeLogGroups" and "logGroupNamePattern" in params:
        return _log_groups_with(params.pop("logGroupNamePattern"), inner(context))
    plural = context.call.name.removeprefix("ec2:Describe")
    if plural not in _BY_TAG_KEY or "tag-key" not in [f["Name"] for f in params.get("Filters", [])]:
        return inner(context)

    keep = filters.take(params, {}, tags=True)
    reply = inner(context)
    for holder in reply.get("Reservations", [reply]):
        holder[plural] = list(filter(keep, holder.get(plural, [])))
    if plural == "Instances":
        reply["Reservations"] = [each for each in reply["Reservations"] if each[plural]]
    return reply


def _log_groups_with(text: str, reply: Json) -> Json:
    """Such a listing shows only these fields."""
    fields = ("arn", "creationTime", "logGroupName")
    groups = [group for group in reply["logGroups"] if text in group["logGroupName"]]
    return {"logGroups": [{field: group[field] for field in fields} for group in groups]}
