"""A cloud that loses replies, throttles, lags and pages, and a disk that fills."""

import dataclasses
import itertools
import json
import random
import resource
import signal

import pytest

from aws.scene import EXAMPLE, HOUR, NAME
from awslab import DROP, INSTANT, AwsError, Hold, Strict, inject
from awslab.strict import faults


@pytest.mark.parametrize("action", ["CreateVpc", "CreateInternetGateway", "AllocateAddress"])
def test_a_create_with_no_token_is_not_resent_when_its_reply_is_lost(scene, proxy, action):
    proxy.on_call = inject(action, DROP, "after")
    scene.create(EXAMPLE)
    assert len(proxy.find(action)) == 1
    scene.assert_ready()
    scene.assert_destroys()


def test_the_transport_does_not_resend_on_a_reused_connection(scene, proxy):
    def hook(call, phase):
        return DROP if phase == "after" and call.mutating and call.request.reused else None

    proxy.on_call = hook
    scene.create(EXAMPLE)
    assert any(call.dropped for call in proxy.find("CreateSubnet"))
    assert (len(proxy.find("CreateVpc")), len(proxy.find("CreateSubnet"))) == (1, 4)
    scene.assert_ready()


def test_every_mutating_call_may_lose_its_first_reply(scene, proxy):
    def hook(call, phase):
        if phase == "before" or not call.mutating:
            return None
        first = next(each for each in proxy.find(call.name) if each.params == call.params)
        return DROP if call is first else None

    proxy.on_call = hook
    scene.create(EXAMPLE)
    scene.assert_ready()
    scene.assert_destroys()


def test_a_create_that_never_arrived_is_repeated_only_after_the_window(scene, proxy):
    proxy.on_call = inject("CreateVpc", DROP)
    scene.create(EXAMPLE, "--settle=2s")
    lost, repeat = proxy.find("CreateVpc")
    assert repeat.started >= lost.finished + 2
    scene.assert_ready()


def test_a_create_with_a_token_is_repeated_unchanged_and_without_a_wait(scene, proxy):
    proxy.on_call = inject("CreateNatGateway", DROP)
    scene.create(EXAMPLE, "--settle=1h")
    lost, repeat = proxy.find("CreateNatGateway")
    assert lost.params["ClientToken"]
    assert repeat.params == lost.params


def test_an_unanswered_create_stays_in_doubt_although_it_was_found(scene, bivy, proxy):
    bivy.env["BIVY_SETTLE"] = "10s"
    proxy.on_call = inject("CreateVpc", DROP, "after")
    scene.create()
    scene.assert_destroys()
    (lost,) = proxy.find("CreateVpc")
    assert proxy.find("DescribeVpcs")[-1].started >= lost.finished + 10


def test_a_new_id_that_is_not_found_yet_is_tried_again(scene, proxy):
    misses = itertools.count()

    def hook(call, phase):
        if phase == "before" and '"vpc-' in json.dumps(call.params) and next(misses) < 5:
            return AwsError("InvalidVpcID.NotFound", "The vpc ID does not exist")
        return None

    proxy.on_call = hook
    scene.create(EXAMPLE, "--settle=60s")
    assert sum(call.error == "InvalidVpcID.NotFound" for call in proxy.calls) == 5
    assert len(proxy.find("CreateVpc")) == 1
    scene.assert_ready()


@pytest.mark.parametrize("strict", [Strict(read_lag=0.7, lag_writes=True)], ids=["lagging"])
def test_lagging_reads_cause_no_duplicate_and_no_leak(scene, bivy, proxy):
    bivy.env["BIVY_SETTLE"] = "1500ms"
    proxy.on_call = inject("CreateVpc", DROP, "after")
    scene.create(EXAMPLE)
    scene.assert_ready()
    scene.assert_destroys()


@pytest.mark.parametrize("strict", [Strict(read_lag=HOUR)], ids=["blind"])
def test_a_rollback_removes_what_reads_do_not_show_yet(scene, bivy, proxy):
    proxy.on_call = inject("CreateVpc", AwsError("VpcLimitExceeded", "Too many VPCs"))
    process = bivy.spawn("create", "-f", EXAMPLE, "--settle=1h")
    scene.wait_for(process, lambda: scene.accepted("ListRoles"))
    proxy.advance(HOUR)
    assert "VpcLimitExceeded" in process.finish(expect=1).stderr
    scene.assert_empty()


def test_throttled_polls_do_not_fail_a_create(scene, proxy):
    dice = random.Random(0)

    def hook(call, phase):
        if phase == "before" and call.matches("Describe*") and dice.random() < 0.5:
            return faults.error("throttled", call.service, "Rate exceeded")
        return None

    proxy.on_call = hook
    scene.create(EXAMPLE)
    assert any(call.status in (429, 503) for call in proxy.calls)
    assert proxy.find("Delete*") == []
    assert len(scene.accepted("CreateCluster")) == len(proxy.find("CreateVpc")) == 1
    scene.assert_ready()


@pytest.mark.parametrize("strict", [Strict(throttle=0.2)], ids=["throttled"])
def test_a_throttled_call_leaves_nothing_in_doubt(scene, bivy):
    bivy.env["BIVY_SETTLE"] = "1h"
    scene.create(EXAMPLE)
    scene.assert_ready()
    scene.assert_destroys()


short_pages = pytest.mark.parametrize(
    "strict", [dataclasses.replace(INSTANT, page_size=1, empty_pages=True)], ids=["short-pages"]
)


@short_pages
def test_destroy_follows_every_page(scene):
    scene.create(EXAMPLE)
    scene.assert_ready()
    scene.assert_destroys()


@short_pages
def test_sweep_follows_every_page(scene):
    scene.create(EXAMPLE)
    uid = scene.uid()
    scene.lose_state()
    scene.sweep("--uid", uid, "--delete")
    scene.assert_empty()


def test_a_bare_404_does_not_mean_gone(scene, proxy):
    scene.create()
    proxy.on_call = inject("eks:*", AwsError("", "Not Found", 404), times=10**6)
    scene.bivy.run("destroy", NAME, "--timeout=3s", expect=3)
    proxy.on_call = None
    scene.assert_destroys()


@pytest.mark.parametrize("strict", [Strict(role_propagation=HOUR)], ids=["slow-iam"])
def test_a_role_that_has_not_propagated_is_waited_for(scene, proxy):
    process = scene.bivy.spawn("create", "-f", EXAMPLE)
    scene.wait_for(process, lambda: len(proxy.find("CreateCluster")) > 4)
    proxy.advance(HOUR)
    process.finish()
    scene.assert_ready()


@pytest.mark.parametrize("strict", [INSTANT], ids=["instant"])
def test_any_other_bad_parameter_fails_at_once(scene, proxy):
    proxy.configure(denied=["DescribeClusterVersions"])  # or the plan would refuse it
    result = scene.create(scene.manifest(version="1.99"), expect=1)
    assert "unsupported Kubernetes version" in result.stderr
    assert len(proxy.find("CreateCluster")) == 1
    scene.assert_empty()


# Less than a page of the store, and enough for an error message.
FULL_DISK = (2048, 2048)


def survive_a_full_disk():
    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)


def fill_the_disk():
    survive_a_full_disk()
    resource.setrlimit(resource.RLIMIT_FSIZE, FULL_DISK)


@pytest.mark.parametrize("store", ["new", "used"])
def test_a_full_disk_before_the_marker_means_no_cloud_call(scene, proxy, store):
    if store == "used":
        scene.create(scene.manifest("earlier"))
        proxy.calls.clear()
    result = scene.create(EXAMPLE, expect=None, preexec_fn=fill_the_disk)
    assert proxy.calls == []
    assert result.returncode in (1, 2), result.stderr
    assert str(scene.bivy.state) in result.stderr
    scene.create(EXAMPLE)


def test_a_disk_that_fills_behind_an_intent_costs_no_second_vpc(scene, proxy):
    proxy.on_call = hold = Hold("CreateVpc", "after")
    process = scene.bivy.spawn("create", "-f", EXAMPLE, preexec_fn=survive_a_full_disk)
    hold.wait()
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, FULL_DISK)
    hold.release()
    process.finish(expect=3)
    assert proxy.find("CreateSubnet") == []
    proxy.wait_idle()
    scene.create(EXAMPLE)
    assert len(proxy.find("CreateVpc")) == 1
    scene.assert_ready()
