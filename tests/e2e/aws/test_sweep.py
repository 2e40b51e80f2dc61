"""Sweep with the state lost, and the marks that steer it."""

import time

import pytest

from aws.scene import EXAMPLE, EXPIRES, HOLD, HOUR, NAME, SWEEP, UID
from awslab import OTHER_KEY
from harness import timestamp

ELSEWHERE = "--state=elsewhere"
"""Makes a sweep go by the marks alone, as one on another machine would."""


def expire(scene, items=None):
    scene.set_expiry(items or scene.account.inventory(), time.time() - 60)


@pytest.mark.parametrize("by", ["uid", "label"])
def test_sweep_empties_the_account_with_the_state_lost(scene, by):
    scene.create(EXAMPLE, "--label", "job=42")
    selector = ("--uid", scene.uid()) if by == "uid" else ("-l", "job=42")
    scene.lose_state()
    scene.sweep(*selector, "--delete")
    scene.assert_empty()


def test_sweep_finds_what_a_killed_create_had_not_linked_yet(scene, proxy):
    proxy.configure(nat_create=HOUR)
    scene.kill(scene.create_until("CreateNatGateway", EXAMPLE, "--label", "job=42"))
    scene.lose_state()
    scene.sweep("-l", "job=42", "--delete")
    scene.assert_empty()


def test_sweep_only_lists_unless_told_to_delete(scene, proxy):
    scene.create(EXAMPLE)
    uid, items = scene.uid(), scene.account.inventory()
    scene.lose_state()
    proxy.calls.clear()
    (group,) = scene.bivy.json(*SWEEP, "--uid", uid)
    assert (group["uid"], group["name"], group["garbage"]) == (uid, f"default/{NAME}", True)
    assert {group["expires"]} == scene.tag_values(EXPIRES)
    assert {part["id"] for part in group["parts"]} >= {i.id for i in items if UID in i.tags}
    assert proxy.mutations == []


def test_with_no_selector_only_what_has_expired_goes(scene, stranger):
    scene.create(scene.manifest("old"))
    old = scene.account.inventory()
    expire(scene, old)
    scene.create(scene.manifest("young"))
    scene.create(scene.manifest("lasting", spec={"ttl": None}))
    stranger.subnet(stranger.vpc())
    others = scene.snapshot(without=old)
    made = len(scene.proxy.mutations)
    scene.lose_state()
    scene.sweep("--delete")
    assert scene.snapshot() == others
    scene.assert_untouched(others, since=made)


def test_a_selector_takes_only_what_it_names(scene):
    scene.create(scene.manifest("expired"), "--label", "job=41")
    expire(scene)
    others = scene.snapshot()
    for by in ("uid", "label"):
        scene.create(scene.manifest(), "--label", "job=42")
        selector = ("--uid", scene.uid()) if by == "uid" else ("-l", "job=42")
        scene.lose_state()
        scene.sweep(*selector, "--delete")
        assert scene.snapshot() == others


def test_garbage_is_ten_windows_past_its_latest_expiry_in_a_complete_listing(scene, proxy):
    scene.create()
    uid = scene.uid()
    scene.lose_state()
    cluster = scene.only("cluster")
    expire(scene, scene.account.inventory() - {cluster})
    assert scene.garbage() == {uid: False}

    proxy.calls.clear()
    proxy.configure(denied=["eks:ListClusters"])
    scene.sweep("--delete", expect=3)
    assert proxy.mutations == []
    proxy.configure(denied=[])

    scene.set_expiry([cluster], time.time() - 60)
    assert scene.garbage("--settle=30s") == {uid: False}
    assert scene.garbage("--settle=5s") == {uid: True}


def test_sweep_stays_in_its_region_and_account(scene, bivy):
    scene.create()
    ours, uid = scene.snapshot(), scene.uid()
    named = ("--uid", uid, "--delete", ELSEWHERE)
    bivy.run("sweep", "--provider", "eks", "--scope", "region=eu-west-1", *named)
    scene.sweep(*named, env={"AWS_ACCESS_KEY_ID": OTHER_KEY})
    assert scene.snapshot() == ours


def test_sweeping_a_live_resource_also_ends_its_record(scene):
    scene.create()
    scene.sweep("--uid", scene.uid(), "--delete")
    scene.assert_empty()
    assert scene.bivy.json("status") == []


def assert_only_force_takes_it(scene, uid):
    assert None not in scene.tag_values(HOLD)
    expire(scene)
    held = scene.snapshot()
    for selector, status in (((), 0), (("-l", "job=42"), 0), (("--uid", uid), 2)):
        scene.sweep(*selector, "--delete", ELSEWHERE, expect=status)
        assert scene.snapshot() == held
    scene.sweep("--uid", uid, "--force", "--delete", ELSEWHERE)
    scene.assert_empty()


def test_protect_holds_off_destroy_and_sweep(scene, bivy):
    scene.create(scene.manifest(), "--label", "job=42")
    bivy.run("protect", NAME)
    assert "unprotect" in bivy.run("destroy", NAME, expect=2).stderr
    assert scene.proxy.find("Delete*") == []
    assert_only_force_takes_it(scene, scene.uid())


def test_release_forgets_the_resource_and_leaves_it_held(scene, bivy):
    scene.create(scene.manifest(), "--label", "job=42")
    uid, items = scene.uid(), scene.account.inventory()
    bivy.run("release", NAME)
    assert bivy.json("status") == []
    scene.assert_destroys(leaving=items)
    scene.sweep("--delete")
    assert scene.account.inventory() == items
    assert_only_force_takes_it(scene, uid)


def test_a_forced_release_makes_no_call_and_names_what_it_abandons(scene, bivy, proxy):
    scene.create()
    proxy.calls.clear()
    result = bivy.run("release", NAME, "--force")
    assert proxy.calls == []
    for item in scene.account.inventory():
        assert UID not in item.tags or item.id in result.stdout
    assert bivy.json("status") == []


def test_unprotect_must_rewrite_every_mark(scene, bivy, proxy):
    scene.create(scene.manifest(spec={"protected": True}))
    assert None not in scene.tag_values(HOLD)
    proxy.configure(denied=["iam:UntagRole"])
    assert "iam:UntagRole" in bivy.run("unprotect", NAME, expect=3).stderr
    proxy.configure(denied=[])
    bivy.run("unprotect", NAME)
    assert scene.tag_values(HOLD) == {None}
    scene.assert_destroys()


def test_extend_rewrites_every_expiry_rounded_up_to_a_second(scene):
    scene.create(EXAMPLE)
    began = time.time()
    scene.bivy.run("extend", NAME, "--ttl", "9h")
    (expires,) = map(timestamp, scene.tag_values(EXPIRES))
    assert expires.is_integer()
    assert began <= expires - 9 * HOUR <= time.time() + 1
