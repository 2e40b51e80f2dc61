"""Updates of clusters, node groups and add-ons: one at a time, slow, and able to fail."""

import uuid
from collections.abc import Callable
from fnmatch import fnmatchcase

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict import clusters, members, nodegroups
from awslab.strict.offers import templates, versions
from awslab.strict.world import Context, Rules

RULES = Rules()

_MOST_SKEW = 3
_MEMBER_KEYS = ("nodegroupName", "addonName")


def _minor(version: str) -> int:
    return int(version.split(".")[1])


def _updates(context: Context) -> dict[str, Json]:
    cluster = clusters.get(context, context.params.get("clusterName") or context.params["name"])
    held: dict[str, Json] = context.overlay(cluster["arn"]).setdefault("lab:update", {})
    return held


def _member(params: Json) -> Json:
    return {key: params[key] for key in _MEMBER_KEYS if key in params}


def _start(context: Context, kind: str, target: Json, change: Callable[[], Json]) -> Json:
    """`target` gets the fields that `change` returns. Its status shows the update only late."""
    held, member = _updates(context), _member(context.params)
    name = next(iter(member.values()), context.params.get("name", ""))
    for other in held.values():
        if other["status"] == "InProgress" and other["lab:member"] in (member, {}):
            raise clusters.in_use(f"Cannot {kind} because {other['id']} is in progress")
    if target.get("status") in ("CREATING", "DELETING"):
        raise clusters.in_use(f"Cannot {kind} because {name} is {target['status']}")
    timeline = context.world.timeline
    update: Json = {"id": str(uuid.uuid4()), "status": "InProgress", "type": kind}
    update |= {"lab:member": member, "lab:born": timeline.now()}
    held[update["id"]] = update

    def show() -> None:
        if update["status"] == "InProgress" and target.get("status") != "DELETING":
            target["status"] = "UPDATING"

    def finish() -> None:
        update["errors"] = [
            {"errorCode": issue.code, "errorMessage": issue.message}
            for pattern, issue in context.strict.update_failures.items()
            if fnmatchcase(name, pattern)
        ]
        update["status"] = "Failed" if update["errors"] else "Successful"
        if target.get("status") != "DELETING":
            target.update({} if update["errors"] else change())
            failed = update["errors"] and kind == "AddonUpdate"
            target["status"] = "UPDATE_FAILED" if failed else "ACTIVE"

    timeline.after(context.strict.read_lag, show)
    timeline.after(context.strict.update, finish)
    return {"update": dict(update)}


@RULES.on("eks:DescribeUpdate")
def _describe(context: Context) -> Json:
    update = _updates(context).get(context.params["updateId"])
    newest = context.world.timeline.now() - context.strict.read_lag
    if not update or update["lab:member"] != _member(context.params) or update["lab:born"] > newest:
        raise AwsError("ResourceNotFoundException", "No update found", 404)
    return {"update": update}


@RULES.on("eks:UpdateClusterVersion")
def _upgrade_cluster(context: Context) -> Json:
    name, version = context.params["name"], context.params["version"]
    cluster = clusters.get(context, name)
    if version not in versions.EXTENDED + versions.STANDARD:
        raise clusters.invalid(f"unsupported Kubernetes version {version}")
    if _minor(version) != _minor(cluster["version"]) + 1:
        raise clusters.invalid(
            f"Unsupported Kubernetes minor version update from {cluster['version']} to {version}"
        )
    for each in context.moto.call("eks", "ListNodegroups", clusterName=name)["nodegroups"]:
        if _minor(version) - _minor(nodegroups.get(context, name, each)["version"]) > _MOST_SKEW:
            raise clusters.invalid(f"Nodegroups {each} must be updated first")
    target = context.overlay(cluster["arn"])
    return _start(context, "VersionUpdate", target, lambda: {"version": version})


def _group(context: Context) -> Json:
    return nodegroups.get(context, context.params["clusterName"], context.params["nodegroupName"])


@RULES.on("eks:UpdateNodegroupVersion")
def _upgrade_group(context: Context) -> Json:
    params, group = context.params, _group(context)
    newest = clusters.get(context, params["clusterName"])["version"]
    version: str = params.get("version") or newest
    if not _minor(group["version"]) <= _minor(version) <= _minor(newest):
        raise clusters.invalid(f"Nodegroup cannot go from {group['version']} to {version}")
    template: Json = params.get("launchTemplate") or group.get("launchTemplate", {})
    if template.get("id") != group.get("launchTemplate", {}).get("id"):
        raise clusters.invalid("Only the version of the launch template can be updated")
    has_image = "ImageId" in templates.data_of(context, {"launchTemplate": template})
    if has_image and {"version", "releaseVersion"} & set(params):
        raise clusters.invalid("You cannot specify a version when the template has an image")
    change = {"version": version, "launchTemplate": template}
    change["releaseVersion"] = params.get("releaseVersion", f"{version}.0-20260101")
    return _start(context, "VersionUpdate", context.overlay(group["nodegroupArn"]), lambda: change)


@RULES.on("eks:UpdateNodegroupConfig")
def _configure_group(context: Context) -> Json:
    params, group = context.params, _group(context)
    scaling = group["scalingConfig"] | params.get("scalingConfig", {})
    if not scaling["minSize"] <= scaling["desiredSize"] <= scaling["maxSize"]:
        raise clusters.invalid("The desired size must lie between the minimum and the maximum")

    asked = params.get("labels", {})
    labels = group.get("labels", {}) | asked.get("addOrUpdateLabels", {})
    labels = {k: v for k, v in labels.items() if k not in asked.get("removeLabels", [])}
    asked = params.get("taints", {})
    taints = {
        (each["key"], each["effect"]): each
        for each in group.get("taints", []) + asked.get("addOrUpdateTaints", [])
    }
    for each in asked.get("removeTaints", []):
        taints.pop((each["key"], each["effect"]), None)
    change = {"scalingConfig": scaling, "labels": labels, "taints": list(taints.values())}
    return _start(context, "ConfigUpdate", context.overlay(group["nodegroupArn"]), lambda: change)


@RULES.on("eks:UpdateAddon")
def _update_addon(context: Context) -> Json:
    params, addon = context.params, members.get(context, "addon", "addonName")
    if params.get("addonVersion", addon["addonVersion"]) not in members.addon_versions(context):
        raise clusters.invalid("Addon version specified is not supported")
    keys = ("addonVersion", "configurationValues")
    change: Json = {key: params[key] for key in keys if key in params}
    # An update that names no role takes the add-on's away.
    change["serviceAccountRoleArn"] = params.get("serviceAccountRoleArn", "")
    return _start(context, "AddonUpdate", addon, lambda: change)
