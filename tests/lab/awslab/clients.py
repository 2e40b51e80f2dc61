"""Fake credentials, and clients that can reach nothing but a loopback endpoint."""

import os
import threading
import urllib.parse
from typing import Any

import botocore.config

from awslab.wire.models import SESSION

HOST = "127.0.0.1"
REGION = "us-west-2"
IAM_REGION = "us-east-1"

ACCOUNT = "123456789012"
OTHER_ACCOUNT = "210987654321"
KEY = "awslab-key"
OTHER_KEY = "awslab-other-key"
SECRET = "awslab-secret"  # of every key that STS did not issue
ACCOUNT_HEADER = "x-moto-account-id"

_session_lock = threading.Lock()  # clients are thread-safe, sessions are not


def account_of(key: str) -> str:
    return OTHER_ACCOUNT if key == OTHER_KEY else ACCOUNT


def require_loopback(endpoint: str) -> None:
    if urllib.parse.urlsplit(endpoint).hostname != HOST:
        raise ValueError(f"refusing an endpoint that is not on {HOST}: {endpoint}")


def aws_variables(endpoint: str, region: str = REGION, key: str = KEY) -> dict[str, str]:
    require_loopback(endpoint)
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_REGION": region,
        "AWS_DEFAULT_REGION": region,
        "AWS_ACCESS_KEY_ID": key,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def client_env(endpoint: str, region: str = REGION, key: str = KEY) -> dict[str, str]:
    """This process's environment, with its AWS and proxy settings replaced by the lab's."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "MOTO_")) and not name.lower().endswith("_proxy")
    }
    return kept | aws_variables(endpoint, region, key)


def client(
    service: str,
    endpoint: str,
    region: str = REGION,
    key: str = KEY,
    secret: str = SECRET,
    token: str | None = None,
) -> Any:
    """A boto3-style client that never retries. `endpoint` is a proxy's or moto's own."""
    require_loopback(endpoint)
    config = botocore.config.Config(retries={"total_max_attempts": 1}, proxies={})
    with _session_lock:
        api = SESSION.create_client(
            service,
            IAM_REGION if service in ("iam", "route53") else region,
            endpoint_url=endpoint,
            aws_access_key_id=key,
            aws_secret_access_key=secret,
            aws_session_token=token,
            config=config,
        )

    def choose_account(request: Any, **_: Any) -> None:
        request.headers[ACCOUNT_HEADER] = OTHER_ACCOUNT

    if key == OTHER_KEY:  # moto itself does not know the lab's keys
        api.meta.events.register("before-sign", choose_account)
    return api
