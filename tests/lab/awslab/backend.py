"""Calls to moto itself, without the cost of building and signing for a boto3 client."""

import contextlib
import http.client
import urllib.parse
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import botocore.serialize
import botocore.utils

from awslab.call import Json, Request, Response
from awslab.clients import ACCOUNT, ACCOUNT_HEADER, KEY, REGION, require_loopback
from awslab.errors import unsupported
from awslab.server import HOP_BY_HOP
from awslab.wire import models, replies

IN_USE_PATH = "/_awslab/services-in-use"

_idle: defaultdict[str, deque[http.client.HTTPConnection]] = defaultdict(deque)
"""Open connections to moto, by endpoint."""


def send(
    endpoint: str, method: str, target: str, headers: Mapping[str, str], body: bytes
) -> Response:
    """Sends one request on a new connection."""
    with contextlib.closing(_connect(endpoint)) as connection:
        connection.request(method, target, body, headers)
        return _read_reply(connection)


def close_connections(endpoint: str) -> None:
    """Call this when a moto has ended, since another may get its port."""
    for connection in _idle.pop(endpoint, ()):
        connection.close()


def _send_to_moto(
    endpoint: str, method: str, target: str, headers: Mapping[str, str], body: bytes
) -> Response:
    try:
        connection = _idle[endpoint].pop()
    except IndexError:
        connection = _connect(endpoint)
    connection.request(method, target, body, headers)
    response = _read_reply(connection)
    _idle[endpoint].append(connection)
    return response


def _connect(endpoint: str) -> http.client.HTTPConnection:
    require_loopback(endpoint)
    return http.client.HTTPConnection(urllib.parse.urlsplit(endpoint).netloc, timeout=120)


def _read_reply(connection: http.client.HTTPConnection) -> Response:
    reply = connection.getresponse()
    return Response(reply.status, dict(reply.getheaders()), reply.read())


@dataclass(frozen=True)
class Backend:
    """One account and region of a moto server."""

    endpoint: str
    region: str = REGION
    account: str = ACCOUNT
    key: str = KEY

    def call(self, service: str, action: str, /, **params: Any) -> Json:
        """Returns the reply as boto3 would, with all its pages joined. Raises AwsError."""
        if action == "DescribeLaunchTemplates":
            params["MaxResults"] = 10_000  # moto stops at 15 and gives no token
        reply = page = self._call_once(service, action, params)
        if paging := models.paging(service, action):
            items = reply.setdefault(paging.items, [])
            while token := page.pop(paging.output_token, None):
                page = self._call_once(service, action, params | {paging.input_token: token})
                items += page.get(paging.items, [])
            if paging.more:
                reply[paging.more] = False
        return reply

    def relay(self, request: Request) -> Response:
        """Passes a request on as it is, and returns moto's reply whatever its status."""
        own = {*HOP_BY_HOP, "host", ACCOUNT_HEADER}  # moto would look for a bucket in the host
        headers = {k: v for k, v in request.headers.items() if k.lower() not in own}
        headers[ACCOUNT_HEADER] = self.account
        return _send_to_moto(self.endpoint, request.method, request.target, headers, request.body)

    def services_in_use(self) -> set[str]:
        """The services that have been called since the last reset, by moto's names for them."""
        return set(_send_to_moto(self.endpoint, "GET", IN_USE_PATH, {}, b"").body.decode().split())

    def _call_once(self, service: str, action: str, params: Json) -> Json:
        model = models.service(service)
        operation = models.operation(service, action)
        serializer = botocore.serialize.create_serializer(model.protocol, include_validation=False)
        request = serializer.serialize_to_request(params, operation)
        target, body = request["url_path"], request["body"]
        if request["query_string"]:
            target += "&" if "?" in target else "?"
            target += botocore.utils.percent_encode_sequence(request["query_string"])
        if not isinstance(body, bytes):
            body = botocore.utils.percent_encode_sequence(body).encode()
        # moto routes by the credential scope and checks no signature.
        scope = f"{self.key}/20000101/{self.region}/{model.signing_name}/aws4_request"
        headers = request["headers"] | {
            "Authorization": f"AWS4-HMAC-SHA256 Credential={scope}, Signature=0",
            ACCOUNT_HEADER: self.account,
        }
        response = _send_to_moto(self.endpoint, request["method"], target, headers, body)
        if response.status < 300:
            return replies.parse(operation, response)
        raise replies.parse_error(service, response) or unsupported(
            f"moto answered {service}:{action} with a bare HTTP {response.status}"
        )
