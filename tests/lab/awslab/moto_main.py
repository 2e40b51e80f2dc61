"""The moto server process. Prints its port, then serves until its standard input closes.

A byte on that input starts a copy of the process, which prints a port of its own. The next byte
ends the copy.
"""

import functools
import gc
import io
import json
import os
import re
import socket
import sys
import threading
import urllib.parse
from typing import Any

import boto3
from flask import Flask
from moto import backends
from moto.core import responses, utils
from moto.core.base_backend import BackendDict
from moto.ec2.models.core import TaggedEC2Resource
from moto.ec2.models.instances import Instance
from moto.ec2.models.launch_templates import LaunchTemplate
from moto.ec2.models.tags import TagBackend
from moto.eks import models as eks
from moto.eks import utils as eks_utils
from moto.iam import models as iam
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app

from awslab import moto_services
from awslab.backend import IN_USE_PATH
from awslab.call import Request, Response
from awslab.clients import HOST
from awslab.server import Server

# moto rebuilds every managed policy after a reset. With all of them, that is most of its cost.
_KEPT_POLICIES = re.compile(
    "EKS|EC2ContainerRegistry|EBSCSI|EFSCSI|SSMManagedInstance|CloudWatchAgent"
    "|^(AdministratorAccess|PowerUserAccess|ReadOnlyAccess|AmazonS3ReadOnlyAccess)$"
    "|^(AmazonDynamoDBReadOnly|(AmazonElastiCache|AmazonS3|ElasticLoadBalancing)Full)Access$"
)


def _trim_managed_policies() -> None:
    policies = json.loads(iam.aws_managed_policies_data)
    kept = {name: policy for name, policy in policies.items() if _KEPT_POLICIES.search(name)}
    iam.aws_managed_policies_data = json.dumps(kept)


def _compute_constants_once() -> None:
    """For each call moto lists its own folder and a class's methods, and for each cluster it reads
    all of AWS's endpoints."""
    modules = frozenset(backends.list_of_moto_modules())
    backends.list_of_moto_modules = lambda: modules
    responses.method_names_from_class = functools.cache(utils.method_names_from_class)
    eks_utils.Session = functools.cache(boto3.Session)


def _look_up_tags_by_id() -> None:
    """moto scans every tag of the account for each object, so a listing of 5,000 takes minutes."""

    def get_tags(resource: Any) -> Any:
        own = TagBackend()
        own.tags[resource.id] = dict(resource.ec2_backend.tags.get(resource.id, {}))
        return own.describe_tags()

    TaggedEC2Resource.get_tags = get_tags


def _show_later_tags_of_templates() -> None:
    """moto describes a launch template with the tags that it was made with."""
    LaunchTemplate.tags = property(lambda template: template.get_tags(), lambda *_: None)


def _release_interfaces_on_termination() -> None:
    """moto leaves them attached for ever. Mended here, as tests terminate past the proxy too."""
    terminate = Instance.terminate

    def terminate_and_release(instance: Any) -> Any:
        primary = instance.nics[0]
        for interface in list(instance.nics.values()):
            instance.detach_eni(interface)
            made_at_launch = interface.description == "Primary network interface"
            exists = interface.id in instance.ec2_backend.enis
            if exists and (made_at_launch or interface.delete_on_termination):
                interface.delete()
        instance.nics = {}
        state = terminate(instance)
        instance.nics = {0: primary}  # moto cannot describe an instance without it
        return state

    Instance.terminate = terminate_and_release


def _hand_out_a_closed_endpoint() -> socket.socket:
    """moto reports a name under amazonaws.com for each cluster. The port of the returned socket
    refuses every connection, and nobody else can take it."""
    closed = socket.socket()
    closed.bind((HOST, 0))
    eks.ENDPOINT_TEMPLATE = f"https://{HOST}:{closed.getsockname()[1]}"
    return closed


def _create_app(service: str) -> Flask:
    app: Flask = create_backend_app(service)
    moto_services.mend(service)
    app.debug = False  # Flask then logs an exception, and answers with HTTP 500.
    return app


def _answer(app: Any, request: Request) -> Response:
    """Calls a WSGI application."""
    if request.target == IN_USE_PATH:
        names = " ".join(each.service_name for each in BackendDict._instances)
        return Response(200, {}, names.encode())
    path, _, query = request.target.partition("?")
    environ = {
        **{f"HTTP_{k.upper().replace('-', '_')}": v for k, v in request.headers.items()},
        "REQUEST_METHOD": request.method,
        "RAW_URI": request.target,
        "PATH_INFO": urllib.parse.unquote(path, "latin-1"),
        "QUERY_STRING": query,
        "CONTENT_TYPE": request.headers.get("Content-Type", ""),
        "CONTENT_LENGTH": str(len(request.body)),
        "wsgi.input": io.BytesIO(request.body),
        "wsgi.errors": sys.stderr,
        "wsgi.url_scheme": "http",
    }
    head: list[Any] = []
    body = b"".join(app(environ, lambda *status_and_headers: head.extend(status_and_headers)))
    return Response(int(head[0].split()[0]), dict(head[1]), body)


def _serve(app: Any) -> None:
    # werkzeug's own server takes a new connection and a new thread for each call.
    server = Server(functools.partial(_answer, app))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, file=sys.__stdout__, flush=True)


def main() -> None:
    _trim_managed_policies()
    _compute_constants_once()
    _look_up_tags_by_id()
    _show_later_tags_of_templates()
    _release_interfaces_on_termination()
    closed = _hand_out_a_closed_endpoint()
    # moto's heap is large and long-lived, so a full collection only stalls a call.
    gc.set_threshold(50_000, 20, 100)

    app = DomainDispatcherApplication(_create_app)
    sys.stdout = sys.stderr  # The pipe carries only ports.
    _serve(app)
    # The end of the input ends both processes, so a killed test run leaves no server behind.
    while os.read(sys.stdin.fileno(), 1):
        if os.fork() == 0:
            _serve(app)
            os.read(sys.stdin.fileno(), 1)
            os._exit(0)
        os.wait()
    closed.close()


if __name__ == "__main__":
    main()
