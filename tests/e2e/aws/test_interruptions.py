"""Signals, and two processes on one resource."""

import re
import shlex
import signal

import pytest

from aws.scene import EXAMPLE, HOUR, NAME
from awslab import AwsError, Hold, inject


@pytest.fixture
def creating(scene, proxy):
    """A create whose cluster stays CREATING, and so cannot be deleted, until the clock moves."""
    proxy.configure(cluster_create=HOUR)
    process = scene.create_until("CreateCluster")
    scene.wait_for(process, lambda: scene.accepted("AddRoleToInstanceProfile"))
    return process


def wait_for_teardown(scene, process):
    """This link is among the few things that do not wait for the cluster to go."""
    scene.wait_for(process, lambda: scene.accepted("RemoveRoleFromInstanceProfile"))


@pytest.fixture
def cut_short(scene, proxy, creating):
    """What a create printed when a second Ctrl-C ended its rollback."""
    creating.send_signal(signal.SIGINT)
    wait_for_teardown(scene, creating)
    creating.send_signal(signal.SIGINT)
    result = creating.finish(expect=3)
    assert scene.items("cluster")
    proxy.wait_idle()
    proxy.configure(cluster_create=0)
    proxy.advance(HOUR)
    return result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_rolls_the_create_back(scene, proxy, creating, number):
    creating.send_signal(number)
    wait_for_teardown(scene, creating)
    proxy.advance(HOUR)
    creating.finish(expect=1)
    scene.assert_empty()


def test_a_signal_keeps_what_was_made_if_asked_to(scene, proxy):
    proxy.configure(nodegroup_create=HOUR)
    process = scene.create_until("CreateNodegroup", EXAMPLE, "--keep-on-failure")
    process.send_signal(signal.SIGINT)
    process.finish(expect=3)
    proxy.advance(HOUR)
    scene.create(EXAMPLE)
    assert proxy.find("Delete*") == []
    scene.assert_ready()


def test_a_second_signal_prints_the_command_that_finishes_the_job(scene, cut_short):
    command = re.findall(r"\bbivy ([^`\n]*\b(?:destroy|resume)\b[^`\n]*)", cut_short)[-1]
    scene.bivy.run(*shlex.split(command))
    scene.assert_empty()


def test_create_finishes_a_rollback_that_was_cut_short_and_starts_afresh(scene, cut_short):
    uid = scene.uid()
    scene.create(EXAMPLE)
    assert scene.uid() != uid
    scene.assert_ready()


def test_destroy_waits_for_a_cluster_that_is_still_being_created(scene, proxy, creating):
    scene.kill(creating)
    process = scene.bivy.spawn("destroy", NAME)
    wait_for_teardown(scene, process)
    busy = AwsError("ResourceInUseException", "An update is in progress", 409)
    proxy.on_call = inject("DeleteCluster", busy, times=2)
    proxy.advance(HOUR)
    process.finish()
    assert [call.status for call in proxy.find("DeleteCluster")][-3:] == [409, 409, 200]
    scene.assert_empty()


def test_destroy_during_create_wins(scene, proxy, creating):
    destroy = scene.bivy.spawn("destroy", NAME)
    wait_for_teardown(scene, destroy)
    proxy.advance(HOUR)
    destroy.finish()
    scene.assert_empty()
    creating.finish(expect=1)
    assert proxy.find("CreateNodegroup") == []
    assert scene.bivy.json("status") == []


def test_a_create_that_is_overruled_lets_its_calls_return(scene, bivy, proxy):
    bivy.env["BIVY_SETTLE"] = "1h"  # a call that was given up on would stay in doubt for this long
    proxy.configure(read_lag=0)
    proxy.on_call = hold = Hold("CreateVpc")
    create = bivy.spawn("create", "-f", EXAMPLE)
    hold.wait()
    destroy = bivy.spawn("destroy", NAME)
    scene.wait_for(destroy, lambda: destroy.log)
    hold.release()
    destroy.finish()
    create.finish(expect=1)
    scene.assert_empty()


def test_simultaneous_commands_do_the_work_once(scene, bivy, proxy):
    def twice(*command):
        for process in [bivy.spawn(*command), bivy.spawn(*command)]:
            process.finish()

    twice("create", "-f", EXAMPLE)
    scene.assert_ready()
    twice("destroy", NAME)
    scene.assert_empty()
    assert len(proxy.find("CreateVpc")) == len(proxy.find("DeleteVpc")) == 1


def test_a_second_create_takes_over_when_the_first_dies(scene, proxy, creating):
    second = scene.bivy.spawn("create", "-f", EXAMPLE)
    scene.wait_for(second, lambda: second.log)
    creating.kill()
    creating.wait()
    proxy.advance(HOUR)
    second.finish()
    scene.assert_ready()
