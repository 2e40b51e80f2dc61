"""The provider passes `bivy verify`, and both servers agree that it leaves nothing."""

from verify.passing import verify


def test_karpenter(scene, pytestconfig):
    before = scene.add_cluster()
    verify(scene.bivy, scene.nodes(), pytestconfig, 1)
    scene.assert_back_to(before)
