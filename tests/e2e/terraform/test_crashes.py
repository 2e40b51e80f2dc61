"""bivy is killed at each mutating call of an apply, and of a module's destroy."""

import dataclasses
import signal
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import pytest

from aws import services
from aws.handout import Maker
from aws.scene import EXAMPLE_CENSUS, NAME, UID
from aws.workloads import everything
from awslab import INSTANT, Crash, census
from terraform.scene import BASELINE, ECS, EVERY_KIND
from terraformlab import PROGRAMS


class Module(NamedTuple):
    path: Path
    # The anchor's call is the first. The order of the rest varies, as Terraform works in parallel.
    calls: int
    objects: Counter[str]
    vars: dict[str, bool] | None = None


def counted(*words):
    """Each word is one object, and the anchor is one more."""
    return Counter(" ".join([*words, "parameter"]).split())


QUICK_KINDS = counted(
    "address attached-policy auto-scaling-group bucket db-subnet-group file-system function",
    "gateway-attachment hosted-zone image instance-profile internet-gateway key-alias kms-key",
    "launch-template log-group mount-target object-version parameter policy profile-role record",
    "repository role route route-table route-table-association secret security-group snapshot",
    "stack table vpc",
) + Counter({"instance": 2, "network-interface": 4, "subnet": 2, "topic": 2, "volume": 3})
SLOW_CALLS = {
    "sqs:CreateQueue": "queue",
    "sns:Subscribe": "subscription",
    "rds:CreateDBInstance": "db-instance",
}
MODULES = {
    "baseline": Module(
        BASELINE, 30, EXAMPLE_CENSUS + counted("security-group network-interface network-interface")
    ),
    "ecs": Module(
        ECS,
        12,
        counted(
            "vpc subnet security-group log-group role inline-policy",
            "ecs-cluster ecs-service task-definition",
        ),
    ),
    "quick-kinds": Module(EVERY_KIND, 52, QUICK_KINDS, {"slow_kinds": False}),
    "every-kind": Module(EVERY_KIND, 55, QUICK_KINDS + Counter(SLOW_CALLS.values())),
}
LONGEST_APPLY = 900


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


def kill(scene, crash, *command):
    scene.proxy.on_call = crash
    result = crash.run(scene.bivy.argv(*command), scene.bivy.env, LONGEST_APPLY)
    assert result.returncode == -signal.SIGKILL, result.stderr
    scene.proxy.wait_idle()
    scene.proxy.on_call = None


def run(scene, *command):
    return scene.bivy.spawn(*command).finish(timeout=LONGEST_APPLY).stderr


def create_command(scene, module):
    return "create", "-f", scene.manifest(MODULES[module].path, vars=MODULES[module].vars)


def ours(scene, strangers):
    return [item for item in everything(scene) if item not in strangers]


def assert_sweeps(scene, strangers):
    """The sweep has no store, no module and no program."""
    (uid,) = {item.tags[UID] for item in ours(scene, strangers) if UID in item.tags}
    elsewhere = scene.bivy.folder / f"elsewhere-{len(scene.proxy.calls)}"
    bare = {"BIVY_STATE": str(elsewhere), "PATH": str(elsewhere)}
    assert_only(scene, strangers, scene.sweep("--uid", uid, "--delete", env=bare).stderr)


def assert_destroys(scene, strangers):
    assert_only(scene, strangers, run(scene, "destroy", NAME))


@pytest.mark.sample(0)
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("module", MODULES)
def test_an_undisturbed_module_makes_those_calls_and_objects(scene, strangers, module):
    scene.proxy.calls.clear()
    run(scene, *create_command(scene, module))
    made = len(scene.proxy.mutations), census(ours(scene, strangers))
    assert made == (MODULES[module].calls, MODULES[module].objects)
    said = run(scene, "destroy", NAME)
    assert "Apply complete" in said
    assert_only(scene, strangers, said)


@pytest.fixture
def survives(scene, moto, strangers):
    """Kills a create once, and tries each ending on what that has left."""

    def check(module, crash):
        create = create_command(scene, module)
        kill(scene, crash, *create)
        for ending in assert_sweeps, assert_destroys:
            with scene.trial(moto):
                ending(scene, strangers)
        said = run(scene, *create)
        objects = census(ours(scene, strangers))
        # An S3 object that is written again is still one object, with one more version.
        if objects["object-version"] == 2:
            objects["object-version"] = 1
        assert objects == MODULES[module].objects, said
        assert_sweeps(scene, strangers)

    return check


def points(module):
    return pytest.mark.parametrize("call", range(1, MODULES[module].calls + 1))


@pytest.mark.sample(1)
@pytest.mark.parametrize("program", PROGRAMS)
@points("baseline")
def test_the_baseline(survives, call):
    survives("baseline", Crash(call, "after"))


@pytest.mark.sample(0)
@pytest.mark.parametrize("program", PROGRAMS)
@points("ecs")
def test_an_ecs_service(survives, call):
    survives("ecs", Crash(call, "after"))


@pytest.mark.sample(0)
@pytest.mark.parametrize("program", PROGRAMS)
@points("quick-kinds")
def test_every_kind(survives, call):
    survives("quick-kinds", Crash(call, "after"))


@pytest.mark.sample(0)
@pytest.mark.parametrize("program", PROGRAMS)
@pytest.mark.parametrize("call", SLOW_CALLS)
def test_the_kinds_that_take_minutes(survives, call):
    survives("every-kind", Crash(1, "after", call))


@pytest.mark.parametrize("program", ["terraform"])
def test_a_destroy_does_not_wait_for_a_mount_target_that_the_state_lacks(scene):
    """Terraform would retry the subnet for 20 minutes, which is longer than `run` waits."""
    module = scene.module("""
        resource "aws_vpc" "main" { cidr_block = "10.0.0.0/16" }
        resource "aws_subnet" "main" {
          vpc_id     = aws_vpc.main.id
          cidr_block = "10.0.0.0/24"
        }
        resource "aws_efs_file_system" "main" {}
        resource "terraform_data" "commit" {
          depends_on = [aws_subnet.main, aws_efs_file_system.main]
          provisioner "local-exec" { command = "sleep 3" }
        }
        resource "aws_efs_mount_target" "main" {
          file_system_id = aws_efs_file_system.main.id
          subnet_id      = aws_subnet.main.id
          depends_on     = [terraform_data.commit]
        }""")
    kill(scene, Crash(1, "after", "*:CreateMountTarget"), "create", "-f", scene.manifest(module))
    assert_destroys(scene, {})


@pytest.mark.sample(0)
@pytest.mark.parametrize("call", range(1, 11))
def test_a_killed_destroy(scene, moto, strangers, call):
    run(scene, *create_command(scene, "ecs"))
    kill(scene, Crash(call, "after"), "destroy", NAME)
    with scene.trial(moto):
        assert_sweeps(scene, strangers)
    assert_destroys(scene, strangers)
