"""Settings of clusters and node groups that EKS refuses, beyond what its model says."""

import base64
import ipaddress
import re
import tomllib

from awslab.call import Json
from awslab.strict import clusters
from awslab.strict.offers import templates
from awslab.strict.world import Context, Handler

_UNSUPPORTED_TOML = re.compile(r"""^\[[^\]\n]*["']|\\["]""", re.MULTILINE)


def _check_cluster(params: Json) -> None:
    for cidr in params["resourcesVpcConfig"].get("publicAccessCidrs", []):
        if cidr != "0.0.0.0/0" and not ipaddress.ip_network(cidr).is_global:
            raise clusters.invalid(f"The following CIDRs are not allowed: [{cidr}]")


def _check_group(context: Context) -> None:
    params = context.params
    for key in params.get("labels", {}):
        if key.startswith(("kubernetes.io/", "k8s.io/", "eks.amazonaws.com/")):
            raise clusters.invalid("Label cannot start with reserved prefixes")
    if "BOTTLEROCKET" in params.get("amiType", ""):
        text = base64.b64decode(templates.data_of(context, params).get("UserData", "")).decode()
        try:
            tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise clusters.invalid(f"User data was not in the TOML format: {error}") from None
        if _UNSUPPORTED_TOML.search(text):
            raise clusters.invalid("User data has a quoted key in a header, or an escaped quote")


def layer(context: Context, inner: Handler) -> Json:
    if context.call.name == "eks:CreateCluster":
        _check_cluster(context.params)
    elif context.call.name == "eks:CreateNodegroup":
        _check_group(context)
    return inner(context)
