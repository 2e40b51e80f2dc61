"""The crash sweep for the widest config, in a calm cloud and in a hostile one."""

import random
from collections import Counter

import pytest

from aws import test_crashes
from aws.scene import EXAMPLE_CENSUS, NAME
from aws.workloads import assert_destroys, everything
from awslab import Strict
from harness import EXAMPLES

WIDEST = EXAMPLES / "eks-full.yaml"
CREATE = ("create", "-f", WIDEST)
DESTROY = ("destroy", NAME)

CENSUS = EXAMPLE_CENSUS + Counter(
    {"address": 1, "nat-gateway": 1, "route-table": 1, "route": 1, "nodegroup": 1}
    | {"role": 3, "attached-policy": 3, "inline-policy": 1, "oidc-provider": 1}
    | {"launch-template": 1, "key-pair": 1, "security-group-rule": 1}
)
# Beyond those of the plain example. A point is named by its action, as calls come in any order.
CREATE_CALLS = Counter(test_crashes.CREATE_CALLS) + Counter(
    {"AllocateAddress": 1, "CreateNatGateway": 1, "CreateRouteTable": 1, "CreateRoute": 1}
    | {"CreateRole": 3, "AttachRolePolicy": 3, "PutRolePolicy": 1, "CreateOpenIDConnectProvider": 1}
    | {"CreateLogGroup": 1, "PutRetentionPolicy": 1, "CreateLaunchTemplate": 1, "ImportKeyPair": 1}
    | {"CreateSecurityGroup": 1, "AuthorizeSecurityGroupIngress": 1, "CreateNodegroup": 1}
    | {"CreateAddon": 3, "CreateAccessEntry": 1, "AssociateAccessPolicy": 1}
    | {"CreatePodIdentityAssociation": 1, "CreateFargateProfile": 1}
)
DESTROY_CALLS = Counter(test_crashes.DESTROY_CALLS) + Counter(
    {"ReleaseAddress": 1, "DeleteNatGateway": 1, "DeleteRouteTable": 1}
    | {"DeleteRole": 3, "DetachRolePolicy": 3, "DeleteRolePolicy": 1}
    | {"DeleteOpenIDConnectProvider": 1, "DeleteLogGroup": 2, "DeleteRetentionPolicy": 1}
    | {"DeleteLaunchTemplate": 1, "DeleteKeyPair": 1, "DeleteSecurityGroup": 1}
    | {"DeleteNodegroup": 1, "DeleteAddon": 3, "DeleteAccessEntry": 1}
    | {"DisassociateAccessPolicy": 1, "DeletePodIdentityAssociation": 1, "DeleteFargateProfile": 1}
)
HOSTILE = {"throttle": 0.2, "read_lag": 3, "page_size": 1}
LONGER_THAN_THE_LAG = "3500ms"
SAMPLE = 1  # calm points for each test, without --full

crash = test_crashes.crash


def pytest_generate_tests(metafunc):
    for argument, calls in (("create_point", CREATE_CALLS), ("destroy_point", DESTROY_CALLS)):
        if argument not in metafunc.fixturenames:
            continue
        points = [
            (nth, phase, action)
            for action, count in calls.items()
            for nth in range(1, count + 1)
            for phase in ("before", "after")
        ]
        cases = [(weather, point) for weather in ("calm", "hostile") for point in points]
        if not metafunc.config.getoption("full"):
            name = metafunc.function.__name__
            dice = random.Random(f"{metafunc.config.getoption('seed')} {name}")
            cases = [("calm", point) for point in dice.sample(points, SAMPLE)]
            # A hostile run is slow, and this test has both a whole create and a whole destroy.
            cases += [("hostile", dice.choice(points))] if name.endswith("resumes") else []
        ids = [f"{weather}-{phase}-{action}-{nth}" for weather, (nth, phase, action) in cases]
        metafunc.parametrize(("weather", argument), cases, ids=ids)


@pytest.fixture
def strict():
    """A refused create would take the place of the one that the kill is meant for."""
    return Strict(role_propagation=0)


@pytest.fixture
def climate(scene, proxy, weather):
    if weather == "hostile":
        proxy.configure(**HOSTILE)
        scene.bivy.env["BIVY_SETTLE"] = LONGER_THAN_THE_LAG


def test_the_points_cover_every_mutating_call(scene, proxy):
    for command, calls in ((CREATE, CREATE_CALLS), (DESTROY, DESTROY_CALLS)):
        proxy.calls.clear()
        scene.bivy.run(*command)
        assert Counter(call.action for call in proxy.mutations if call.status == 200) == calls


def test_killed_create_is_destroyed(scene, climate, crash, create_point):
    crash(create_point, CREATE)
    assert_destroys(scene)


def test_killed_create_resumes(scene, climate, crash, create_point):
    crash(create_point, CREATE)
    scene.bivy.run(*CREATE)
    scene.assert_ready(CENSUS)
    assert_destroys(scene)


def test_killed_destroy_is_finished(scene, climate, crash, destroy_point):
    scene.bivy.run(*CREATE)
    crash(destroy_point, DESTROY)
    assert_destroys(scene)


def test_killed_create_is_swept_with_the_state_lost(scene, climate, crash, create_point):
    crash(create_point, CREATE)
    uid = scene.uid()
    scene.lose_state()
    scene.sweep("--uid", uid, "--delete")
    assert everything(scene) == set()
