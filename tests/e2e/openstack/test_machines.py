"""An OpenStack resource that is used from several machines."""

import pytest

from machines import WAYS, from_four_machines, shared_store
from openstack.scene import BARE, NAME


@pytest.mark.parametrize("way", WAYS)
def test_four_machines_create_enter_extend_and_destroy(scene, way, request):
    groups = []

    def expiry():
        groups.append(scene.only("security_group")["id"])
        (group,) = scene.sweep(env={"BIVY_STATE": str(scene.bivy.folder / "empty")})
        return group["expires"]

    with shared_store(way, scene.bivy, request) as user:
        output = "BIVY_STACK_SECURITY_GROUP_ID"
        printed = from_four_machines(user, scene.manifest(**BARE), NAME, output, expiry)
    assert groups == [printed]
    scene.assert_empty()
