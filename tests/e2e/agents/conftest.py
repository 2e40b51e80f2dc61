"""One driver for each agent. The tests of this folder share one bivyd."""

import pytest

from agents.cli import CliDriver
from agents.driver import SETTLE_FLAG
from harness import Bivy


@pytest.fixture
def cli(bivy):
    return CliDriver(bivy)


@pytest.fixture(scope="package")
def shared_daemon(tmp_path_factory):
    from bivyd import Daemon  # A build without bivyd has no stubs to import.

    with Bivy(tmp_path_factory.mktemp("bivyd")) as user, Daemon(user) as daemon:
        yield daemon.start("--allow=local,hooks", SETTLE_FLAG)


@pytest.fixture
def bivyd(shared_daemon):
    from agents.server import ServerDriver

    return ServerDriver(shared_daemon.client(), shared_daemon.bivy.root)
