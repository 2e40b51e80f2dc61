import pytest

from awslab import Proxy
from ekslab.door import Door

pytest.register_assert_rewrite("kubernetes.scene")

from kubernetes.scene import Scene  # noqa: E402


@pytest.fixture
def recorder():
    """Only the door's calls pass through it, so it needs no moto."""
    with Proxy("http://127.0.0.1:9") as proxy:
        yield proxy


@pytest.fixture
def scene(bivy, recorder, control_plane, kube):
    with Door(recorder, control_plane, control_plane.api) as door:
        yield Scene(bivy, recorder, door, control_plane, kube)
