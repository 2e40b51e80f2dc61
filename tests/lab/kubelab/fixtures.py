"""pytest fixtures: two clusters, each shared by all workers and started on first use."""

import os
import secrets
from collections.abc import Iterator
from pathlib import Path

import pytest

from kubelab.api import Api
from kubelab.lab import TOOLS, Lab


def shared_lab(
    factory: pytest.TempPathFactory, variable: str, name: str, node: bool = False
) -> Iterator[Lab]:
    if running := os.environ.get(variable):
        yield Lab(Path(running))
        return
    if not (TOOLS / "kube-apiserver").exists():
        pytest.skip("this needs the Kubernetes lab: run ./dev labs kube")
    if node and os.geteuid() != 0:
        pytest.skip("the Kubernetes lab runs pods only as root")
    shared = factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    with Lab(shared / name).shared(node) as lab:
        yield lab


@pytest.fixture(scope="session")
def control_plane_lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    yield from shared_lab(tmp_path_factory, "BIVY_TEST_KUBE", "kube")


@pytest.fixture(scope="session")
def node_lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    yield from shared_lab(tmp_path_factory, "BIVY_TEST_KUBE_NODE", "kube-node", node=True)


@pytest.fixture
def control_plane(control_plane_lab: Lab) -> Iterator[Lab]:
    """It has no node, so pods stay Pending."""
    with control_plane_lab.seated():
        yield control_plane_lab


@pytest.fixture
def node(node_lab: Lab) -> Iterator[Lab]:
    """A cluster in which pods run."""
    with node_lab.seated():
        yield node_lab


@pytest.fixture
def kube(control_plane: Lab) -> Api:
    """A new namespace of `control_plane`."""
    return control_plane.api.add_namespace(f"test-{secrets.token_hex(4)}")
