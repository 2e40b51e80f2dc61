"""An account that is shared with strangers, and with AWS's limits on the rate of calls."""

import shutil
import time
from collections import Counter

import pytest

from aws.crowd import PREFIX, WIDE, add_strangers, deny_reading, is_about_a_stranger
from aws.scene import NAME, SWEEP
from awslab import INSTANT, AwsError

READS = ("eks:DescribeCluster", "logs:ListTagsForResource", "iam:GetOpenIDConnectProvider")


@pytest.fixture
def strict():
    return INSTANT


@pytest.fixture
def theirs(scene, account):
    add_strangers(account.endpoint, 3)
    return account.inventory(wide=True)


def borrowed(stranger):
    (subnet, *_) = subnets = stranger.ec2.describe_subnets(
        Filters=[{"Name": "cidr-block", "Values": ["10.0.0.0/24", "10.0.1.0/24"]}]
    )["Subnets"]
    return {"subnetIds": [each["SubnetId"] for each in subnets if each["VpcId"] == subnet["VpcId"]]}


def reads_of_strangers(proxy):
    calls = (call for call in proxy.calls if is_about_a_stranger(call) and call.status == 200)
    return Counter((call.name, str(call.params)) for call in calls)


def expire(scene, items):
    scene.set_expiry(items, time.time() - 60)
    when = {"bivy.dev/expires": "2020-01-01T00:00:00Z"}
    logs = scene.account.client("logs")
    for group in logs.describe_log_groups()["logGroups"]:
        if any(item.id == group["logGroupName"] for item in items):
            logs.tag_resource(resourceArn=group["arn"].removesuffix(":*"), tags=when)


@pytest.mark.parametrize("own_vpc", [True, False], ids=["own-vpc", "borrowed-vpc"])
@pytest.mark.parametrize("name", [{}, {"clusterName": "demo"}], ids=["default-name", "chosen-name"])
def test_a_run_reads_nothing_of_a_stranger(scene, bivy, proxy, stranger, theirs, own_vpc, name):
    network = {} if own_vpc else {"network": borrowed(stranger)}
    bivy.run("run", "-f", scene.manifest(**WIDE, **name, **network), "--", "true")
    assert scene.account.inventory(wide=True) == theirs
    assert [call.name for call in proxy.calls if is_about_a_stranger(call)] == []


def test_each_of_many_destroys_reads_only_its_own_cluster(scene, bivy, proxy):
    """One that read its neighbours would read the one that stays too."""
    scene.create(scene.manifest("stays"), "-n", "other")
    staying = scene.only("cluster")
    scene.create(scene.manifest("a"), "-f", scene.manifest("b"))
    proxy.calls.clear()
    bivy.run("destroy", "--all")
    assert scene.only("cluster") == staying
    assert staying.id not in {call.params["name"] for call in proxy.find("DescribeCluster")}


def test_a_copy_of_the_state_finds_a_cluster_that_was_renamed_since(scene, bivy, stranger, theirs):
    network = borrowed(stranger)
    scene.create(scene.manifest(clusterName="first", network=network, **WIDE))
    copy = shutil.copytree(bivy.state, bivy.folder / "copy")
    scene.create(scene.manifest(clusterName="second", network=network, **WIDE), "--replace")
    bivy.run("destroy", NAME, "--state", copy)
    assert scene.account.inventory(wide=True) == theirs


def test_a_sweep_reads_what_is_not_garbage_once(scene, proxy, theirs):
    scene.create(scene.manifest("old", **WIDE))
    expire(scene, scene.account.inventory(wide=True) - theirs)
    before = scene.account.inventory(wide=True)
    scene.create(scene.manifest("young", clusterName=f"{PREFIX}-young", **WIDE))
    young, uid = scene.account.inventory(wide=True) - before, scene.uid("young")
    scene.lose_state()
    proxy.calls.clear()
    scene.sweep("--delete")
    assert scene.account.inventory(wide=True) == theirs | young

    reads = reads_of_strangers(proxy)
    assert {name for name, _ in reads} >= set(READS)
    assert [read for read, count in reads.items() if count > 1] == []
    roles = Counter(c.params["RoleName"] for c in proxy.find("GetRole"))
    assert {count for name, count in roles.items() if uid[:12] in name} == {1}


def test_a_sweep_goes_on_from_the_read_that_failed(scene, proxy, theirs):
    """The second log group fails more often than one listing tries it."""
    failures = [AwsError("ServiceUnavailableException", "", 503)] * 4

    def fail(call, phase):
        is_second = call.matches(READS[1]) and f"{PREFIX}-1" in str(call.params)
        return failures.pop() if phase == "before" and is_second and failures else None

    proxy.on_call = fail
    scene.sweep()
    assert set(reads_of_strangers(proxy).values()) == {1}
    assert len(reads_of_strangers(proxy)) == 9


def test_a_sweep_keeps_within_the_rate_of_cloudwatch_logs(scene, account, proxy):
    add_strangers(account.endpoint, 12)
    proxy.configure(rates=1)
    scene.sweep()
    assert [call.status for call in proxy.find(READS[1])] == [200] * 12


def test_a_stranger_that_may_not_be_read_does_not_fail_a_run(scene, bivy, proxy, theirs):
    proxy.on_call = deny_reading(PREFIX)
    bivy.run("run", "-f", scene.manifest(**WIDE), "--", "true")
    assert scene.account.inventory(wide=True) == theirs


@pytest.mark.parametrize("read", READS)
def test_sweep_removes_garbage_past_what_it_may_not_read_and_says_so(scene, proxy, theirs, read):
    scene.create(scene.manifest(**WIDE))
    expire(scene, scene.account.inventory(wide=True) - theirs)
    scene.lose_state()
    proxy.on_call = deny_reading(PREFIX, read)
    result = scene.sweep("--delete", expect=3)
    assert scene.account.inventory(wide=True) == theirs
    assert result.stdout.splitlines()[1].endswith("  removed")
    assert PREFIX in result.stderr
    assert "and 2 more" in result.stderr


def test_sweep_by_uid_needs_nothing_of_a_stranger(scene, proxy, theirs):
    scene.create(scene.manifest(clusterName="demo", **WIDE))
    uid = scene.uid()
    scene.lose_state()
    proxy.on_call = deny_reading(PREFIX)
    scene.sweep("--uid", uid, "--delete")
    assert scene.account.inventory(wide=True) == theirs


@pytest.mark.parametrize("own_vpc", [True, False], ids=["own-vpc", "borrowed-vpc"])
def test_a_cluster_that_may_not_be_read_may_be_ours(scene, bivy, proxy, stranger, theirs, own_vpc):
    """It alone carries a later expiry, so a sweep that passed it over would take too much."""
    network = {} if own_vpc else {"network": borrowed(stranger)}
    scene.create(scene.manifest(clusterName="demo", **network))
    ours, uid = scene.account.inventory(wide=True) - theirs, scene.uid()
    expire(scene, {item for item in ours if item.kind != "cluster"})
    proxy.on_call = deny_reading("demo", READS[0])
    proxy.calls.clear()
    (group,) = bivy.json(*SWEEP, "--delete", "--state=elsewhere", expect=3)
    assert group["verdict"] == "unconfirmed"
    assert proxy.mutations == []
    scene.sweep("--uid", uid, "--state=elsewhere", expect=3)
    bivy.run("destroy", NAME, expect=3)
