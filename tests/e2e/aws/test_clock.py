"""Expiries go by AWS's clock, however wrong this machine's is."""

import time

import pytest

from aws.scene import EXPIRES, HOUR, NAME
from harness import clock_ahead, timestamp

pytestmark = pytest.mark.uses_faketime


@pytest.fixture(autouse=True)
def _allow_a_first_signature_with_the_wrong_time(proxy):
    yield
    expected = "sts:GetCallerIdentity: SignatureDoesNotMatch: Signature expired"
    proxy.violations[:] = [each for each in proxy.violations if not each.startswith(expected)]


def minutes_left(scene):
    (expires,) = scene.tag_values(EXPIRES)
    return (timestamp(expires) - time.time()) / 60


def test_a_clock_that_is_ahead_destroys_nothing_early(scene, bivy):
    scene.create(scene.manifest(), "--ttl", "30m")
    before = scene.snapshot()
    ahead = clock_ahead(HOUR)
    scene.sweep("--delete", env=ahead | {"BIVY_STATE": str(bivy.folder / "elsewhere")})
    scene.sweep("--delete", env=ahead)
    assert "not expired by the cloud's time" in bivy.run("resume", env=ahead).stderr
    scene.create(scene.manifest(), env=ahead)
    assert scene.snapshot() == before
    assert scene.phase() == "Ready"


@pytest.mark.parametrize("seconds", [HOUR, -HOUR])
def test_a_wrong_clock_writes_the_right_expiry(scene, bivy, seconds):
    result = scene.create(scene.manifest(), "--ttl", "30m", env=clock_ahead(seconds))
    assert minutes_left(scene) == pytest.approx(30, abs=3)
    assert scene.tag_values(EXPIRES).pop() in result.stderr
    bivy.run("extend", NAME, "--ttl", "50m", env=clock_ahead(-seconds))
    assert minutes_left(scene) == pytest.approx(50, abs=3)
    bivy.run("resume")
    assert scene.phase() == "Ready"


def test_a_clock_that_is_behind_sweeps_what_has_expired(scene):
    scene.create()
    scene.set_expiry(scene.account.inventory(), time.time() - 600)
    scene.lose_state()
    scene.sweep("--delete", env=clock_ahead(-HOUR))
    scene.assert_empty()


@pytest.mark.parametrize("seconds", [HOUR, -HOUR])
def test_a_run_with_a_heartbeat_survives_a_wrong_clock(scene, bivy, seconds):
    words = "run", "-f", scene.manifest(), "--heartbeat", "10m", "--", "sh", "-c", "echo up; cat"
    process = bivy.spawn(*words, env=clock_ahead(seconds))
    scene.wait_for(process, lambda: "up" in process.output)
    assert minutes_left(scene) == pytest.approx(10, abs=3)
    process.finish()
    scene.assert_empty()
