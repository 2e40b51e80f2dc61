"""IAM's listings and delete conflicts, and how EKS judges a role."""

import urllib.parse

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict.world import Context, Rules

RULES = Rules()


def require_role(context: Context, arn: str, principal: str) -> None:
    """A role that has not propagated gets the very same error as one that does not exist."""
    name = arn.rpartition("/")[2]
    role = (context.attempt("iam", "GetRole", RoleName=name) or {}).get("Role", {})
    if (
        role.get("Arn") != arn
        or principal not in urllib.parse.unquote(role["AssumeRolePolicyDocument"])
        or context.age("iam:Role", name) < context.strict.role_propagation
    ):
        reason = (
            "could not be assumed because it does not exist or the trusted entity is not correct"
        )
        raise AwsError("InvalidParameterException", f"Role with arn: {arn}, {reason}")


@RULES.on("iam:ListInstanceProfiles")
def _list_instance_profiles(context: Context) -> Json:
    reply, prefix = context.forward(), context.params.get("PathPrefix", "/")
    profiles = [each for each in reply["InstanceProfiles"] if each["Path"].startswith(prefix)]
    for profile in profiles:
        profile.pop("Tags", None)  # IAM's listings omit them
    return reply | {"InstanceProfiles": profiles}


@RULES.on("iam:ListInstanceProfileTags")
def _list_instance_profile_tags(context: Context) -> Json:
    profile = context.moto.call("iam", "GetInstanceProfile", **context.params)["InstanceProfile"]
    return {"Tags": profile.get("Tags", []), "IsTruncated": False}


@RULES.on("iam:RemoveRoleFromInstanceProfile")
def _remove_role_from_instance_profile(context: Context) -> Json:
    name, role = context.params["InstanceProfileName"], context.params["RoleName"]
    reply = context.moto.call("iam", "GetInstanceProfile", InstanceProfileName=name)
    if role not in [each["RoleName"] for each in reply["InstanceProfile"]["Roles"]]:
        raise AwsError("NoSuchEntity", f"The role with name {role} cannot be found.", 404)
    return context.forward()


@RULES.on("iam:DeletePolicy")
def _delete_policy(context: Context) -> Json:
    if context.moto.call("iam", "GetPolicy", **context.params)["Policy"].get("AttachmentCount"):
        raise AwsError("DeleteConflict", "Cannot delete a policy attached to entities.", 409)
    return context.forward()
