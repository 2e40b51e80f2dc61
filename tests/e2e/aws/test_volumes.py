"""The volumes of claims follow their reclaim policy, and none is deleted for want of an answer."""

import json
import re
import shlex
import time

import pytest

from aws import test_crashes
from aws.scene import EXPIRES, HOLD, NAME, UID
from aws.test_debris import FIXED, create, either_name
from aws.workloads import CSI_TAGS, KEEP, assert_destroys, everything, listed, strangers_network
from awslab import INSTANT, REGION, AwsError, inject
from harness import timestamp

WEEK = 7 * 24 * 3600
QUESTION = "kubernetes:list-persistentvolumes"

crash = test_crashes.crash


@pytest.fixture
def strict():
    return INSTANT


def left(scene):
    """The tags of all that the account holds, by id."""
    return {item.id: item.tags for item in everything(scene)}


def destroy(scene, **options):
    return scene.bivy.run("destroy", NAME, **options).stderr


def follow_advice(scene, said):
    (command,) = set(re.findall("`bivy (sweep .*?)`", said))
    scene.bivy.run(*shlex.split(command))


def shut_out(scene):
    scene.cluster_api.admitted.clear()


@either_name
def test_a_retained_volume_is_named_held_and_listed_until_a_forced_sweep(scene, naming):
    ours, uid = create(scene, **naming), scene.uid()
    ours.volume("Delete")
    retained, in_tree = ours.volume("Retain"), ours.volume(None, tags={})
    scene.cluster_api.add(ours.name, in_tree, "Retain", in_tree=True)

    said = destroy(scene)
    tags = left(scene)
    assert set(tags) == {retained, in_tree}
    assert all(f"kept volume {id}: its reclaim policy is Retain" in said for id in tags)
    (kept_uid,) = {each[UID] for each in tags.values()}
    assert kept_uid != uid
    assert all(HOLD in each for each in tags.values())

    assert scene.garbage() == {kept_uid: False}
    scene.sweep("--delete")
    assert left(scene) == tags
    follow_advice(scene, said)
    assert left(scene) == {}


def test_the_cluster_is_asked_before_its_nodes_and_access_entries_go(scene, proxy, stranger):
    entry = {
        "principalArn": stranger.role("admin"),
        "policies": [{"policy": "AmazonEKSViewPolicy"}],
    }
    create(scene, nodeGroups=[{"name": "a"}], access={"entries": [entry]}).volume()
    proxy.calls.clear()
    proxy.on_call = inject(QUESTION, AwsError("Unavailable", "", 503), times=3)
    destroy(scene)
    order = [call.action for call in proxy.calls]
    early = set(order[: order.index("CreateTags")])
    needed = {"DeleteNodegroup", "DisassociateAccessPolicy", "DeleteAccessEntry", "DeleteCluster"}
    assert needed <= set(order) - early
    assert scene.items("volume") == []


def test_every_page_of_the_answer_counts_and_retain_wins(scene):
    ours = create(scene)
    shared, last = ours.volume("Retain"), ours.volume(None)
    for number in range(250):
        scene.cluster_api.add(ours.name, f"vol-{number}", "Delete")
    scene.cluster_api.add(ours.name, shared, "Delete")
    scene.cluster_api.add(ours.name, last, "Delete")
    destroy(scene)
    assert set(left(scene)) == {shared}


@either_name
def test_with_no_answer_all_else_goes_and_the_volumes_get_seven_days(scene, naming):
    ours = create(scene, **naming)
    expiring, saved = ours.volume(), ours.volume()
    shut_out(scene)

    said = destroy(scene, expect=3)
    tags = left(scene)
    assert set(tags) == {expiring, saved}
    assert all(word in said for word in (expiring, saved, "401", "bivy.dev/keep"))
    assert HOLD not in tags[expiring]
    assert timestamp(tags[expiring][EXPIRES]) == pytest.approx(time.time() + WEEK, abs=120)
    scene.sweep("--delete")
    assert left(scene) == tags

    ours.ec2.create_tags(Resources=[saved], Tags=listed(KEEP))
    scene.set_expiry(everything(scene), time.time() - 60)
    assert saved in scene.sweep("--delete").stderr
    assert set(left(scene)) == {saved}


def test_an_endpoint_that_never_answers_is_given_up(scene):
    ours = create(scene)
    assert ours.cluster["endpoint"].startswith("https://127.0.0.1:")
    volume = ours.volume(None)
    said = scene.bivy.spawn("destroy", NAME).finish(3, timeout=120).stderr
    assert set(left(scene)) == {volume}
    assert "cannot be reached" in said
    follow_advice(scene, said)
    assert left(scene) == {}


def test_the_seven_days_go_by_the_clouds_clock(scene, proxy):
    volume = create(scene).volume()
    shut_out(scene)
    behind = 600

    def hook(call, phase):
        if phase == "after" and call.response:
            date = time.gmtime(time.time() - behind)
            call.response.headers.pop("date", None)
            call.response.headers["Date"] = time.strftime("%a, %d %b %Y %H:%M:%S GMT", date)

    proxy.on_call = hook
    destroy(scene, expect=3)
    expiry = timestamp(left(scene)[volume][EXPIRES])
    assert expiry == pytest.approx(time.time() - behind + WEEK, abs=120)


def test_a_sweep_keeps_the_volumes_of_a_cluster_that_is_gone(scene, stranger):
    ours, uid = create(scene), scene.uid()
    volume = ours.volume()
    ours.eks.delete_cluster(name=ours.name)
    scene.lose_state()
    assert volume in scene.sweep("--uid", uid, "--delete", expect=3).stderr
    assert set(left(scene)) == {volume}


def test_a_volume_that_the_answer_lacks_is_kept_if_it_was_a_claims(scene):
    ours = create(scene)
    ours.volume("Delete")
    orphan = ours.volume(None)
    ours.volume(None, tags={})
    assert "has no PersistentVolume" in destroy(scene, expect=3)
    assert set(left(scene)) == {orphan}


@either_name
@pytest.mark.parametrize("asked_before", [False, True])
@pytest.mark.sample(2)
def test_the_cluster_is_asked_about_volumes_that_show_late(scene, proxy, naming, asked_before):
    ours, late = create(scene, nodeGroups=[{"name": "a"}], **naming), []
    if asked_before:
        ours.volume()

    def hook(call, phase):
        if phase == "before" and call.action == "DeleteNodegroup":
            ours.volume("Delete")
            late.append(ours.volume("Retain"))

    proxy.on_call = hook
    said = destroy(scene)
    assert list(left(scene)) == late
    assert late[0] in said


def test_a_retained_volume_that_is_attached_holds_nothing_up(scene, stranger):
    instance = stranger.instance(strangers_network(stranger)[0])
    theirs = set(left(scene))
    volume = create(scene, **FIXED).volume("Retain")
    stranger.ec2.attach_volume(VolumeId=volume, InstanceId=instance, Device="/dev/sdf")
    destroy(scene)
    assert set(left(scene)) == theirs | {volume}


@either_name
@pytest.mark.parametrize("state_is_lost", [False, True])
@pytest.mark.sample(2)
def test_the_answer_outlives_a_kill(scene, crash, naming, state_is_lost):
    ours, uid = create(scene, nodeGroups=[{"name": "a"}], **naming), scene.uid()
    ours.volume("Delete")
    retained = ours.volume("Retain")
    crash((1, "before", "DeleteNodegroup"), ("destroy", NAME))
    shut_out(scene)
    if state_is_lost:
        scene.lose_state()
    said = scene.sweep("--uid", uid, "--delete").stderr if state_is_lost else destroy(scene)
    assert set(left(scene)) == {retained}
    assert retained in said


@pytest.mark.parametrize("phase", ["before", "after"])
@pytest.mark.parametrize("nth", [1, 2], ids=["answer", "mark"])
@pytest.mark.parametrize("answers", [True, False])
@pytest.mark.sample(2)
def test_a_destroy_killed_at_a_tag_still_names_the_volume(scene, crash, phase, nth, answers):
    volume = create(scene, **FIXED).volume("Retain")
    if not answers:
        shut_out(scene)
    crash((nth, phase, "CreateTags"), ("destroy", NAME))
    assert f"kept volume {volume}" in destroy(scene, expect=0 if answers else 3)
    assert set(left(scene)) == {volume}
    assert (HOLD in left(scene)[volume]) == answers


@either_name
@pytest.mark.parametrize("state_is_lost", [False, True])
@pytest.mark.sample(2)
def test_volumes_delete_skips_the_question(scene, proxy, naming, state_is_lost):
    ours, uid = create(scene, volumes="delete", nodeGroups=[{"name": "a"}], **naming), scene.uid()
    ours.volume("Retain")

    def hook(call, phase):
        if phase == "before" and call.action == "DeleteNodegroup":
            ours.volume("Retain")

    proxy.on_call = hook
    if state_is_lost:
        scene.lose_state()
        scene.sweep("--uid", uid, "--delete")
    else:
        destroy(scene)
    assert left(scene) == {}
    assert proxy.find(QUESTION) == []


def test_a_live_cluster_gains_and_loses_volumes_delete_with_nothing_replaced(scene, proxy):
    volume = create(scene).volume("Retain")
    proxy.calls.clear()
    scene.create(scene.manifest(volumes="ask"))
    scene.create(scene.manifest(volumes="delete"))
    scene.create(scene.manifest(), "--replace")
    actions = [call.action for call in proxy.mutations]
    assert actions == ["TagInstanceProfile", "UntagInstanceProfile"]
    destroy(scene)
    assert set(left(scene)) == {volume}


def test_replacing_the_cluster_keeps_a_retained_volume(scene):
    volume = create(scene, version="1.34", **FIXED).volume("Retain")
    assert "Retain" in scene.create(scene.manifest(version="1.33", **FIXED), "--replace").stderr
    destroy(scene)
    assert set(left(scene)) == {volume}


@pytest.mark.parametrize(
    "traits",
    [
        {"tags": {"k8s.io/etcd/main": "a/a", "k8s.io/role/control-plane": "1"}},
        {"tags": {"sigs.k8s.io/cluster-api-provider-aws/cluster/demo": "owned"}},
        {"zone": "d"},
    ],
    ids=["kops", "cluster-api", "zone"],
)
def test_under_a_chosen_name_another_clusters_volume_is_not_touched(scene, proxy, traits):
    ours = create(scene, **FIXED)
    theirs = ours.volume(None, **traits)
    ours.volume(tags=CSI_TAGS | {"KubernetesCluster": "demo"})
    proxy.calls.clear()
    volumes = [item for item in everything(scene) if item.id == theirs]
    assert theirs in assert_destroys(scene, leaving=volumes)
    assert theirs not in json.dumps([call.params for call in proxy.mutations])


def test_a_zone_that_only_a_node_group_uses_is_the_clusters(scene, stranger):
    vpc = stranger.vpc()
    subnets = [stranger.subnet(vpc, index) for index in range(2)]
    third = stranger.ec2.create_subnet(
        VpcId=vpc, CidrBlock="10.0.200.0/24", AvailabilityZone=f"{REGION}d"
    )["Subnet"]["SubnetId"]
    theirs = everything(scene)
    group = {"name": "a", "subnetIds": [third]}
    create(scene, network={"subnetIds": subnets}, nodeGroups=[group], **FIXED).volume(zone="d")
    assert_destroys(scene, leaving=theirs)
