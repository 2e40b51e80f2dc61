"""What destroy and sweep take, and what they leave."""

import pytest

from harness import wait_until
from openstack.scene import BALANCED, BARE, SERVER, fault, wait_for
from openstacklab.lab import MEMBER, PAGE
from openstacklab.processes import PATIENCE

CSI_KEY = "cinder.csi.openstack.org/cluster"


def plant_volume(api, **fields):
    id = api.create("volume", size=1, availability_zone="nova", **fields)
    wait_for(api, "volume", id, "available")
    return id


def plant_snapshot(api, volume, **fields):
    id = api.create("snapshot", volume_id=volume, force=True, **fields)
    wait_for(api, "snapshot", id, "available")
    return id


def plant_debris(scene):
    """Does what Kubernetes' cloud controller and volume driver do, in their words."""
    api, outputs = scene.project, scene.outputs()
    cluster, node = outputs["clusterName"], next(iter(outputs["servers"].values()))
    service = f"Kubernetes external service default/web from cluster {cluster}"

    volume = plant_volume(api, name="pvc-1", metadata={CSI_KEY: cluster})
    snapshot = plant_snapshot(api, volume, metadata={CSI_KEY: cluster})
    plant_volume(api, snapshot_id=snapshot, metadata={CSI_KEY: cluster})
    attach = {"volumeAttachment": {"volumeId": volume}}
    api.on("server", "POST", f"/{node['id']}/os-volume_attachments", attach)
    wait_for(api, "volume", volume, "in-use")

    purpose = f"Security Group for default/web Service LoadBalancer in cluster {cluster}"
    group = api.create("security_group", name="lb-sg-web", description=purpose)
    (port,) = (each for each in api.all("port") if each["device_id"] == node["id"])
    api.update("port", port["id"], security_groups=[*port["security_groups"], group])
    route = {"destination": "10.42.0.0/24", "nexthop": node["address"]}
    api.update("router", scene.only("router")["id"], routes=[route])

    extra = api.create("port", network_id=outputs["networkId"], name=f"kube_{cluster}_pod")
    public = scene.only("router")["external_gateway_info"]["network_id"]
    about = f"Floating IP for {service}"
    api.create("floatingip", floating_network_id=public, port_id=extra, description=about)
    name = f"kube_service_{cluster}_default_web"
    api.create("loadbalancer", name=name, description=service, vip_subnet_id=outputs["subnetId"])


def test_destroy_takes_the_debris_of_its_cluster_and_no_other(scene, project):
    scene.create(scene.manifest(network={"externalNetwork": "public"}, servers=[SERVER]))
    cluster = scene.outputs()["clusterName"]
    others = {
        ("volume", plant_volume(project, metadata={CSI_KEY: name}, name=cluster))
        for name in ("kubernetes", f"{cluster}-2")
    }
    plant_debris(scene)
    assert "held by" not in scene.destroy().stderr
    assert set(project.inventory()) == others


def test_sweep_empties_the_project_with_the_state_lost(scene, proxy):
    scene.create(BALANCED, "--label", "job=42")
    plant_debris(scene)
    scene.lose_state()
    proxy.calls.clear()
    scene.sweep("--delete")
    assert proxy.mutations == []

    scene.sweep("-l", "job=42", "--delete")
    scene.assert_empty()
    assert [call.path for call in proxy.mutations if call.response.status >= 300] == []


def test_a_pending_balancer_is_waited_for_and_its_namesake_stays(scene, project, proxy):
    scene.create(scene.manifest())
    outputs = scene.outputs()
    network = project.create("network")
    subnet = project.create("subnet", network_id=network, cidr="10.9.0.0/24", ip_version=4)
    namesake = project.create("loadbalancer", name="web", vip_subnet_id=subnet)
    about = f"Kubernetes external service default/web from cluster {outputs['clusterName']}"
    ours = project.create(
        "loadbalancer", name="web", description=about, vip_subnet_id=outputs["subnetId"]
    )
    scene.destroy()
    assert [each["id"] for each in project.all("loadbalancer")] == [namesake]
    assert [(call.path, call.response.status) for call in proxy.find("DELETE octavia")] == [
        (f"/v2/lbaas/loadbalancers/{ours}?cascade=true", 204)
    ]


@pytest.mark.parametrize("roles", [("admin", *MEMBER)], ids=["admin"])
def test_an_admin_touches_only_what_is_marked_in_the_pinned_project(
    scene, project, neighbour, proxy
):
    scene.create(scene.manifest(servers=[{**SERVER, "serverGroup": "affinity"}]))
    uid, cluster = scene.uid(), scene.outputs()["clusterName"]
    ours = {
        kind: scene.only(kind) for kind in ("network", "port", "security_group", "server_group")
    }
    before = set(project.inventory())

    def copy(api, *fields):
        def like(kind):
            return {field: ours[kind][field] for field in fields}

        network = api.create("network", **like("network"))
        api.create("port", network_id=network, **like("port"))
        api.create("security_group", **like("security_group"))

    copy(project, "name")
    copy(neighbour, "name", "description")
    neighbour.create("server_group", name=ours["server_group"]["name"], policies=["affinity"])
    plant_volume(neighbour, metadata={CSI_KEY: cluster})
    namesakes, theirs = set(project.inventory()) - before, neighbour.inventory()

    def widen_the_filter(call, phase):
        if phase == "before" and call.matches("GET neutron/v2.0/(ports|networks|security-groups)"):
            call.path = call.path.replace(
                "project_id=", f"project_id={neighbour.project}&project_id="
            )

    scene.lose_state()
    proxy.calls.clear()
    assert [group["uid"] for group in scene.sweep()] == [uid]
    listings = proxy.find("GET (neutron|octavia)")
    assert listings
    assert all(f"project_id={project.project}" in call.path for call in listings)

    proxy.on_call = widen_the_filter
    scene.sweep("--uid", uid, "--delete")
    assert set(project.inventory()) == namesakes
    assert neighbour.inventory() == theirs


def test_a_strangers_port_blocks_destroy_is_named_and_stays(scene, project, neighbour, admin):
    scene.create(scene.manifest())
    network = scene.outputs()["networkId"]
    ports = [
        admin.create("port", network_id=network, project_id=neighbour.project),
        project.create("port", network_id=network),
    ]
    destroy = scene.bivy.spawn("destroy", "--all")
    wait_until(lambda: all(f"port {id}" in destroy.log for id in ports), PATIENCE)
    destroy.kill()
    scene.proxy.wait_idle()
    timeouts = "5s", "45s"  # A loaded server may not have refused anything within the first.
    assert any(ports[0] in scene.destroy("--timeout", each, expect=3).stderr for each in timeouts)
    assert not scene.proxy.find("DELETE .*/ports")
    for id in ports:
        admin.delete("port", id)
    scene.destroy()
    scene.assert_empty()


def test_what_has_lost_its_mark_is_named_and_left(scene, project):
    scene.create(scene.manifest(**BARE))
    group = scene.outputs()["securityGroupId"]
    project.update("security_group", group, description="mine now")
    assert group in scene.destroy(expect=3).stderr
    assert scene.only("security_group")["id"] == group


def test_every_page_of_a_listing_is_read(scene, project):
    scene.create(scene.manifest(**BARE))
    uid = scene.uid()
    for number in range(PAGE + 2):
        mark = f"bivy {uid} part-{number} 1"
        project.create("server_group", name=mark, policies=["affinity"])
        project.create("security_group", description=mark)
        project.create("volume", size=1, metadata={"bivy.dev/mark": mark})
    (group,) = scene.sweep("--state=elsewhere")
    assert len(group["parts"]) == 1 + 3 * (PAGE + 2)
    scene.destroy()
    scene.assert_empty()


def test_a_listing_that_is_denied_proves_nothing(scene, proxy):
    scene.create(scene.manifest(**BARE))
    proxy.on_call = lambda call, phase: fault(403) if call.service == "octavia" else None
    assert "load-balancer" in scene.destroy(expect=3).stderr
    proxy.on_call = lambda call, phase: None
    scene.destroy()
    scene.assert_empty()
