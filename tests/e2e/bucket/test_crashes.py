"""Kills, stops and lost replies, with the store in a bucket."""

import contextlib
import itertools
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agents.world import mark_in
from aws import test_crashes
from aws.scene import EXAMPLE, Scene
from aws.test_crashes import CREATE, DESTROY
from awslab import Hold, Strict
from harness import Bivy, wait_until
from local.documents import phases, remains, resource, write
from s3lab import DROP

RACERS = 20
NAMES = "one", "two", "three"

crash = test_crashes.crash


def pytest_generate_tests(metafunc):
    test_crashes.choose_points(metafunc, sample=1)


@pytest.fixture
def strict():
    """A refused CreateCluster would take the place of the one that the kill is meant for."""
    return Strict(role_propagation=0)


@pytest.fixture
def scene(bivy, proxy, account):
    bivy.env["BIVY_LEASE"] = "2s"
    return Scene(bivy, proxy, account)


def test_killed_create_is_destroyed_elsewhere(scene, crash, create_point):
    crash(create_point, CREATE)
    scene.bivy.move()
    scene.assert_destroys()


def test_killed_create_resumes_elsewhere(scene, crash, create_point):
    crash(create_point, CREATE)
    uid = scene.uid()
    scene.bivy.move()
    scene.create(EXAMPLE)
    scene.assert_ready()
    assert scene.uid() == uid
    scene.assert_destroys()


def test_killed_destroy_is_finished_elsewhere(scene, crash, destroy_point):
    scene.create(EXAMPLE)
    crash(destroy_point, DESTROY)
    scene.bivy.move()
    scene.assert_destroys()


def test_a_holder_that_wakes_after_its_successor_can_do_nothing_more(scene):
    scene.proxy.on_call = hold = Hold("CreateVpc")
    create = scene.bivy.spawn("create", "-f", scene.manifest())
    hold.wait()
    create.send_signal(signal.SIGSTOP)
    hold.release()
    scene.bivy.move()
    scene.assert_destroys()

    scene.proxy.calls.clear()
    create.send_signal(signal.SIGCONT)
    assert "destroyed while it was being created" in create.finish(expect=1).stderr
    assert scene.proxy.mutations == []


def killed_at(bivy, bucket, nth, phase, *command):
    """Kills bivy around its nth write to the bucket. Returns False if it makes fewer."""
    writes = itertools.count(1)
    started = threading.Event()

    def hook(request, now):
        if request.method == "GET" or now != phase or next(writes) != nth:
            return None
        started.wait()
        process.kill()
        return DROP

    bucket.gateway.on_request = hook
    process = bivy.spawn(*command)
    started.set()
    status = process.finish(expect=None).returncode
    bucket.gateway.on_request = lambda request, phase: None
    assert status in (0, -signal.SIGKILL), process.log
    return status != 0


@pytest.mark.parametrize("phase", ["before", "after"])
def test_a_kill_at_any_write_to_the_bucket_loses_nothing(bivy, bucket, phase):
    create = "create", "-f", write(bivy, resource("web", {"files": {"a": "1"}}))
    for nth in itertools.count(1):
        killed = killed_at(bivy, bucket, nth, phase, *create)
        assert phases(bivy) or not remains(bivy)
        bivy.run(*create)
        assert len(list(bivy.root.glob("????????????.mark"))) == 1
        killed |= killed_at(bivy, bucket, nth, phase, "destroy", "web")
        assert phases(bivy) or not remains(bivy)
        bivy.run("destroy", "web")
        assert remains(bivy) == []
        if not killed:
            break
    bivy.run("resume")
    assert nth > 5
    assert bucket.list_keys("live/") == []


def twins(root):
    """The names that have two lives at one moment."""
    first = {}
    for path in root.glob("????????????.mark"):
        with contextlib.suppress(FileNotFoundError):  # It has just been removed.
            name = mark_in(os.readlink(path))["name"]
            if first.setdefault(name, path) != path and first[name].is_symlink():
                yield name


def test_twenty_machines_that_race_leave_no_duplicate_and_no_leak(bivy, bucket, pytestconfig):
    bivy.env |= {"BIVY_LEASE": "2s", "BIVY_ALLOW": "local"}
    files = {"files": {"a": "1", "b": "2"}}
    creates = [("create", "-f", write(bivy, resource(n, files), name=f"{n}.yaml")) for n in NAMES]
    commands = [*creates, *creates, *(("destroy", name) for name in NAMES)]
    commands += [("extend", name, "--ttl=2h") for name in NAMES]
    seed = pytestconfig.getoption("seed")
    faults = random.Random(seed)
    seen = []

    def hook(request, phase):
        seen.extend(twins(bivy.root) if request.is_commit else ())
        return DROP if request.is_commit and faults.random() < 0.05 else None

    def race(number):
        dice = random.Random(f"{seed} {number}")
        with Bivy(bivy.folder / f"machine-{number}") as machine:
            machine.env = bivy.env | {"HOME": str(machine.home)}
            for _ in range(10 if pytestconfig.getoption("full") else 3):
                process = machine.spawn(*dice.choice(commands))
                time.sleep(dice.uniform(0, 0.5))
                fate = dice.choice([signal.SIGKILL, signal.SIGSTOP, *[signal.SIGCONT] * 4])
                process.send_signal(fate)
                if fate == signal.SIGSTOP:
                    time.sleep(3)
                    process.send_signal(signal.SIGCONT)
                done = process.finish(expect=None, timeout=600)
                assert done.returncode in (0, 1, 2, 3, -signal.SIGKILL), done.stderr
                assert "cannot use the store" not in done.stderr

    bucket.gateway.on_request = hook
    with ThreadPoolExecutor(RACERS) as pool:
        list(pool.map(race, range(RACERS)))
    bucket.gateway.on_request = lambda request, phase: None

    wait_until(lambda: "another bivy process" not in bivy.run("resume").stderr, interval=0.5)
    for create in creates:
        bivy.run(*create)
    assert seen + list(twins(bivy.root)) == []
    assert len(list(bivy.root.glob("????????????.mark"))) == len(NAMES)
    bivy.run("destroy", "--all")
    assert remains(bivy) == []
