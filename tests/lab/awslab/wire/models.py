"""Cached look-ups in botocore's service models."""

import functools
import os
import re
from dataclasses import dataclass
from typing import Any

import botocore.exceptions
import botocore.session

# botocore has no type annotations.
ServiceModel = Any
Operation = Any
Shape = Any

_NO_PROFILES = {
    "profile": (None, None, None, None),
    "config_file": (None, None, os.devnull, None),
    "credentials_file": (None, None, os.devnull, None),
}
# Shared with the clients, so that EC2's large model is read once. Blind to the user's profiles.
SESSION = botocore.session.Session(_NO_PROFILES)


@dataclass(frozen=True)
class Paging:
    """The member names by which a listing pages."""

    items: str
    input_token: str
    output_token: str
    limit: str | None
    more: str | None


@functools.cache
def service(name: str) -> ServiceModel:
    """None if there is no such service."""
    # An S3 client takes the bucket out of the paths in its session's model.
    session = botocore.session.Session(_NO_PROFILES) if name == "s3" else SESSION
    try:
        return session.get_service_model(name)
    except botocore.exceptions.DataNotFoundError:
        return None


def protocol(name: str) -> str:
    """The service's protocol. AWS falls back on Query when it cannot tell the service."""
    return str(service(name).protocol) if service(name) else "query"


@functools.cache
def operation(service_name: str, action: str) -> Operation:
    """None if there is no such action."""
    model = service(service_name)
    return model.operation_model(action) if model and action in model.operation_names else None


@functools.cache
def paging(service_name: str, action: str) -> Paging | None:
    """None unless the action pages one list by one token."""
    try:
        config = SESSION.get_paginator_model(service_name).get_paginator(action)
    except (ValueError, botocore.exceptions.DataNotFoundError):
        return None
    names = [config.get(key) for key in ("result_key", "input_token", "output_token")]
    if not all(isinstance(name, str) and name.isalnum() for name in names):
        return None
    items, input_token, output_token = names
    limit, more = config.get("limit_key"), config.get("more_results")
    return Paging(items, input_token, output_token, limit, more)


@functools.cache
def routes(service_name: str) -> list[tuple[str, re.Pattern[str], str]]:
    """(method, path pattern, action) for a REST service, the most literal path first."""
    found = []
    for action in service(service_name).operation_names:
        http = operation(service_name, action).http
        path = http["requestUri"].partition("?")[0]
        pattern = re.sub(r"\{(\w+)\+\}", r"(?P<\1>.+)", path.rstrip("/") + "/?")
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", pattern)
        found.append((http["method"], re.compile(pattern), action))
    return sorted(found, key=lambda route: route[1].groups)


def wire_name(name: str, member: Shape) -> str:
    return str(member.serialization.get("name", name))
