"""The end of a failed run's log, which is all that a CI system shows at first."""

import pytest

from aws.scene import EXAMPLE, HOUR
from awslab import INSTANT, AwsError, inject

NODES = [{"name": "default", "instanceTypes": ["m5.lage"], "desired": 1}]


@pytest.fixture
def strict():
    return INSTANT


def assert_ends_with_cause(scene, manifest, *words, flags=()):
    done = scene.bivy.run("run", "-f", manifest, *flags, "--", "true", expect=125)
    tail = done.stderr.splitlines()[-6:]
    (cause,) = (line for line in tail if line.startswith("  cause:"))
    assert [word for word in words if word not in cause] == [], done.stderr
    assert any(line.startswith("bivy run: the create failed") for line in tail)
    assert "  left:    nothing" in tail
    scene.assert_empty()


def test_a_quota(scene, proxy):
    full = AwsError("AddressLimitExceeded", "The maximum number of addresses has been reached.")
    proxy.on_call = inject("AllocateAddress", full)
    assert_ends_with_cause(scene, EXAMPLE, "nat-1-address", "AddressLimitExceeded")


def test_a_bad_instance_type(scene):
    assert_ends_with_cause(scene, scene.manifest(nodeGroups=NODES), "instanceTypes", "m5.lage")


def test_a_denial(scene, proxy):
    proxy.configure(denied=["eks:CreateNodegroup"])
    assert_ends_with_cause(scene, EXAMPLE, "nodes-default", "eks:CreateNodegroup", "AccessDenied")


def test_a_timeout(scene, proxy):
    proxy.configure(cluster_create=HOUR)

    def let_the_rollback_through(call, _):
        if call.matches("iam:DetachRolePolicy"):
            proxy.advance(HOUR)

    proxy.on_call = let_the_rollback_through
    assert_ends_with_cause(
        scene, scene.manifest(), "timed out after 3s, waiting for ", flags=["--timeout=3s"]
    )


def test_a_destroy_that_is_denied_says_what_is_left(scene, bivy, proxy):
    proxy.configure(denied=["iam:DeleteInstanceProfile"])
    done = bivy.run("run", "-f", scene.manifest(), "--junit=run.xml", "--", "true", expect=123)
    headline, cause, left, expires, finish, _ = done.stderr.splitlines()[-6:]
    assert headline.startswith("bivy run: the test passed, and something is left after ")
    assert "DeleteInstanceProfile" in cause
    assert left.endswith("of cluster")
    assert expires.endswith("in 4h")
    assert 'errors="1"' in (bivy.folder / "run.xml").read_text()

    proxy.configure(denied=[])
    bivy.run(*finish.partition("#")[0].split()[2:])
    scene.assert_empty()
