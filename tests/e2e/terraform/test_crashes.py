"""bivy is killed at each mutating call of an apply, and of a module's destroy."""

import dataclasses
import signal
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from aws import services
from aws.handout import Maker
from aws.scene import EXAMPLE_CENSUS, NAME
from aws.workloads import everything
from awslab import INSTANT, Crash, census
from terraform.scene import BASELINE, ECS, EVERY_KIND
from terraformlab import PROGRAMS


class Module(NamedTuple):
    path: Path
    # The anchor's call is the first. The order of the rest varies, as Terraform works in parallel.
    calls: int
    objects: Counter[str]


def counted(text):
    """Each word is one object, and the anchor is one more."""
    return Counter(text.split()) + Counter(["parameter"])


MODULES = {
    "baseline": Module(
        BASELINE, 30, EXAMPLE_CENSUS + counted("security-group network-interface network-interface")
    ),
    "ecs": Module(
        ECS,
        12,
        counted("vpc subnet security-group log-group role inline-policy")
        + Counter(["ecs-cluster", "ecs-service", "task-definition"]),
    ),
    "every-kind": Module(
        EVERY_KIND,
        55,
        counted(
            "address attached-policy auto-scaling-group bucket db-instance db-subnet-group file- "
            "system function gateway-attachment hosted-zone image instance-profile internet- "
            "gateway key-alias kms-key launch-template log-group mount-target object-version "
            "parameter policy profile-role queue record repository role route route-table route- "
            "table-association secret security-group snapshot stack subscription table vpc "
        )
        + Counter({"instance": 2, "network-interface": 4, "subnet": 2, "topic": 2, "volume": 3}),
    ),
}
ENDINGS = ("destroy", "resume", "sweep")
LONGEST_APPLY = 600


@pytest.fixture
def strict():
    """Given an endpoint, the AWS provider signs IAM calls for its own region."""
    return dataclasses.replace(INSTANT, global_iam=False)


@pytest.fixture
def strangers(scene):
    """One object of every kind that is someone else's, with its tags."""
    Maker(scene.proxy.endpoint, "theirs", {}).one_of_each()
    services.plant(scene.account.endpoint, {}, "other")
    scene.proxy.advance(1)
    return {item: item.tags for item in everything(scene)}


def assert_only(scene, strangers, said=""):
    assert {item: item.tags for item in everything(scene)} == strangers, said


def kill_at(scene, call, *command):
    scene.proxy.on_call = crash = Crash(call, "after")
    result = crash.run(scene.bivy.argv(*command), scene.bivy.env, LONGEST_APPLY)
    assert result.returncode == -signal.SIGKILL, result.stderr
    scene.proxy.wait_idle()
    scene.proxy.on_call = None


def run(scene, *command):
    return scene.bivy.spawn(*command).finish(timeout=LONGEST_APPLY).stderr


def sweep(scene):
    uid = scene.uid()
    scene.lose_state()
    without_program = {"PATH": str(scene.bivy.folder)}
    return scene.sweep("--uid", uid, "--delete", env=without_program).stderr


def ours(scene, strangers):
    return census(item for item in everything(scene) if item not in strangers)


@pytest.mark.sample(0)
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("module", MODULES)
def test_an_undisturbed_module_makes_those_calls_and_objects(scene, strangers, module):
    path, calls, objects = MODULES[module]
    scene.proxy.calls.clear()
    run(scene, "create", "-f", scene.manifest(path))
    assert (len(scene.proxy.mutations), ours(scene, strangers)) == (calls, objects)
    said = run(scene, "destroy", NAME)
    assert "Apply complete" in said
    assert_only(scene, strangers, said)


def crash_and_end(scene, strangers, module, call, ending):
    path, _, objects = MODULES[module]
    create = ("create", "-f", scene.manifest(path))
    kill_at(scene, call, *create)
    assert ours(scene, strangers)
    if ending == "resume":
        said = run(scene, *create)
        assert ours(scene, strangers) == objects, said
    said = run(scene, "destroy", NAME) if ending == "destroy" else sweep(scene)
    assert_only(scene, strangers, said)


def points(module):
    return pytest.mark.parametrize("call", range(1, MODULES[module].calls + 1))


@pytest.mark.sample(1)
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("ending", ENDINGS)
@points("baseline")
def test_the_baseline(scene, strangers, call, ending):
    crash_and_end(scene, strangers, "baseline", call, ending)


@pytest.mark.sample(0)
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("ending", ENDINGS)
@points("ecs")
def test_an_ecs_service(scene, strangers, call, ending):
    crash_and_end(scene, strangers, "ecs", call, ending)


@pytest.mark.sample(0)
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("ending", ENDINGS)
@points("every-kind")
def test_every_kind(scene, strangers, call, ending):
    crash_and_end(scene, strangers, "every-kind", call, ending)


@pytest.mark.sample(0)
@pytest.mark.parametrize("ending", ["destroy", "sweep"])
@pytest.mark.parametrize("call", range(1, 11))
def test_a_killed_destroy(scene, strangers, call, ending):
    run(scene, "create", "-f", scene.manifest(ECS))
    kill_at(scene, call, "destroy", NAME)
    said = run(scene, "destroy", NAME) if ending == "destroy" else sweep(scene)
    assert_only(scene, strangers, said)
