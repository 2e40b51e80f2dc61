"""Credentials that expire, lead elsewhere or may not look."""

import pytest

from aws.scene import EXAMPLE, HOUR, NAME
from awslab import ACCOUNT, OTHER_ACCOUNT, OTHER_KEY, REGION, census


@pytest.fixture
def waiting(scene, proxy):
    """A create that waits for its cluster, with the key "old" from the shared file."""
    scene.use_profiles(default="old")
    proxy.configure(cluster_create=HOUR)
    return scene.create_until("CreateCluster")


def test_credentials_renewed_during_a_wait_are_checked_and_used(scene, proxy, waiting):
    scene.use_profiles(default="new")
    proxy.configure(expired_keys=["old"])
    proxy.advance(HOUR)
    waiting.finish()
    assert next(call for call in proxy.calls if call.key == "new").action == "GetCallerIdentity"
    assert len(scene.accepted("CreateCluster")) == 1
    scene.assert_ready()


@pytest.mark.parametrize(
    ("renewal", "word"), [("old", "credentials"), (OTHER_KEY, OTHER_ACCOUNT)], ids=["none", "wrong"]
)
def test_without_a_fit_renewal_create_stops_and_resumes_later(scene, proxy, waiting, renewal, word):
    scene.use_profiles(default=renewal)
    proxy.configure(expired_keys=["old"])
    assert word in waiting.finish(expect=3).stderr
    assert {call.action for call in proxy.calls if call.key == OTHER_KEY} <= {"GetCallerIdentity"}

    scene.use_profiles(default="new")
    proxy.advance(HOUR)
    scene.create(EXAMPLE)
    assert len(scene.accepted("CreateCluster")) == 1
    assert proxy.find("Delete*") == []
    scene.assert_ready()


@pytest.mark.parametrize(
    "command", [("destroy", NAME), ("create", "-f", EXAMPLE)], ids=["destroy", "create"]
)
def test_another_account_is_refused_and_the_record_stays(scene, bivy, proxy, command):
    scene.create(EXAMPLE)
    ours = scene.snapshot()
    proxy.calls.clear()
    result = bivy.run(*command, expect=3, env={"AWS_ACCESS_KEY_ID": OTHER_KEY})
    assert ACCOUNT in result.stderr
    assert OTHER_ACCOUNT in result.stderr
    assert {call.action for call in proxy.calls} == {"GetCallerIdentity"}
    assert scene.snapshot() == ours
    assert len(bivy.json("status")) == 1
    scene.assert_destroys()


@pytest.mark.parametrize("region", ["eu-west-1", "cn-north-1"])
def test_destroy_uses_the_stored_region(scene, proxy, region):
    scene.create()
    scene.assert_destroys(env={"AWS_REGION": region, "AWS_DEFAULT_REGION": region})
    assert {call.region for call in proxy.calls if call.service != "iam"} == {REGION}


def test_another_key_of_the_same_account_may_destroy(scene):
    scene.create()
    scene.assert_destroys(env={"AWS_ACCESS_KEY_ID": "a-colleague"})


def test_missing_credentials_fail_the_create_with_no_call(scene, proxy):
    result = scene.create(expect=1, env={"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None})
    assert "AWS_ACCESS_KEY_ID" in result.stderr
    assert proxy.calls == []


@pytest.mark.parametrize("listing", ["ec2:DescribeVpcs", "iam:ListRoles", "eks:DescribeCluster"])
def test_a_denied_listing_is_not_taken_for_an_empty_one(scene, proxy, listing):
    scene.create()
    proxy.configure(denied=[listing])
    assert listing in scene.bivy.run("destroy", NAME, expect=3).stderr
    assert scene.phase() == "Destroying"
    assert listing in scene.sweep(expect=3).stderr
    proxy.configure(denied=[])
    scene.assert_destroys()


def test_a_denied_delete_holds_up_nothing_else(scene, proxy):
    scene.create()
    proxy.configure(denied=["iam:DeleteRole"])
    result = scene.bivy.run("destroy", NAME, expect=3)
    assert census(scene.account.inventory()) == {"role": 2}
    for word in ("iam:DeleteRole", *(role.id for role in scene.items("role"))):
        assert word in result.stderr
    proxy.configure(denied=[])
    scene.assert_destroys()
