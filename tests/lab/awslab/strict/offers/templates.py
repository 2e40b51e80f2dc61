"""The launch template behind a node group."""

from awslab.call import Json
from awslab.strict.world import Context


def data_of(context: Context, group: Json) -> Json:
    """The data of the template that a group or its request names; empty if it names none."""
    if not (template := group.get("launchTemplate", {})).get("id"):
        return {}
    versions = context.ec2(
        "DescribeLaunchTemplateVersions",
        LaunchTemplateId=template["id"],
        Versions=[template.get("version", "1")],
    )["LaunchTemplateVersions"]
    return dict(versions[0]["LaunchTemplateData"])
