"""Debris with the tag bivy.dev/keep is named and left, along with what it cannot do without."""

from openstack.scene import BARE, wait_for
from openstack.test_ownership import CSI_KEY, plant_snapshot, plant_volume

KEEP = "bivy.dev/keep"


def test_kept_debris_stays_and_the_resource_ends(scene, project):
    network = project.create("network")
    subnet = project.create("subnet", network_id=network, cidr="10.9.0.0/24", ip_version=4)
    scene.create(scene.manifest(**BARE))
    uid, outputs = scene.uid(), scene.outputs()
    cluster = outputs["clusterName"]
    ours = {CSI_KEY: cluster}

    volume = plant_volume(project, metadata=ours | {KEEP: ""})
    source = plant_volume(project, metadata=ours)
    snapshot = plant_snapshot(project, source, metadata=ours | {KEEP: "true"})
    group = project.create("security_group", name=f"lb-sg_{cluster}")
    port = project.create("port", network_id=network, name=cluster, security_groups=[group])
    project.on("port", "PUT", f"/{port}/tags", {"tags": [KEEP]})
    address = project.create(
        "floatingip", floating_network_id=outputs["networkId"], description=cluster
    )
    project.on("floatingip", "PUT", f"/{address}/tags", {"tags": [f"{KEEP}=yes"]})
    balancer = project.create("loadbalancer", name=cluster, vip_subnet_id=subnet, tags=[KEEP])
    wait_for(project, "loadbalancer", balancer, "ACTIVE")
    doomed = plant_volume(project, metadata=ours)
    # The tag saves only debris.
    project.on("security_group", "PUT", f"/{outputs['securityGroupId']}/tags", {"tags": [KEEP]})

    said = scene.destroy().stderr
    scene.sweep("--uid", uid, "--delete")
    kept = {volume, source, snapshot, group, port, address, balancer}
    left = {id for _, id in project.inventory()}
    assert kept <= left
    assert not left & {doomed, outputs["securityGroupId"]}
    assert [id for id in kept if id not in said] == []
