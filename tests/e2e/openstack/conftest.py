"""One lab for all workers, and a project of its own for each test."""

import secrets
from pathlib import Path

import pytest

from openstacklab.lab import MEMBER
from openstacklab.processes import READY
from openstacklab.proxy import Proxy
from openstacklab.sharing import shared_lab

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
    yield from shared_lab(tmp_path_factory)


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
