"""The provider passes `bivy verify`, and the API server agrees that it leaves nothing."""

from verify.passing import verify


def test_kubernetes(scene, pytestconfig):
    verify(scene.bivy, scene.whole(namespace=scene.name("space")), pytestconfig, 1)
    assert scene.inventory() == {}
