"""What lives in a cluster and moto lacks: add-ons, access entries, Pod Identity associations and
identity providers.

They exist only in the proxy, and go with their cluster.
"""

import json
import re
import uuid
from datetime import UTC, datetime

from awslab.call import Json
from awslab.errors import AwsError
from awslab.strict import clusters
from awslab.strict.iam import require_role
from awslab.strict.world import Context, Rules

RULES = Rules()

ADDON_VERSIONS = ("v1.9.0-eksbuild.2", "v1.19.2-eksbuild.10", "v1.19.2-eksbuild.9")
"""Of every add-on, in no order. The first is the default, and from Kubernetes 1.36 the last."""

_DAEMONS = ("vpc-cni", "kube-proxy", "eks-pod-identity-agent")  # healthy with no nodes
_DEPLOYMENTS = re.compile(r"coredns|metrics-server|external-dns|(aws|amazon|eks)-.*")
_ACCESS_POLICIES = [
    f"AmazonEKS{name}Policy" for name in ("Admin", "AdminView", "ClusterAdmin", "Edit", "View")
] + ["AmazonEKSSecretReaderPolicy"]
_ENVIRONMENT = {
    "type": "object",
    "additionalProperties": False,
    "properties": {"ENABLE_PREFIX_DELEGATION": {"type": "string", "format": "boolean"}},
}
_ADDON_SCHEMA = {
    "$ref": "#/definitions/Addon",
    "definitions": {
        "Addon": {
            "type": "object",
            "additionalProperties": False,
            "properties": {
                "env": {"$ref": "#/definitions/Env"},
                "enableWindowsIpam": {"type": "string", "format": "boolean"},
                "replicaCount": {"type": "integer"},
            },
        },
        "Env": _ENVIRONMENT,
    },
}

_ARN_TYPES = {
    "addon": "addon",
    "access entry": "access-entry",
    "association": "podidentityassociation",
    "capability": "capability",
    "identity provider": "identityproviderconfig",
}
_ARN_FIELDS = {
    "addon": "addonArn",
    "access entry": "accessEntryArn",
    "association": "associationArn",
    "capability": "arn",
    "identity provider": "identityProviderConfigArn",
}


def all_of(context: Context, kind: str) -> dict[str, Json]:
    cluster = clusters.get(context, context.params["clusterName"])
    held: dict[str, Json] = context.overlay(cluster["arn"]).setdefault(f"lab:{kind}", {})
    return held


def _not_found(what: str) -> AwsError:
    return AwsError("ResourceNotFoundException", f"The specified {what} could not be found", 404)


def _add(context: Context, kind: str, name: str, **fields: object) -> Json:
    if clusters.get(context, context.params["clusterName"])["status"] != "ACTIVE":
        raise AwsError("InvalidRequestException", "The cluster is not in ACTIVE status")
    if name in (held := all_of(context, kind)):
        raise clusters.in_use(f"The specified {kind} is already in use on this cluster")
    cluster = clusters.get(context, context.params["clusterName"])["arn"]
    arn = f"{cluster.replace(':cluster/', f':{_ARN_TYPES[kind]}/')}/{uuid.uuid4()}"
    fields |= {_ARN_FIELDS[kind]: arn, "createdAt": datetime.now(UTC)}
    held[name] = context.params | fields | {"lab:born": context.world.timeline.now()}
    return held[name]


def _shown(context: Context, kind: str) -> dict[str, Json]:
    """Like other reads, these miss what was just made."""
    newest = context.world.timeline.now() - (
        0 if context.call.mutating else context.strict.read_lag
    )
    return {
        name: each for name, each in all_of(context, kind).items() if each["lab:born"] <= newest
    }


def get(context: Context, kind: str, key: str) -> Json:
    if found := _shown(context, kind).get(context.params[key]):
        return found
    raise _not_found(kind)


def with_arn(context: Context, arn: str) -> Json | None:
    """The member with this ARN, or None if ARNs of its type name no members."""
    arn_type, _, rest = arn.rpartition(":")[2].partition("/")
    for kind in (kind for kind, each in _ARN_TYPES.items() if each == arn_type):
        cluster = clusters.get(context, rest.partition("/")[0])
        held: dict[str, Json] = context.overlay(cluster["arn"]).get(f"lab:{kind}", {})
        for member in held.values():
            if member[_ARN_FIELDS[kind]] == arn:
                return member
        raise _not_found(kind)
    return None


def addon_versions(context: Context) -> list[str]:
    return [*ADDON_VERSIONS, *context.strict.more_addon_versions]


def _offered(name: str) -> bool:
    return name in _DAEMONS or bool(_DEPLOYMENTS.fullmatch(name))


@RULES.on("eks:DescribeAddonVersions")
def _describe_addon_versions(context: Context) -> Json:
    name = context.params.get("addonName", "vpc-cni")
    kubernetes = context.params.get("kubernetesVersion", "")
    default = ADDON_VERSIONS[-1 if kubernetes >= "1.36" else 0]
    versions = [
        {
            "addonVersion": version,
            "compatibilities": [
                {"clusterVersion": kubernetes, "defaultVersion": version == default}
            ],
        }
        for version in addon_versions(context)
    ]
    return {"addons": [{"addonName": name, "addonVersions": versions}] if _offered(name) else []}


@RULES.on("eks:DescribeAddonConfiguration")
def _describe_addon_configuration(context: Context) -> Json:
    schema = _ADDON_SCHEMA if context.strict.checks_addon_settings else {}
    return context.params | {"configurationSchema": json.dumps(schema)}


@RULES.on("eks:CreateAddon")
def _create_addon(context: Context) -> Json:
    name = context.params["addonName"]
    version = context.params.get("addonVersion", ADDON_VERSIONS[0])
    if not _offered(name) or version not in addon_versions(context):
        raise clusters.invalid(f"Addon {name} {version} specified is not supported")
    addon = _add(context, "addon", name, addonVersion=version, status="CREATING")

    def finish() -> None:
        if addon["status"] == "CREATING":
            addon["status"] = "ACTIVE"

    context.world.timeline.after(context.strict.nodegroup_create, finish)
    return {"addon": addon}


def running_groups(context: Context) -> list[Json]:
    cluster = {"clusterName": context.params["clusterName"]}
    groups = (
        context.moto.call("eks", "DescribeNodegroup", **cluster, nodegroupName=name)["nodegroup"]
        for name in context.moto.call("eks", "ListNodegroups", **cluster)["nodegroups"]
    )
    updated = (group | context.overlay(group["nodegroupArn"]) for group in groups)
    return [group for group in updated if group["scalingConfig"]["desiredSize"] > 0]


def has_other_nodes(context: Context) -> bool:
    """Whether Auto Mode or a self-managed group runs the cluster's pods."""
    name = context.params["clusterName"]
    if clusters.get(context, name).get("computeConfig", {}).get("nodePools"):
        return True
    groups = context.moto.call("autoscaling", "DescribeAutoScalingGroups")["AutoScalingGroups"]
    keys = {tag["Key"] for group in groups if group["Instances"] for tag in group["Tags"]}
    return f"kubernetes.io/cluster/{name}" in keys


@RULES.on("eks:DescribeAddon")
def _describe_addon(context: Context) -> Json:
    addon = get(context, "addon", "addonName")
    needs_nodes = addon["status"] == "ACTIVE" and addon["addonName"] not in _DAEMONS
    if not needs_nodes or running_groups(context) or has_other_nodes(context):
        return {"addon": addon}
    issue = {"code": "InsufficientNumberOfReplicas", "message": "no nodes available"}
    return {"addon": addon | {"status": "DEGRADED", "health": {"issues": [issue]}}}


@RULES.on("eks:ListAddons")
def _list_addons(context: Context) -> Json:
    return {"addons": list(_shown(context, "addon"))}


@RULES.on("eks:DeleteAddon")
def _delete_addon(context: Context) -> Json:
    addon, held = get(context, "addon", "addonName"), all_of(context, "addon")

    def finish() -> None:
        del held[addon["addonName"]]

    if addon["status"] != "DELETING":
        addon["status"] = "DELETING"
        context.world.timeline.after(context.strict.nodegroup_delete, finish)
    return {"addon": addon}


@RULES.on("eks:CreateAccessEntry")
def _create_access_entry(context: Context) -> Json:
    params = context.params
    access = clusters.get(context, params["clusterName"]).get("accessConfig", {})
    if access.get("authenticationMode") == "CONFIG_MAP":
        message = (
            "The cluster's authentication mode must be set to one of [API, API_AND_CONFIG_MAP]"
        )
        raise AwsError("InvalidRequestException", message)
    if not re.fullmatch(r"arn:[\w-]+:iam::\d+:(root|(user|role)/.+)", params["principalArn"]):
        raise clusters.invalid("The specified principalArn is invalid: invalid principal")
    kind = params.get("type", "STANDARD")
    if kind != "STANDARD" and (params.get("username") or params.get("kubernetesGroups")):
        raise clusters.invalid(f"An entry of type {kind} takes no username and no groups")
    entry = _add(context, "access entry", params["principalArn"], type=kind, policies={})
    return {"accessEntry": entry}


@RULES.on("eks:DescribeAccessEntry")
def _describe_access_entry(context: Context) -> Json:
    return {"accessEntry": get(context, "access entry", "principalArn")}


@RULES.on("eks:ListAccessEntries")
def _list_access_entries(context: Context) -> Json:
    return {"accessEntries": list(_shown(context, "access entry"))}


@RULES.on("eks:DeleteAccessEntry")
def _delete_access_entry(context: Context) -> Json:
    entry = get(context, "access entry", "principalArn")
    del all_of(context, "access entry")[entry["principalArn"]]
    return {}


@RULES.on("eks:ListAccessPolicies")
def _list_access_policies(_: Context) -> Json:
    prefix = "arn:aws:eks::aws:cluster-access-policy/"
    return {"accessPolicies": [{"name": name, "arn": prefix + name} for name in _ACCESS_POLICIES]}


@RULES.on("eks:AssociateAccessPolicy")
def _associate_access_policy(context: Context) -> Json:
    entry = get(context, "access entry", "principalArn")
    arn, scope = context.params["policyArn"], context.params["accessScope"]
    if arn.partition(":eks::aws:cluster-access-policy/")[2] not in _ACCESS_POLICIES:
        raise _not_found("policyArn")
    if entry["type"] != "STANDARD" or (scope.get("type") == "namespace") != ("namespaces" in scope):
        raise clusters.invalid("The entry's type or the access scope does not allow this")
    entry["policies"][arn] = {"policyArn": arn, "accessScope": scope}
    return {"associatedAccessPolicy": entry["policies"][arn]}


@RULES.on("eks:ListAssociatedAccessPolicies")
def _list_associated_access_policies(context: Context) -> Json:
    entry = get(context, "access entry", "principalArn")
    return {"associatedAccessPolicies": list(entry["policies"].values())}


@RULES.on("eks:DisassociateAccessPolicy")
def _disassociate_access_policy(context: Context) -> Json:
    policies = get(context, "access entry", "principalArn")["policies"]
    if not policies.pop(context.params["policyArn"], None):
        raise _not_found("policyArn")
    return {}


def _matching(associations: dict[str, Json], params: Json) -> list[Json]:
    keys = [key for key in ("namespace", "serviceAccount") if key in params]
    return [each for each in associations.values() if all(each[k] == params[k] for k in keys)]


@RULES.on("eks:CreatePodIdentityAssociation")
def _create_association(context: Context) -> Json:
    require_role(context, context.params["roleArn"], "pods.eks.amazonaws.com")
    require_role(context, context.params["roleArn"], "sts:TagSession")
    if _matching(all_of(context, "association"), context.params):
        raise clusters.in_use("Association already exists")
    name = f"a-{uuid.uuid4().hex[:17]}"
    return {"association": _add(context, "association", name, associationId=name)}


@RULES.on("eks:DescribePodIdentityAssociation")
def _describe_association(context: Context) -> Json:
    return {"association": get(context, "association", "associationId")}


@RULES.on("eks:ListPodIdentityAssociations")
def _list_associations(context: Context) -> Json:
    return {"associations": _matching(_shown(context, "association"), context.params)}


@RULES.on("eks:DeletePodIdentityAssociation")
def _delete_association(context: Context) -> Json:
    association = get(context, "association", "associationId")
    return {"association": all_of(context, "association").pop(association["associationId"])}


@RULES.on("eks:AssociateIdentityProviderConfig")
def _associate_identity_provider(context: Context) -> Json:
    oidc = context.params["oidc"]
    if all_of(context, "identity provider"):
        raise clusters.in_use("The cluster has an identity provider already")
    name = oidc["identityProviderConfigName"]
    config = _add(context, "identity provider", name, **oidc, status="CREATING")
    context.world.timeline.after(context.strict.update, lambda: config.update(status="ACTIVE"))
    return {"update": {"id": str(uuid.uuid4()), "status": "InProgress"}}


def _identity_provider(context: Context) -> Json:
    name = context.params["identityProviderConfig"]["name"]
    if config := _shown(context, "identity provider").get(name):
        return config
    raise _not_found("identity provider")


@RULES.on("eks:DescribeIdentityProviderConfig")
def _describe_identity_provider(context: Context) -> Json:
    return {"identityProviderConfig": {"oidc": _identity_provider(context)}}


@RULES.on("eks:DisassociateIdentityProviderConfig")
def _disassociate_identity_provider(context: Context) -> Json:
    _identity_provider(context)["status"] = "DELETING"
    context.world.timeline.after(context.strict.update, all_of(context, "identity provider").clear)
    return {"update": {"id": str(uuid.uuid4()), "status": "InProgress"}}
