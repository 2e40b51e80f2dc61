"""The moto server process. Prints its port, then serves until its standard input closes."""

import gc
import json
import logging
import re
import socket
import sys
import threading
from typing import Any

from moto.ec2.models.core import TaggedEC2Resource
from moto.ec2.models.instances import Instance
from moto.ec2.models.launch_templates import LaunchTemplate
from moto.ec2.models.tags import TagBackend
from moto.eks import models as eks
from moto.iam import models as iam
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

# moto rebuilds every managed policy after a reset. With all of them, that is most of its cost.
_KEPT_POLICIES = re.compile(
    "EKS|EC2ContainerRegistry|EBSCSI|EFSCSI|SSMManagedInstance|CloudWatchAgent"
    "|^(AdministratorAccess|PowerUserAccess|ReadOnlyAccess|AmazonS3ReadOnlyAccess)$"
)


def _trim_managed_policies() -> None:
    policies = json.loads(iam.aws_managed_policies_data)
    kept = {name: policy for name, policy in policies.items() if _KEPT_POLICIES.search(name)}
    iam.aws_managed_policies_data = json.dumps(kept)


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


def _hand_out_a_closed_endpoint(host: str) -> socket.socket:
    """moto reports a name under amazonaws.com for each cluster. The port of the returned socket
    refuses every connection, and nobody else can take it."""
    closed = socket.socket()
    closed.bind((host, 0))
    eks.ENDPOINT_TEMPLATE = f"https://{host}:{closed.getsockname()[1]}"
    return closed


def main() -> None:
    _trim_managed_policies()
    _look_up_tags_by_id()
    _show_later_tags_of_templates()
    _release_interfaces_on_termination()
    closed = _hand_out_a_closed_endpoint(sys.argv[1])
    # moto's heap is large and long-lived, so a full collection only stalls a call.
    gc.set_threshold(50_000, 20, 100)
    logging.getLogger("werkzeug").setLevel(logging.ERROR)

    app = DomainDispatcherApplication(create_backend_app)
    server = make_server(sys.argv[1], 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdout = sys.stderr  # nobody reads the pipe from here on
    sys.stdin.read()  # so that a killed test run leaves no server behind
    closed.close()


if __name__ == "__main__":
    main()
