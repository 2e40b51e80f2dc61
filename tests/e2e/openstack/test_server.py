"""bivyd with the OpenStack provider."""

import pytest

from bivyd import Daemon
from journeys import JOURNEYS
from openstack.scene import SERVER


@pytest.mark.parametrize("journey", JOURNEYS)
@pytest.mark.sample(1)
def test_a_client_takes_a_server_from_create_to_gone(scene, journey):
    def while_ready():
        assert scene.only("server")["status"] == "ACTIVE"

    with Daemon(scene.bivy) as daemon:
        journey(daemon.start(), scene.manifest(servers=[SERVER]), while_ready)
    scene.assert_empty()
