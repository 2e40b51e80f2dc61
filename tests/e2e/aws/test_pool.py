"""A pool of EKS clusters, judged by the account."""

import json
import time
from email.utils import formatdate

import pytest

from aws.scene import EXPIRES, HOUR, UID
from harness import clock_ahead, timestamp
from local.documents import resource
from pools.site import NAME, pool


def create(bivy, **spec):
    cluster = resource("cluster", {"network": {"nat": "none"}}, provider="eks")
    bivy.run("create", "-f", bivy.write(json.dumps(pool(cluster, **spec))))


def test_a_claim_calls_no_cloud_and_its_terms_follow(scene, bivy):
    create(bivy, max=1)
    before = len(scene.proxy.calls)
    claim = bivy.json("claim", NAME, "-l", "job=7", env={"BIVY_OWNER": "ci"})
    assert len(scene.proxy.calls) == before
    assert claim["outputs"]["cluster"]["clusterName"] == scene.only("cluster").id

    bivy.run("resume")
    assert scene.tag_values(EXPIRES) == {claim["expires"]}
    assert {"7", "ci", NAME} <= set(scene.only("vpc").tags.values())
    bivy.run("destroy", "--pool", NAME)
    bivy.run("destroy", "--all", "-n", claim["namespace"])
    scene.assert_empty()


def test_a_machine_without_credentials_gives_up_and_does_not_stop_the_pool(scene, bivy):
    create(bivy, size=0)
    nobody = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    for _ in range(3):
        assert "credentials" in bivy.run("claim", NAME, expect=1, env=nobody).stderr
    assert bivy.json("pools", NAME)["failures"] == 1
    scene.assert_empty()


def test_with_the_store_deleted_a_sweep_takes_every_member_after_its_expiry(scene, bivy):
    began = time.time()
    # The lab checks signatures by the real time, so its replies can be only minutes ahead.
    create(bivy, size=2, maxAge="6m", claimTtl="4m")
    ended = time.time()
    expiries = {item.tags[UID]: timestamp(item.tags[EXPIRES]) for item in scene.items("cluster")}
    assert [began <= each - 600 <= ended + 1 for each in expiries.values()] == [True, True]
    scene.lose_state()
    before = scene.snapshot()

    def sweep_at(when):
        """bivy goes by the time in the cloud's replies."""
        ahead = when - time.time()

        def tell_time(call, phase):
            if phase == "after":
                call.response.headers["Date"] = formatdate(time.time() + ahead, usegmt=True)

        scene.proxy.on_call = tell_time
        scene.sweep("--delete")

    sweep_at(min(expiries.values()) - 120)
    assert scene.snapshot() == before
    sweep_at(max(expiries.values()) + 60)
    scene.assert_empty()


@pytest.mark.uses_faketime
def test_in_a_bucket_a_wrong_clock_neither_ages_a_member_nor_shortens_a_claim(bivy, bucket):
    bivy.env |= bucket.variables()
    create(bivy)
    for seconds in 13 * HOUR, -3 * HOUR:
        claim = bivy.json("claim", NAME, "--no-wait", env=clock_ahead(seconds))
        assert timestamp(claim["expires"]) == pytest.approx(time.time() + 2 * HOUR, abs=120)
        if seconds > 0:
            bivy.run("resume")
