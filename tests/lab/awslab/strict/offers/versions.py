"""The versions of Kubernetes that EKS has, and the images that it has for each."""

from awslab.call import Json
from awslab.strict import clusters
from awslab.strict.world import Context, Handler, Rules

RULES = Rules()

EXTENDED = ("1.30", "1.31", "1.32", "1.33")
STANDARD = ("1.34", "1.35", "1.36")
DEFAULT = "1.34"


@RULES.on("eks:DescribeClusterVersions")
def _describe(_: Context) -> Json:
    return {
        "clusterVersions": [
            {
                "clusterVersion": version,
                "defaultVersion": version == DEFAULT,
                "versionStatus": "EXTENDED_SUPPORT" if version in EXTENDED else "STANDARD_SUPPORT",
            }
            for version in reversed(EXTENDED + STANDARD)
        ]
    }


def layer(context: Context, inner: Handler) -> Json:
    params = context.params
    if context.call.name == "eks:CreateCluster":
        version = params.setdefault("version", DEFAULT)
        if version not in EXTENDED + STANDARD:
            raise clusters.invalid(f"unsupported Kubernetes version {version}")
        if version in EXTENDED and params.get("upgradePolicy") == {"supportType": "STANDARD"}:
            raise clusters.invalid(f"The upgrade policy of {version} must be EXTENDED")
    elif context.call.name == "eks:CreateNodegroup":
        version = clusters.get(context, params["clusterName"])["version"]
        kind, release = params.get("amiType", ""), params.get("releaseVersion", f"{version}.")
        if kind.startswith("AL2_") and version > "1.32":
            raise clusters.invalid(f"AMI Type {kind} is only supported for 1.32 or earlier")
        if "BOTTLEROCKET" not in kind and not release.startswith(f"{version}."):
            raise clusters.invalid(f"The release {release} is not valid for {version}")
    return inner(context)
