"""Node groups and Fargate profiles that EKS accepts, but whose nodes cannot join."""

from awslab.call import Json
from awslab.strict import clusters, members
from awslab.strict.world import Context, Handler

_ROLE_FIELDS = {
    "eks:CreateNodegroup": "nodeRole",
    "eks:CreateFargateProfile": "podExecutionRoleArn",
}


def _cni_lacks_agent(context: Context) -> bool:
    accounts = {each["serviceAccount"] for each in members.all_of(context, "association").values()}
    return "aws-node" in accounts and "eks-pod-identity-agent" not in members.all_of(
        context, "addon"
    )


def layer(context: Context, inner: Handler) -> Json:
    if not (field := _ROLE_FIELDS.get(context.call.name)):
        return inner(context)
    params = context.params
    access = clusters.get(context, params["clusterName"]).get("accessConfig", {})
    unmapped = False
    if access.get("authenticationMode") == "CONFIG_MAP":
        # aws-auth matches only an ARN with no path, and EKS finds the role by its name.
        prefix, *path, name = params[field].split("/")
        unmapped = bool(path)
        arn = (
            (context.attempt("iam", "GetRole", RoleName=name) or {}).get("Role", {}).get("Arn", "")
        )
        if not path and arn.startswith(f"{prefix}/"):
            params[field] = arn
    reply = inner(context)
    (made,) = reply.values()
    overlay = context.overlay(made.get("nodegroupArn") or made["fargateProfileArn"])

    def finish() -> None:
        if overlay["status"] != "ACTIVE":
            return
        if not context.attempt("eks", "DescribeCluster", name=params["clusterName"]):
            return
        if unmapped or (field == "nodeRole" and _cni_lacks_agent(context)):
            issue = {"code": "NodeCreationFailure", "message": "Instances failed to join"}
            overlay.update(status="CREATE_FAILED", health={"issues": [issue]})

    context.world.timeline.after(context.strict.nodegroup_create, finish)
    return reply
