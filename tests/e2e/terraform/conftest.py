import pytest

import terraformlab
from lab_steps import Steps
from terraform.scene import Scene


@pytest.fixture
def program():
    """The only one of the two programs on bivy's PATH. Parametrize it to run both."""
    return "tofu"


@pytest.fixture(autouse=True)
def scene(proxy, account, bivy, program):
    """Automatic, so that no test runs bivy without the lab's endpoint."""
    if not terraformlab.installed():
        pytest.skip("this needs OpenTofu and Terraform: run ./dev labs terraform")
    scene = Scene(bivy, proxy, account, program)
    with scene.servers:
        yield scene


@pytest.fixture
def stranger(account):
    """Another user of the account, whose calls the proxy does not see."""
    return Steps(account.endpoint)
