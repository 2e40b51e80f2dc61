"""One driver for each agent. The tests of this folder share one bivyd and one control plane."""

import os

import pytest

from agents.bucket import BucketDriver
from agents.cli import CliDriver
from agents.client import ClientDriver
from agents.cluster import Cluster
from agents.controller import ControllerDriver
from agents.driver import SETTLE_FLAG
from harness import Bivy
from kubelab.fixtures import shared_lab


@pytest.fixture
def cli(bivy):
    return CliDriver(bivy)


@pytest.fixture
def cli_on_bucket(bivy, bucket):
    return BucketDriver(bivy, bucket)


@pytest.fixture(scope="package")
def shared_daemon(tmp_path_factory):
    from bivyd import Daemon  # A build without bivyd has no stubs to import.

    with Bivy(tmp_path_factory.mktemp("bivyd")) as user, Daemon(user) as daemon:
        yield daemon.start("--allow=local,hooks", SETTLE_FLAG)


@pytest.fixture
def bivyd(shared_daemon):
    from agents.server import ServerDriver

    return ServerDriver(shared_daemon.client(), shared_daemon.bivy.root)


@pytest.fixture
def cli_on_server(shared_daemon):
    return ClientDriver(shared_daemon.user())


@pytest.fixture(scope="package")
def private_lab(tmp_path_factory):
    """A controller serves every namespace, so other tests cannot use the same control plane."""
    yield from shared_lab(tmp_path_factory, "BIVY_TEST_KUBE", f"kube-{os.getpid()}")


@pytest.fixture(scope="package")
def shared_cluster(private_lab, tmp_path_factory):
    cluster = Cluster(private_lab, tmp_path_factory.mktemp("cluster"))
    cluster.start()
    yield cluster
    cluster.stop()


@pytest.fixture
def controller(shared_cluster):
    start = shared_cluster.log_path.stat().st_size
    driver = ControllerDriver(shared_cluster)
    yield driver
    print(shared_cluster.log_path.read_bytes()[start:].decode())
    for item in driver.api.all("Resource"):
        print(item["metadata"]["name"], item["metadata"].get("finalizers"), item.get("status"))
