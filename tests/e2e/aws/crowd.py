"""Other people's clusters in the account, each with its log group and OIDC provider."""

import json
import uuid

from awslab import REGION, Call, Hook, client
from awslab.errors import AwsError
from awslab.strict import faults
from lab_steps import Steps

PREFIX = "theirs"
"""In the name of each of their objects."""

WIDE = {"logs": {"types": ["api"]}, "oidcProvider": True}
"""The config that gives a resource the same three objects."""


def add_strangers(endpoint: str, count: int) -> None:
    steps, logs = Steps(endpoint), client("logs", endpoint)
    request = steps.cluster_request()
    for number in range(count):
        name = f"{PREFIX}-{number}"
        steps.eks.create_cluster(**request | {"name": name})
        logs.create_log_group(logGroupName=f"/aws/eks/{name}/cluster")
        issuer = f"https://oidc.eks.{REGION}.amazonaws.com/id/{PREFIX}{uuid.uuid4().hex}"
        steps.iam.create_open_id_connect_provider(Url=issuer, ThumbprintList=["0" * 40])


def is_about_a_stranger(call: Call) -> bool:
    return PREFIX in json.dumps(call.params, default=str)


def deny_reading(word: str, action: str = "*") -> Hook:
    """A policy under which the objects with `word` in their names may not be read."""

    def hook(call: Call, phase: str) -> AwsError | None:
        if phase == "before" and call.matches(action) and word in str(call.params):
            return faults.error("denied", call.service, "not with an explicit deny")
        return None

    return hook
