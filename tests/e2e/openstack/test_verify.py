"""The provider passes `bivy verify`, and OpenStack agrees that it leaves nothing."""

from openstack.scene import SERVER
from verify.passing import verify


def test_it_passes_verify(scene, pytestconfig):
    manifest = scene.manifest(
        network={"externalNetwork": "public"},
        ingress=[{"protocol": "tcp", "port": 22, "from": "192.0.2.0/24"}],
        servers=[SERVER | {"floatingIp": True}],
    )
    verify(scene.bivy, manifest, pytestconfig, 1)
    scene.assert_empty()
