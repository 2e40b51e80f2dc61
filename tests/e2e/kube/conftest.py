"""The chart, installed by helm on the lab's node with the built image, and clouds for its pods."""

import contextlib
import json
import secrets

import pytest

from awslab.clients import aws_variables
from kube.installation import SYSTEM, describe, install, secret
from kube.stage import Stage, prepare
from kube.tenant import Tenant, give_up
from kubelab import ApiError
from openstacklab.lab import cloud_entry
from openstacklab.processes import READY
from openstacklab.proxy import Proxy
from openstacklab.sharing import shared_lab


@pytest.fixture(scope="session")
def chart(node_lab):
    install(node_lab)


@pytest.fixture
def cluster(chart, node):
    """The lab, with a controller that all tests share. Use `cluster.alone()` to disturb it."""
    return node


@pytest.fixture
def space(cluster):
    """A new namespace. What the test leaves in it is shown, and then given up."""
    api = cluster.api.add_namespace(f"test-{secrets.token_hex(4)}")
    yield api
    print(describe(api), describe(api.within(SYSTEM)), sep="\n")
    for each in api.all("Pool"):
        with contextlib.suppress(ApiError):  # It has just gone.
            api.delete("Pool", each["metadata"]["name"])
    for each in api.all("Resource"):
        give_up(api, each["metadata"]["name"])
    if api.get("Namespace", api.namespace):
        api.delete("Namespace", api.namespace)


@pytest.fixture
def aws_credentials(cluster, space, proxy):
    """The Secret `aws-credentials`, whose variables lead pods to `proxy`. `account` judges."""
    space.create(secret("aws-credentials", aws_variables(proxy.endpoint)))
    with cluster.forwarded(int(proxy.endpoint.rpartition(":")[2])):
        yield "aws-credentials"


@pytest.fixture(scope="session")
def openstack_lab(tmp_path_factory):
    if not READY.exists():
        pytest.skip("this needs the OpenStack lab: run ./dev labs openstack")
    yield from shared_lab(tmp_path_factory)


@pytest.fixture
def project(openstack_lab):
    """A new OpenStack project, whose `inventory()` judges."""
    return openstack_lab.add_project(f"test-{secrets.token_hex(4)}")


@pytest.fixture
def openstack_proxy(openstack_lab):
    with Proxy(openstack_lab.ports) as running:
        yield running


@pytest.fixture
def clouds(cluster, space, project, openstack_proxy):
    """The Secret `clouds`: a clouds.yaml whose cloud `lab` leads pods to `openstack_proxy`."""
    entries = {"clouds": {"lab": cloud_entry(project, openstack_proxy.auth_url)}}
    space.create(secret("clouds", {"clouds.yaml": json.dumps(entries)}))
    with cluster.forwarded(int(openstack_proxy.url.rpartition(":")[2])):
        yield "clouds"


@pytest.fixture
def stage(control_plane, kube, tmp_path):
    """The gates without the controller, and without a node."""
    prepare(control_plane)
    running = Stage(control_plane, kube, tmp_path)
    yield running
    running.kill()
    running.clear()
    print(running.log)


@pytest.fixture
def tenant(cluster, space, aws_credentials, proxy, account):
    return Tenant(cluster, space, proxy, account)
