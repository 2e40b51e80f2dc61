"""SIGKILL at every mutating call, and calls that land after their sender has died."""

import random
import signal
import time
from collections import Counter

import pytest

from aws.scene import EXAMPLE, HOUR, NAME
from awslab import Crash, Hold, Strict
from harness import wait_until

# A point is named by its action, since independent calls arrive in no fixed order.
CREATE_CALLS = {
    "CreateVpc": 1,
    "ModifyVpcAttribute": 1,
    "CreateInternetGateway": 1,
    "AttachInternetGateway": 1,
    "CreateSubnet": 4,
    "ModifySubnetAttribute": 2,
    "AllocateAddress": 1,
    "CreateNatGateway": 1,
    "CreateRouteTable": 2,
    "CreateRoute": 2,
    "AssociateRouteTable": 4,
    "CreateRole": 2,
    "AttachRolePolicy": 4,
    "CreateInstanceProfile": 1,
    "AddRoleToInstanceProfile": 1,
    "CreateCluster": 1,
    "CreateLaunchTemplate": 1,
    "CreateNodegroup": 1,
}
DESTROY_CALLS = {
    "DeleteNodegroup": 1,
    "DeleteLaunchTemplate": 1,
    "DeleteCluster": 1,
    "RemoveRoleFromInstanceProfile": 1,
    "DeleteInstanceProfile": 1,
    "DetachRolePolicy": 4,
    "DeleteRole": 2,
    "DisassociateRouteTable": 4,
    "DeleteRouteTable": 2,
    "DeleteNatGateway": 1,
    "ReleaseAddress": 1,
    "DeleteSubnet": 4,
    "DetachInternetGateway": 1,
    "DeleteInternetGateway": 1,
    "DeleteVpc": 1,
}
SAMPLE = 2  # points for each test, without --full

CREATE = ("create", "-f", EXAMPLE)
DESTROY = ("destroy", NAME)


def pytest_generate_tests(metafunc):
    choose_points(metafunc, SAMPLE)


def choose_points(metafunc, sample):
    for argument, calls in (("create_point", CREATE_CALLS), ("destroy_point", DESTROY_CALLS)):
        if argument not in metafunc.fixturenames:
            continue
        points = [
            pytest.param((nth, phase, action), id=f"{phase}-{action}-{nth}")
            for action, count in calls.items()
            for nth in range(1, count + 1)
            for phase in ("before", "after")
        ]
        if not metafunc.config.getoption("full"):
            seed = f"{metafunc.config.getoption('seed')} {metafunc.function.__name__}"
            points = random.Random(seed).sample(points, sample)
        metafunc.parametrize(argument, points)


@pytest.fixture
def strict():
    """A refused CreateCluster would take the place of the one that the kill is meant for."""
    return Strict(role_propagation=0)


@pytest.fixture
def crash(bivy, proxy):
    def run(point, command):
        proxy.on_call = hook = Crash(*point)
        result = hook.run(bivy.argv(*command), bivy.env)
        assert result.returncode == -signal.SIGKILL, result.stderr
        proxy.wait_idle()

    return run


def test_the_points_cover_every_mutating_call(scene, proxy):
    for command, calls in ((CREATE, CREATE_CALLS), (DESTROY, DESTROY_CALLS)):
        proxy.calls.clear()
        scene.bivy.run(*command)
        assert Counter(call.action for call in proxy.mutations) == calls


def test_killed_create_is_destroyed(scene, crash, create_point):
    crash(create_point, CREATE)
    scene.assert_destroys()


def test_killed_create_resumes(scene, crash, create_point):
    crash(create_point, CREATE)
    uid = scene.uid()
    scene.create(EXAMPLE)
    scene.assert_ready()
    assert scene.uid() == uid
    scene.assert_destroys()


def test_killed_destroy_is_finished(scene, crash, destroy_point):
    scene.create(EXAMPLE)
    crash(destroy_point, DESTROY)
    scene.assert_destroys()


def test_resume_continues_what_a_dead_process_left(scene, crash):
    crash((1, "after", "CreateNatGateway"), CREATE)
    scene.bivy.run("resume")
    scene.assert_ready()
    crash((1, "after", "DeleteCluster"), DESTROY)
    scene.bivy.run("resume")
    scene.assert_empty()


def kill_while_held(scene, action):
    scene.proxy.on_call = hold = Hold(action)
    process = scene.bivy.spawn(*CREATE)
    call = hold.wait()
    process.kill()
    process.wait()
    wait_until(lambda: all(each.finished or each is call for each in scene.proxy.calls))
    return hold, call


def land_after_first_read(scene, action, read):
    """Leaves a dead process's call to land just behind the first read that could have seen it."""
    hold, held = kill_while_held(scene, action)

    def hook(call, phase):
        if phase == "after" and call.matches(read):
            hold.release()
            wait_until(lambda: held.finished)

    scene.proxy.on_call = hook
    return held


LATE_SETTLE = 3  # leaves a slow machine the time to start bivy and make that read
late_calls = pytest.mark.parametrize(
    ("action", "read"),
    [
        ("CreateVpc", "DescribeVpcs"),
        ("AllocateAddress", "DescribeAddresses"),
        ("CreateNatGateway", "DescribeNatGateways"),
        ("CreateRole", "[GL]*Role*"),
        ("CreateCluster", "[DL]*Cluster*"),
    ],
)


@late_calls
def test_destroy_removes_what_lands_after_the_kill(scene, proxy, action, read):
    held = land_after_first_read(scene, action, read)
    began = time.monotonic()
    scene.bivy.run(*DESTROY, f"--settle={LATE_SETTLE}s")
    assert held.finished
    scene.assert_empty()
    assert proxy.find(read)[-1].started >= began + LATE_SETTLE


@late_calls
def test_resume_adopts_what_lands_after_the_kill(scene, action, read):
    held = land_after_first_read(scene, action, read)
    scene.create(EXAMPLE, f"--settle={LATE_SETTLE}s")
    assert held.status == 200
    scene.assert_ready()
    scene.assert_destroys()


def test_sweep_takes_what_lands_after_the_destroy(scene, proxy):
    hold, _ = kill_while_held(scene, "CreateVpc")
    uid = scene.uid()
    scene.assert_destroys()
    hold.release()
    proxy.wait_idle()
    proxy.advance(HOUR)  # past the read lag
    assert scene.garbage() == {uid: True}
    scene.sweep("--delete")
    scene.assert_empty()
