"""Who has signed the token that `bivy token` prints."""

import base64
import json
import urllib.parse

from awslab import OTHER_ACCOUNT, Proxy
from awslab.backend import send

ROLE = f"arn:aws:iam::{OTHER_ACCOUNT}:role/ci"


def owner_of(proxy: Proxy, printed: str, cluster: str) -> str:
    """Does with a token what the cluster would: sends it to STS, whose check is botocore's."""
    encoded = json.loads(printed)["status"]["token"].partition(".")[2]
    url = urllib.parse.urlsplit(base64.urlsafe_b64decode(encoded + "==").decode())
    reply = send(proxy.endpoint, "GET", f"{url.path}?{url.query}", {"x-k8s-aws-id": cluster}, b"")
    assert reply.status == 200, reply.body
    return reply.body.decode()
