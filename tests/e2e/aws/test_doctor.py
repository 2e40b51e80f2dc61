"""`bivy doctor` on AWS."""

import pytest

from aws.scene import EXAMPLE
from awslab import INSTANT, KEY, REGION
from harness import clock_ahead

EKS = ("doctor", "--provider", "eks", "--scope", f"region={REGION}")


@pytest.fixture
def strict():
    return INSTANT


def having(checks, severity):
    return [check for check in checks if check["severity"] == severity]


def test_a_sound_account_has_no_problem_and_is_not_changed(scene, bivy, proxy):
    checks = bivy.json("doctor", "-f", EXAMPLE)
    by_name = {check["check"]: check["message"] for check in having(checks, "ok")}
    assert having(checks, "problem") == []
    assert by_name["credentials"].endswith(f"account 123456789012, partition aws, region {REGION}")
    assert {"clock", "listing", "quota: VPCs"} <= set(by_name)
    assert proxy.mutations == []
    assert not bivy.state.exists()


def test_every_read_of_a_destroy_is_tried(scene, bivy, proxy):
    """Otherwise a denial of it would show only when there is something to pay for."""
    scene.create(EXAMPLE)
    proxy.calls.clear()
    scene.assert_destroys()
    scene.sweep()
    needed = {call.name for call in proxy.calls if not call.mutating}
    proxy.calls.clear()
    bivy.run(*EKS)
    assert needed - {call.name for call in proxy.calls} == set()


@pytest.mark.parametrize(
    "action", ["ec2:DescribeVolumes", "eks:ListClusters", "logs:ListTagsForResource", "iam:GetRole"]
)
def test_a_denied_read_is_a_problem_that_names_the_action(bivy, proxy, action):
    proxy.configure(denied=[action])
    (problem,) = having(bivy.json(*EKS, expect=1), "problem")
    assert action in problem["message"]
    assert problem["advice"]


def test_rejected_credentials_are_the_only_problem(bivy, proxy):
    proxy.configure(expired_keys=[KEY])
    result = bivy.run(*EKS, expect=1)
    assert "AWS rejects the credentials" in result.stdout
    assert "1 problem to fix" in result.stderr


def test_a_cloud_that_is_not_set_up_counts_only_if_it_is_named_or_none_works(bivy):
    def verdict(*flags, **options):
        checks = bivy.json("doctor", *flags, **options)
        return {each["severity"] for each in checks if each["provider"] == "openstack"}

    assert verdict(expect=None) == {"warning"}
    assert verdict("--provider", "openstack", expect=1) == {"problem"}
    nothing = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
    assert verdict(env=nothing, expect=1) == {"problem"}
    assert not bivy.root.exists()


@pytest.mark.uses_faketime
def test_a_wrong_clock_is_a_warning(bivy):
    checks = bivy.json(*EKS, env=clock_ahead(300))
    (clock,) = (check for check in checks if check["check"] == "clock")
    assert clock["severity"] == "warning"
    assert "ahead of the cloud" in clock["message"]
