"""Snapshots and file systems follow the rule for volumes."""

import re
import shlex

import pytest

from aws.scene import EXPIRES, HOLD, NAME
from aws.test_debris import FIXED, create
from aws.test_volumes import destroy, left, shut_out
from aws.workloads import CSI_TAGS, SNAPSHOT_TAGS, everything, listed, strangers_network
from awslab import INSTANT, AwsError, inject


@pytest.fixture
def strict():
    return INSTANT


def test_each_follows_the_clusters_answer_and_a_sweep_ends_the_kept_ones(scene):
    ours = create(scene, **FIXED)
    ours.snapshot("Delete"), ours.file_system("Delete")
    retained = [ours.snapshot("Retain"), ours.file_system("Retain", part="::fsap-1")]
    scene.cluster_api.add(ours.name, retained[1], "Delete")
    undecided = [ours.snapshot(None), ours.file_system(None), ours.file_system(part="::fsap-2")]
    undecided += [ours.file_system(), ours.file_system()]
    *_, directory, access_point = (each["spec"] for each in scene.cluster_api.volumes[ours.name])
    directory["csi"]["volumeAttributes"] = {"Path": "/scratch"}
    access_point["mountOptions"] = ["tls", "accesspoint=fsap-3"]

    said = destroy(scene, expect=3)
    tags = left(scene)
    assert set(tags) == {*retained, *undecided}
    assert [id for id in tags if id not in said] == []
    assert {id for id in tags if HOLD in tags[id]} == set(retained)
    assert {id for id in tags if tags[id][EXPIRES] != "never"} == set(undecided)
    scene.sweep("--delete")
    assert left(scene) == tags

    for command in set(re.findall("`bivy (sweep .*?)`", said)):
        scene.bivy.run(*shlex.split(command))
    assert left(scene) == {}


def test_none_is_deleted_when_the_cluster_cannot_be_asked(scene):
    ours = create(scene)
    data = {ours.snapshot(), ours.file_system()}
    shut_out(scene)
    assert "401" in destroy(scene, expect=3)
    assert set(left(scene)) == data


def test_a_cluster_that_answers_only_for_volumes_loses_no_snapshot(scene, proxy):
    ours = create(scene)
    ours.volume()
    snapshot = ours.snapshot()
    proxy.on_call = inject("*-volumesnapshotcontents", AwsError("Forbidden", "no", 403), times=99)
    destroy(scene, expect=3)
    assert set(left(scene)) == {snapshot}


def test_a_cluster_without_the_snapshot_type_has_no_policy_for_one(scene):
    ours = create(scene)
    ours.volume()
    snapshot = ours.snapshot(None)
    assert "has no VolumeSnapshotContent" in destroy(scene, expect=3)
    assert set(left(scene)) == {snapshot}


def test_volumes_delete_takes_them_but_no_backup(scene, proxy):
    ours = create(scene, volumes="delete")
    ours.snapshot("Retain"), ours.file_system("Retain")
    backups = [
        ours.snapshot(None, CSI_TAGS | {"eks.bivy.dev/reclaim": "delete"}),
        ours.snapshot(None, SNAPSHOT_TAGS | {"aws:dlm:lifecycle-policy-id": "policy-1"}),
    ]
    tags = {id: each for id, each in left(scene).items() if id in backups}
    said = destroy(scene)
    assert left(scene) == tags
    assert all(f"{id} is a backup" in said for id in backups)
    assert proxy.find("kubernetes:*") == []


def test_under_a_chosen_name_look_alikes_are_named_and_left(scene, stranger):
    owned = listed({"kubernetes.io/cluster/demo": "owned"})
    efs = scene.account.client("efs")
    older = efs.create_file_system(Tags=owned)["FileSystemId"]
    volume = stranger.ec2.create_volume(AvailabilityZone="us-west-2a", Size=1)["VolumeId"]
    earlier = stranger.ec2.create_snapshot(VolumeId=volume)["SnapshotId"]
    stranger.ec2.create_tags(Resources=[earlier], Tags=owned + listed(SNAPSHOT_TAGS))
    elsewhere = strangers_network(stranger)[0]
    before = everything(scene)

    ours = create(scene, volumes="delete", **FIXED)
    made = everything(scene)
    ours.outlast_the_clusters_first_second()
    unmounted, far = (efs.create_file_system(Tags=owned)["FileSystemId"] for _ in range(2))
    efs.create_mount_target(FileSystemId=far, SubnetId=elsewhere)
    kops = ours.snapshot(None, SNAPSHOT_TAGS | {"kops.k8s.io/instancegroup": "a"})
    tags = {item.id: item.tags for item in everything(scene) - made | before}
    in_our_vpc = efs.create_mount_target(FileSystemId=older, SubnetId=ours.subnets[0])

    process = scene.bivy.spawn("destroy", NAME)
    scene.wait_for(process, lambda: in_our_vpc["NetworkInterfaceId"] in process.log)
    efs.delete_mount_target(MountTargetId=in_our_vpc["MountTargetId"])
    said = process.finish().stderr
    assert left(scene) == tags
    assert [id for id in (older, earlier, unmounted, far, kops) if id not in said] == []


def test_a_snapshot_behind_an_image_stops_the_destroy(scene, proxy):
    create(scene).snapshot()
    refusal = AwsError("InvalidSnapshot.InUse", "The snapshot is currently in use by ami-1")
    proxy.on_call = inject("DeleteSnapshot", refusal, times=99)
    assert "deregister that image" in destroy(scene, expect=3)
    assert len(proxy.find("DeleteSnapshot")) == 1
