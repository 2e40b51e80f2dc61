"""Whatever becomes of a launch or its reply, no instance is launched twice and none is left."""

import itertools
import random

import pytest

from aws import test_crashes
from aws.fleet import NODES, SWEEP_EC2, Fleet
from aws.scene import HOUR
from awslab import DROP, AwsError, Hold, Strict, inject

COUNT = 2
TYPES = ["m5.large", "c5.large"]
# Each instance is refused twice. Throttling only adds calls.
CALLS = {"RunInstances": 3 * COUNT, "TerminateInstances": COUNT}
HOSTILE = {"throttle": 0.2, "read_lag": 3, "page_size": 1}
LONGER_THAN_THE_LAG = "3500ms"
SAMPLE = {"calm": 2, "hostile": 1}  # points for each test, without --full

crash = test_crashes.crash


def pytest_generate_tests(metafunc):
    for argument, action in (("launch", "RunInstances"), ("termination", "TerminateInstances")):
        if argument not in metafunc.fixturenames:
            continue
        dice = random.Random(f"{metafunc.config.getoption('seed')} {metafunc.function.__name__}")
        cases = []
        for weather, size in SAMPLE.items():
            points = list(itertools.product(range(1, CALLS[action] + 1), ("before", "after")))
            chosen = points if metafunc.config.getoption("full") else dice.sample(points, size)
            cases += [
                pytest.param(weather, (nth, phase, action), id=f"{weather}-{phase}-{nth}")
                for nth, phase in chosen
            ]
        metafunc.parametrize(("weather", argument), cases)


@pytest.fixture
def strict():
    return Strict(instance_create=0.1, instance_delete=0.1)


@pytest.fixture
def fleet(scene):
    return Fleet(scene)


@pytest.fixture
def create(scene, proxy, fleet, weather):
    """The command, in a cloud that has no room for the first type."""
    proxy.configure(no_capacity=[f"{TYPES[0]} *"])
    if weather == "hostile":
        proxy.configure(**HOSTILE)
        scene.bivy.env["BIVY_SETTLE"] = LONGER_THAN_THE_LAG
    disks = [{"device": "/dev/sdf", "size": 1}]
    config = {"count": COUNT, "instanceTypes": TYPES, "subnetIds": fleet.subnets, "volumes": disks}
    return "create", "-f", fleet.manifest(**config), "--label", "suite=crashes"


def test_killed_create_is_destroyed(fleet, create, crash, launch):
    crash(launch, create)
    fleet.assert_destroys()


def test_killed_create_resumes_although_room_has_come_free(fleet, create, crash, launch):
    crash(launch, create)
    fleet.proxy.configure(no_capacity=[])
    fleet.bivy.run(*create)
    fleet.assert_ready(COUNT)
    fleet.assert_destroys()


def test_killed_create_is_swept_with_the_state_lost(scene, fleet, create, crash, launch):
    crash(launch, create)
    scene.lose_state()
    scene.proxy.advance(HOUR)  # a sweep takes only the resources that its first listing shows
    fleet.bivy.run(*SWEEP_EC2, "-l", "suite=crashes", "--delete")
    assert scene.account.inventory() == fleet.borrowed


def test_killed_destroy_is_finished(fleet, create, crash, termination):
    fleet.bivy.run(*create)
    crash(termination, ("destroy", NODES))
    fleet.assert_destroys()


@pytest.mark.parametrize("verdict", [DROP, AwsError("InternalError", "", 500)], ids=["lost", "500"])
def test_an_unanswered_launch_is_waited_for_and_not_tried_elsewhere(scene, proxy, fleet, verdict):
    proxy.configure(read_lag=1)
    proxy.on_call = inject("RunInstances", verdict, "after")
    scene.create(fleet.manifest(instanceTypes=TYPES, subnetIds=fleet.subnets), "--settle=1h")
    assert len(fleet.launches()) == 1
    fleet.assert_ready(1)


def test_a_fallback_that_lands_after_the_kill_is_adopted(scene, bivy, proxy, fleet):
    first, second = fleet.subnets
    proxy.configure(no_capacity=[f"* {first}"])
    manifest, hold = fleet.manifest(subnetIds=fleet.subnets), Hold("RunInstances")
    proxy.on_call = lambda call, phase: call.params.get("SubnetId") == second and hold(call, phase)
    doomed = bivy.spawn("create", "-f", manifest)
    hold.wait()
    doomed.kill()
    doomed.wait()

    proxy.configure(no_capacity=[])
    resumed = bivy.spawn("create", "-f", manifest, "--settle=1h")
    scene.wait_for(resumed, lambda: len(scene.accepted("DescribeInstances")) >= 2)
    hold.release()
    resumed.finish()
    fleet.assert_ready(1)
    assert bivy.json("outputs", NODES)["subnetIds"] == [second]


def test_a_repeat_is_the_same_request_so_that_even_a_late_one_does_no_harm(scene, proxy, fleet):
    proxy.configure(no_capacity=[f"{TYPES[0]} *"], read_lag=HOUR)
    lose = inject("RunInstances", DROP, "after")

    def reveal_at_the_repeat(call, phase):
        if phase == "before" and len(scene.accepted("RunInstances")) == 1 and call.mutating:
            proxy.configure(read_lag=0, no_capacity=[])
        return lose(call, phase) if call.status == 200 else None

    proxy.on_call = reveal_at_the_repeat
    scene.create(fleet.manifest(instanceTypes=TYPES))
    lost, repeat = scene.accepted("RunInstances")
    assert lost.params == repeat.params
    fleet.assert_ready(1)


def test_a_token_whose_instance_is_gone_gives_way_to_a_new_one(scene, proxy, fleet, stranger):
    def lose_the_first_instance(call, phase):
        if phase == "after" and call.mutation == 1:
            stranger.ec2.terminate_instances(InstanceIds=list(fleet.ever_launched()))
            return DROP
        if phase == "before" and call.mutation == 3:
            proxy.configure(read_lag=0)
        return None

    proxy.configure(read_lag=HOUR)  # stands for EC2 having forgotten the instance
    proxy.on_call = lose_the_first_instance
    scene.create(fleet.manifest())
    lost, replay, fresh = proxy.find("RunInstances")
    assert (replay.params, replay.error) == (lost.params, "IdempotentInstanceTerminated")
    assert fresh.params["ClientToken"] != lost.params["ClientToken"]
    assert scene.bivy.json("outputs", NODES)["ids"] == [scene.only("instance").id]
    fleet.assert_destroys()
