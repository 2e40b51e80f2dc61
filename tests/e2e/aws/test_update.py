"""Changes in place: versions, sizes, labels, taints, add-ons and tags."""

import base64
import signal

import pytest

from aws import policies
from aws.scene import HOUR, NAME, UID
from awslab import INSTANT, Crash, Issue, Strict, client
from awslab.strict.members import ADDON_VERSIONS
from harness import EXAMPLES

UPGRADE_CALLS = [
    *("UpdateClusterVersion", "UpdateClusterVersion"),
    *("UpdateNodegroupVersion", "UpdateNodegroupConfig", "UpdateAddon"),
]
MOST_CALLS = 70
"""An upgrade makes no more than these, reads included, if the cloud takes no time."""
PHASES = ("before", "after")


@pytest.fixture
def strict():
    return Strict(role_propagation=0)


@pytest.fixture
def eks(proxy):
    return client("eks", proxy.endpoint)


def sized(scene, version="1.34", desired=2, group=(), **config):
    groups = [{"name": "a", "desired": desired, **dict(group)}]
    config = {"addons": [{"name": "coredns"}], **config}
    return scene.manifest(version=version, clusterName="c", nodeGroups=groups, **config)


def described(eks):
    return (
        eks.describe_cluster(name="c")["cluster"],
        eks.describe_nodegroup(clusterName="c", nodegroupName="a")["nodegroup"],
        eks.describe_addon(clusterName="c", addonName="coredns")["addon"],
    )


def identities(scene, eks):
    cluster, group, addon = described(eks)
    ours = scene.account.inventory()
    return ours, scene.uid(), cluster["createdAt"], group["nodegroupArn"], addon["addonArn"]


def state(eks):
    cluster, group, addon = described(eks)
    assert {each["status"] for each in (cluster, group, addon)} == {"ACTIVE"}
    sizes = set(group["scalingConfig"].values())
    return cluster["version"], group["version"], sizes, addon["addonVersion"]


FIRST = ("1.34", "1.34", {2}, ADDON_VERSIONS[0])
UPGRADED = ("1.36", "1.36", {5}, ADDON_VERSIONS[-1])


@pytest.fixture
def ids(scene, proxy, eks):
    scene.create(sized(scene))
    found = identities(scene, eks)
    proxy.calls.clear()
    return found


def actions(proxy):
    """An update that does not show yet is sent again with its token, and counts once."""
    accepted = (call for call in proxy.mutations if call.status == 200)
    return list({c.params.get("clientRequestToken", c): c.action for c in accepted}.values())


def killed(scene, hook, manifest):
    scene.proxy.on_call = hook
    result = hook.run(scene.bivy.argv("create", "-f", manifest), scene.bivy.env)
    scene.proxy.wait_idle()
    assert result.returncode in (0, -signal.SIGKILL), result.stderr
    return result.returncode != 0


def drift(bivy):
    status = bivy.json("status", NAME, "--refresh")["status"]
    parts = {part["key"]: part for part in status["parts"]}
    return {key: parts[key].get("drift") for key in status["drift"]}


def test_a_cluster_goes_up_one_version_at_a_time_and_the_rest_follows(scene, bivy, proxy, eks, ids):
    changed = sized(scene, "1.36", 5)
    (plan,) = bivy.json("plan", "-f", changed)
    changes = {part["key"]: part["change"] for part in plan["parts"] if part["change"] != "keep"}
    assert changes == dict.fromkeys(["cluster", "nodes-a", "addon-coredns"], "update")

    assert "upgrading to 1.35" in scene.create(changed).stderr
    assert actions(proxy) == UPGRADE_CALLS
    assert (state(eks), identities(scene, eks)) == (UPGRADED, ids)
    assert bivy.json("outputs", NAME, "version") == "1.36"
    assert not drift(bivy)
    assert "nodes-a" in bivy.run("timeline", NAME).stdout

    policies.assert_allows("eks", proxy.calls)

    scene.create(changed)
    assert actions(proxy) == UPGRADE_CALLS
    scene.assert_destroys()


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("k", range(1, len(UPGRADE_CALLS) + 1))
@pytest.mark.sample(2)
def test_an_upgrade_that_is_killed_at_a_write_resumes(scene, eks, ids, k, phase):
    assert killed(scene, Crash(k, phase), sized(scene, "1.36", 5))
    scene.create(sized(scene, "1.36", 5))
    assert (state(eks), identities(scene, eks)) == (UPGRADED, ids)
    scene.assert_destroys()


@pytest.mark.parametrize("strict", [INSTANT], ids=[""])
@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize("k", range(1, MOST_CALLS + 1))
@pytest.mark.sample(2)
def test_an_upgrade_that_is_killed_at_any_call_resumes(scene, proxy, eks, ids, k, phase):
    if not killed(scene, Crash(k, phase, reads=True), sized(scene, "1.36", 5)):
        assert len(proxy.calls) < k
    assert k < MOST_CALLS or len(proxy.calls) < k
    scene.bivy.run("resume")
    scene.create(sized(scene, "1.36", 5))
    assert (state(eks), identities(scene, eks)) == (UPGRADED, ids)


def test_an_upgrade_that_is_killed_after_each_write_ends(scene, proxy, eks, ids):
    kills = 0
    while killed(scene, Crash(1, "after"), sized(scene, "1.36", 5)):
        kills += 1
        assert kills < 4 * len(UPGRADE_CALLS), actions(proxy)
    assert kills >= len(UPGRADE_CALLS)
    assert (state(eks), identities(scene, eks)) == (UPGRADED, ids)


def test_a_killed_change_that_is_taken_back_is_undone(scene, eks, ids):
    assert killed(scene, Crash(1, "after"), sized(scene, desired=5, group={"labels": {"a": "b"}}))
    scene.create(sized(scene))
    assert (state(eks), described(eks)[1]["labels"]) == (FIRST, {})


def test_a_destroy_waits_for_the_update_that_a_killed_create_began(scene, proxy, ids):
    proxy.configure(update=HOUR, read_lag=0)
    assert killed(scene, Crash(1, "after"), sized(scene, "1.35"))
    process = scene.bivy.spawn("destroy", NAME)
    scene.wait_for(process, lambda: "UPDATING" in process.log)
    proxy.advance(HOUR)
    process.finish()
    scene.assert_empty()


@pytest.mark.parametrize("name", ["c", "a", "coredns"])
def test_a_failed_update_gives_the_reason_and_removes_nothing(scene, proxy, eks, ids, name):
    issue = Issue("PodEvictionFailure", "Reached max retries while trying to evict pods")
    proxy.configure(update_failures={name: issue})
    log = scene.create(sized(scene, "1.36", 5), expect=3).stderr
    assert f"{issue.code}: {issue.message}" in log
    assert (scene.phase(), identities(scene, eks)) == ("Failed", ids)

    proxy.configure(update_failures={})
    scene.create(sized(scene, "1.36", 5))
    assert (state(eks), identities(scene, eks)) == (UPGRADED, ids)


def test_what_others_have_changed_is_shown_as_drift_and_stays(scene, bivy, proxy, eks):
    def group(**more):
        taints = [{"key": key, "effect": "NoSchedule"} for key in more["labels"]]
        return {"min": 1, "max": 9, "taints": taints, **more}

    scene.create(sized(scene, group=group(labels={"old": "1", "same": "1"})))
    eks.update_nodegroup_config(
        clusterName="c",
        nodegroupName="a",
        scalingConfig={"desiredSize": 7},
        labels={"addOrUpdateLabels": {"theirs": "1"}},
    )
    proxy.advance(HOUR)
    assert drift(bivy) == {"nodes-a": ["desired is 7, not 2"]}
    assert "desired is 7, not 2" in bivy.run("status", NAME, "--refresh").stdout

    scene.create(sized(scene, group=group(labels={"new": "1", "same": "1"})))
    shown = described(eks)[1]
    assert shown["labels"] == {"new": "1", "same": "1", "theirs": "1"}
    assert {taint["key"] for taint in shown["taints"]} == {"new", "same"}
    assert shown["scalingConfig"]["desiredSize"] == 7


def test_a_new_tag_leaves_the_version_and_a_new_size_the_template(scene, proxy, eks, ids):
    eks.update_cluster_version(name="c", version="1.35")
    proxy.advance(HOUR)
    scene.create(sized(scene, tags={"a": "b"}))
    assert described(eks)[1]["version"] == "1.34"

    template = {"id": described(eks)[1]["launchTemplate"]["id"], "version": "3"}
    client("ec2", proxy.endpoint).create_launch_template_version(
        LaunchTemplateId=template["id"], LaunchTemplateData={"EbsOptimized": True}
    )
    eks.update_nodegroup_version(clusterName="c", nodegroupName="a", launchTemplate=template)
    proxy.advance(HOUR)
    scene.create(sized(scene, desired=3, tags={"a": "b"}))
    assert described(eks)[1]["launchTemplate"] == template


def test_a_default_addon_of_eksctl_can_be_given_a_version(scene, eks):
    scene.create(sized(scene, preset="eksctl", addons=[]))
    scene.create(sized(scene, preset="eksctl", addons=[{"name": "coredns", "version": "latest"}]))
    assert described(eks)[2]["addonVersion"] == ADDON_VERSIONS[1]


def test_an_addon_gets_a_short_version_and_a_configuration(scene, eks, ids):
    settings = '{"replicaCount": 3}'
    addon = {"name": "coredns", "version": "1.19"}
    scene.create(sized(scene, addons=[addon | {"configuration": settings}]))
    shown = described(eks)[2]
    assert (shown["addonVersion"], shown["configurationValues"]) == (ADDON_VERSIONS[1], settings)
    scene.create(sized(scene, addons=[addon]))
    assert (described(eks)[2]["configurationValues"], identities(scene, eks)) == ("{}", ids)


def test_tags_change_on_every_object_of_the_widest_config(scene, bivy, proxy):
    widest = EXAMPLES / "eks-full.yaml"
    scene.create(widest)
    before = scene.snapshot()
    scene.create(bivy.write(widest.read_text().replace("{team: storage}", "{unit: disks}")))
    assert scene.account.inventory() == set(before)
    assert proxy.find("Delete[!T]*") == []
    policies.assert_allows("eks", proxy.calls)
    for item, tags in scene.snapshot().items():
        # Only the proxy shows the new tags of a node group.
        if "team" in before[item] and item.kind != "nodegroup":
            assert tags == {k: v for k, v in before[item].items() if k != "team"} | {
                "unit": "disks"
            }
    assert not drift(bivy)
    (data, _) = (c.params["LaunchTemplateData"] for c in proxy.find("CreateLaunchTemplateVersion"))
    assert data["TagSpecifications"][0]["Tags"] == [{"Key": "unit", "Value": "disks"}]
    assert actions(proxy).count("UpdateNodegroupVersion") == 2


def test_a_cluster_that_has_lost_its_mark_is_not_upgraded(scene, proxy, eks, ids):
    arn = described(eks)[0]["arn"]

    def change_hands(call, phase):
        if call.action == "UpdateClusterVersion" and phase == "after":
            scene.account.client("eks").tag_resource(resourceArn=arn, tags={UID: "0" * 32})

    proxy.on_call = change_hands
    scene.create(sized(scene, "1.36", 5), expect=3)
    assert actions(proxy) == ["UpdateClusterVersion"]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [("1.35", "1.34", "--replace"), ("1.32", "1.36", "upgrade to 1.35 first")],
)
def test_a_version_that_cannot_be_reached_is_refused(scene, proxy, first, second, message):
    scene.create(sized(scene, first))
    proxy.calls.clear()
    assert message in scene.create(sized(scene, second), expect=2).stderr
    assert proxy.mutations == []


def test_a_self_managed_group_is_resized_and_its_nodes_are_replaced(scene, bivy, proxy, account):
    def manifest(version, desired, label):
        return sized(
            scene, version, desired, {"selfManaged": {}, "labels": {"a": label}}, addons=[]
        )

    scene.create(manifest("1.34", 2, "one"))
    first = set(scene.items("instance"))
    scene.create(manifest("1.34", 3, "one"))
    second = set(scene.items("instance"))
    assert (len(second), first < second) == (3, True)

    scene.create(manifest("1.35", 3, "two"))
    third = set(scene.items("instance"))
    assert (len(third), third & second) == (3, set())
    (call,) = scene.accepted("CreateLaunchTemplateVersion")
    assert b"a=two" in base64.b64decode(call.params["LaunchTemplateData"]["UserData"])
    assert "/1.35/" in proxy.find("GetParameter")[-1].params["Name"]
    assert (len(proxy.find("CreateAutoScalingGroup")), drift(bivy)) == (1, {})
    bivy.run("destroy", NAME)
    policies.assert_allows("eks", proxy.calls)
    assert account.inventory(wide=True) == set()


@pytest.mark.uses_bivyd
def test_a_server_updates_and_shows_drift(scene, proxy, eks):
    from bivyd import Daemon  # A build without bivyd has no stubs to import.

    with Daemon(scene.bivy) as daemon:
        user = daemon.start().user()
        user.run("create", "-f", sized(scene))
        (plan,) = user.json("plan", "-f", sized(scene, "1.36", 5))
        assert {part["change"] for part in plan["parts"]} == {"keep", "update"}
        proxy.calls.clear()
        user.run("create", "-f", sized(scene, "1.36", 5))
        assert (actions(proxy), state(eks)) == (UPGRADE_CALLS, UPGRADED)
        eks.update_nodegroup_config(
            clusterName="c", nodegroupName="a", scalingConfig={"maxSize": 6}
        )
        proxy.advance(HOUR)
        assert drift(user) == {"nodes-a": ["max is 6, not 5"]}
        user.run("destroy", NAME)
    scene.assert_empty()
