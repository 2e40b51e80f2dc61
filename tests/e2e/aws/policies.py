"""Compares the policies in docs/aws-policy with what the providers call.

Actions whose names are put together show in a run. Rare ones show in the source.
"""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from awslab import Call
from awslab.wire import models
from harness import REPOSITORY

FOLDER = REPOSITORY / "docs" / "aws-policy"
PLUGINS = REPOSITORY / "plugins"
SOURCES = {
    "aws": PLUGINS / "aws" / "marked",
    "ec2": PLUGINS / "ec2",
    "eks": PLUGINS / "eks",
    "karpenter": PLUGINS / "karpenter",
}
SERVICES = (
    *("autoscaling", "cloudformation", "dynamodb", "ec2", "ecr", "ecs", "efs", "eks", "elb"),
    *("elbv2", "events", "iam", "kms", "lambda", "logs", "rds", "resourcegroupstaggingapi"),
    *("route53", "s3", "secretsmanager", "service-quotas", "sns", "sqs", "ssm"),
)

_NAMED_OTHERWISE = {
    "s3:DeleteObject": {"s3:DeleteObjectVersion"},
    "s3:DeleteObjects": {"s3:DeleteObject", "s3:DeleteObjectVersion"},
    "s3:ListBuckets": {"s3:ListAllMyBuckets"},
    "s3:ListMultipartUploads": {"s3:ListBucketMultipartUploads"},
    "s3:ListObjectVersions": {"s3:ListBucketVersions"},
    "tagging:GetResources": {"tag:GetResources"},
}


def documents(provider: str) -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in sorted(FOLDER.glob(f"{provider}*.json"))]


def allowed(*providers: str) -> set[str]:
    """Less what AWS checks in the course of other calls."""
    return {
        action
        for provider in providers
        for document in documents(provider)
        for statement in document["Statement"]
        if not statement["Sid"].startswith("Implied")
        for action in statement["Action"]
    }


def permissions(service: str, action: str) -> set[str]:
    name = f"{models.service(service).signing_name}:{action}"
    return _NAMED_OTHERWISE.get(name, {name})


def needed_by(calls: Iterable[Call]) -> set[str]:
    """Leaves out the calls that the test itself has made."""
    return {
        name
        for call in calls
        if call.service not in ("sts", "kubernetes")
        and "Botocore" not in call.request.headers.get("User-Agent", "")
        for name in permissions(call.service, call.action)
    }


def named_in(folder: Path) -> dict[str, set[str]]:
    """For each action that is spelt out there, its permissions in the services that have one."""
    source = "".join(path.read_text() for path in folder.rglob("*.[ch]pp"))
    words = set(re.findall(r'"([A-Z]\w+)"', source))
    names: dict[str, set[str]] = {}
    for service in SERVICES:
        for word in words.intersection(models.service(service).operation_names):
            names.setdefault(word, set()).update(permissions(service, word))
    return names


def assert_allows(provider: str, calls: Iterable[Call]) -> None:
    denied = needed_by(calls) - allowed(provider, "list")
    assert not denied, denied


def assert_is_least(provider: str, calls: Iterable[Call], rare: Iterable[str]) -> None:
    """`rare` are the calls of shared code that the provider can make, and the run has not."""
    called, own, policy = needed_by(calls), named_in(SOURCES[provider]), allowed(provider)
    faults = {
        "called, and not allowed": called.union(rare) - policy,
        "named, and not allowed": {word for word, names in own.items() if not names & policy},
        "allowed, and never called": policy - called.union(rare, *own.values()),
    }
    assert not any(faults.values()), {fault: sorted(names) for fault, names in faults.items()}
