"""The AWS providers pass `bivy verify`, and moto agrees that it leaves nothing."""

import pytest

from aws.fleet import Fleet
from aws.scene import EXAMPLE
from verify.passing import verify


@pytest.fixture(autouse=True)
def _an_endpoint_for_each_service(scene):
    """As on AWS, where bivy's limit on requests holds for each of them apart."""
    for service in ("EC2", "EKS", "IAM"):
        endpoint = scene.proxy.endpoint.replace("127.0.0.1", f"{service.lower()}.localhost")
        scene.bivy.env[f"AWS_ENDPOINT_URL_{service}"] = endpoint


def test_eks(scene, pytestconfig):
    verify(scene.bivy, EXAMPLE, pytestconfig, 1)
    scene.assert_empty()


def test_ec2(scene, pytestconfig):
    fleet = Fleet(scene)
    verify(scene.bivy, fleet.manifest(subnetIds=fleet.subnets, count=1), pytestconfig, 2)
    assert scene.account.inventory() == fleet.borrowed
