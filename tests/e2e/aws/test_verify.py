"""The AWS providers pass `bivy verify`, and moto agrees that it leaves nothing."""

import pytest

from aws.fleet import Fleet
from aws.scene import EXAMPLE
from verify.passing import verify


@pytest.fixture(autouse=True)
def _an_endpoint_for_each_service(scene):
    scene.use_an_endpoint_for_each_service()


def test_eks(scene, pytestconfig):
    verify(scene.bivy, EXAMPLE, pytestconfig, 1)
    scene.assert_empty()


def test_ec2(scene, pytestconfig):
    fleet = Fleet(scene)
    verify(scene.bivy, fleet.manifest(subnetIds=fleet.subnets, count=1), pytestconfig, 2)
    assert scene.account.inventory() == fleet.borrowed
