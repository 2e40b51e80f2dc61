"""The AWS providers pass `bivy verify`, and moto agrees that it leaves nothing."""

from aws.fleet import Fleet
from aws.scene import EXAMPLE
from verify.passing import verify


def test_eks(scene, pytestconfig):
    text = EXAMPLE.read_text().replace("# version:", "tags: {a: b}\n    version:")
    changed = scene.bivy.write(text.replace("desired: 2", "desired: 5"))
    results = verify(scene.bivy, EXAMPLE, pytestconfig, 1, update=changed)
    assert "nodes-default" in str(results["update"])
    scene.assert_empty()


def test_ec2(scene, pytestconfig):
    fleet = Fleet(scene)
    verify(scene.bivy, fleet.manifest(subnetIds=fleet.subnets, count=1), pytestconfig, 2)
    assert scene.account.inventory() == fleet.borrowed
