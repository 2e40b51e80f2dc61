"""One lab for all workers, and a project of its own for each test."""

import fcntl
import os
import secrets
from pathlib import Path

import pytest

from openstacklab.lab import MEMBER, Lab
from openstacklab.processes import READY
from openstacklab.proxy import Proxy

pytest.register_assert_rewrite("openstack.scene")


def pytest_collection_modifyitems(items):
    """Without the lab, one skipped test stands for the suite. In CI that is a failure."""
    suite = [item for item in items if item.path.parent == Path(__file__).parent]
    if suite and not READY.exists():
        reason = "all of tests/e2e/openstack needs the OpenStack lab: run ./dev labs openstack"
        suite[0].add_marker(pytest.mark.skip(reason=reason))
        items[:] = [item for item in items if item not in suite[1:]]


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """The first worker to come starts it, and the last to leave stops it."""
    if running := os.environ.get("BIVY_TEST_OPENSTACK"):
        yield Lab(Path(running))
        return
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    lab = Lab(shared / "openstack")
    with (shared / "door").open("w") as door, (shared / "users").open("w") as users:
        fcntl.flock(door, fcntl.LOCK_EX)
        fcntl.flock(users, fcntl.LOCK_SH)
        if not lab.processes.running():
            lab.start()
        fcntl.flock(door, fcntl.LOCK_UN)
        yield lab
        fcntl.flock(door, fcntl.LOCK_EX)
        try:
            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        lab.processes.stop_all()


@pytest.fixture
def roles():
    """Those of the user whom bivy logs in as."""
    return MEMBER


@pytest.fixture
def project(lab, roles):
    return lab.add_project(f"test-{secrets.token_hex(4)}", roles)


@pytest.fixture
def neighbour(lab):
    """The member of another project."""
    return lab.add_project(f"neighbour-{secrets.token_hex(4)}")


@pytest.fixture
def admin(lab):
    return lab.login("admin")


@pytest.fixture
def proxy(lab):
    with Proxy(lab.ports) as running:
        yield running


@pytest.fixture(autouse=True)
def scene(proxy, project, bivy):
    """Automatic, so that no test runs bivy with another cloud."""
    from openstack.scene import Scene

    return Scene(bivy, proxy, project)


@pytest.fixture
def full(request):
    return request.config.getoption("--full")
