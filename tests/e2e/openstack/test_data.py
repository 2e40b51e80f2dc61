"""The backups, shares and secrets of a cluster."""

import re

import pytest

from openstack.scene import BARE, wait_for
from openstack.test_keep import KEEP
from openstack.test_ownership import CSI_KEY, plant_volume
from openstacklab.lab import PAGE


def plant_backup(api, volume, cluster, **metadata):
    id = api.create("backup", volume_id=volume, metadata={CSI_KEY: cluster, **metadata})
    wait_for(api, "backup", id, "available")
    return id


def plant_share(api, cluster):
    """With a snapshot, as the Manila driver makes them."""
    metadata = {"manila.csi.openstack.org/cluster": cluster}
    id = api.create("share", share_proto="NFS", size=1, metadata=metadata)
    wait_for(api, "share", id, "available")
    snapshot = {"share_id": id, "description": "snapshotted-by=manila.csi.openstack.org"}
    api.call("manila", "POST", f"/v2/{api.project}/snapshots", {"snapshot": snapshot})
    return id


def ids_in(project):
    return {id for _, id in project.inventory()}


def test_backups_and_shares_are_kept_under_a_mark_that_a_sweep_finds(scene, project):
    scene.create(scene.manifest(**BARE), "--label", "job=42")
    uid, cluster = scene.uid(), scene.outputs()["clusterName"]
    volume = plant_volume(project, metadata={CSI_KEY: cluster})
    ours = {plant_backup(project, volume, cluster), plant_share(project, cluster)}
    wanted = plant_backup(project, volume, cluster)
    theirs = {plant_backup(project, volume, "prod"), plant_share(project, "prod")}

    said = scene.destroy(expect=3).stderr
    assert [id for id in ours if id not in said] == []
    scene.sweep("--delete")
    scene.sweep("-l", "job=42", "--delete")
    assert ids_in(project) == {*ours, wanted, *theirs}

    (group,) = scene.sweep("--state=elsewhere")
    assert (group["name"], group["garbage"]) == ("default/stack/data", False)
    assert group["uid"] != uid
    metadata = project.get("backup", wanted)["metadata"]
    project.update("backup", wanted, metadata=metadata | {KEEP: ""})
    scene.run(*re.findall(r"`bivy (sweep .*?)`", said)[0].split())
    assert ids_in(project) == {wanted, *theirs}


def test_they_are_deleted_if_the_config_said_so_even_with_the_state_lost(scene, project):
    scene.create(scene.manifest(**BARE))
    deleting = {**BARE, "backupsAndShares": "delete"}
    scene.create(scene.manifest(**deleting))
    scene.create(scene.manifest(**BARE), "--replace")
    assert scene.only("security_group")["tags"] == []
    scene.create(scene.manifest(**deleting))
    uid, cluster = scene.uid(), scene.outputs()["clusterName"]
    volume = plant_volume(project, metadata={CSI_KEY: cluster})
    plant_backup(project, volume, cluster)
    plant_share(project, cluster)
    wanted = plant_backup(project, volume, cluster, **{KEEP: ""})

    scene.lose_state()
    scene.sweep("--uid", uid, "--delete")
    assert ids_in(project) == {wanted}


def test_of_the_secrets_only_the_ingress_controllers_copies_go(scene, project):
    scene.create(scene.manifest(**BARE))
    cluster = scene.outputs()["clusterName"]
    theirs = {project.store_secret(f"kube_ingress_prod_{cluster}_web_{n}") for n in range(PAGE)}
    _, wanted = (project.store_secret(f"kube_ingress_{cluster}_ns_web_{n}") for n in "ab")
    project.on("secret", "PUT", f"/{wanted}/metadata", {"metadata": {"bivy-keep": "yes"}})
    key = project.store_secret(f"etcd key of {cluster}")

    said = scene.destroy().stderr
    assert ids_in(project) == {wanted, key, *theirs}
    assert {id for id in ids_in(project) if id in said} == {wanted, key}


@pytest.mark.parametrize("roles", [("member", "load-balancer_member")], ids=["no creator"])
def test_a_user_whom_barbican_refuses_is_told_how_to_go_on(scene):
    scene.create(scene.manifest(**BARE))
    assert "`has_key_manager: false`" in scene.destroy(expect=3).stderr
    scene.write_cloud(scene.entry | {"has_key_manager": False})
    scene.destroy()
