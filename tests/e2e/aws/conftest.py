import pytest

from aws.scene import Scene
from lab_steps import Steps


@pytest.fixture(autouse=True)
def scene(proxy, account, bivy):
    """Automatic, so that no test runs bivy without the lab's endpoint."""
    scene = Scene(bivy, proxy, account)
    with scene.servers:
        yield scene


@pytest.fixture
def stranger(account):
    """Another user of the account, whose calls the proxy does not see."""
    return Steps(account.endpoint)
