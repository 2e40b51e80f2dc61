"""Servers that fail, addresses that cannot be attached, and full quotas."""

import pytest

from openstack.scene import SERVER
from openstacklab.processes import PATIENCE

KEEP = "--keep-on-failure"


def test_a_failed_server_is_explained_and_replaced_on_the_same_port(scene, proxy, full):
    server = {**SERVER, "bootVolume": {"size": 1}}
    doomed = scene.manifest(servers=[{**server, "flavor": "unschedulable"}])
    failed = set()
    for tries in range(1, 1 + (10 if full else 2)):
        assert "No valid host was found" in scene.create(doomed, KEEP, expect=3).stderr
        failed.add(scene.only("server")["id"])
        assert len(failed) == tries

    scene.create(scene.manifest(servers=[server]))
    assert scene.only("server")["status"] == "ACTIVE"
    assert scene.only("port")["device_id"] == scene.only("server")["id"]
    assert len(proxy.find("POST .*/(ports|volumes)$")) == 2
    scene.destroy()
    scene.assert_empty()


@pytest.mark.parametrize("state", ["BUILD", "ERROR"])
def test_a_server_that_never_ran_leaves_no_boot_volume(scene, proxy, state):
    flavor = "small" if state == "BUILD" else "unschedulable"
    manifest = scene.manifest(servers=[{**SERVER, "flavor": flavor, "bootVolume": {"size": 1}}])
    if state == "ERROR":
        scene.create(manifest, expect=1)
    else:
        create = scene.bivy.spawn("create", "-f", manifest)
        proxy.on_call = lambda call, phase: (
            create.terminate() if phase == "after" and call.matches("POST .*/servers$") else None
        )
        create.finish(expect=None, timeout=PATIENCE)
        scene.destroy()
    assert proxy.find("DELETE .*/servers/")
    scene.assert_empty()


def test_failed_attachments_of_a_floating_ip_hold_no_address(scene, project, full):
    network = project.create("network")
    subnet = project.create("subnet", network_id=network, cidr="10.9.0.0/24", ip_version=4)
    manifest = scene.manifest(
        network={"id": network, "externalNetwork": "public"},
        servers=[{**SERVER, "floatingIp": True}],
    )
    for _ in range(20 if full else 2):
        assert "not reachable from subnet" in scene.create(manifest, KEEP, expect=3).stderr
    assert project.all("floatingip") == []

    (public,) = project.on("network", "GET", "?name=public")["networks"]
    router = project.create("router", external_gateway_info={"network_id": public["id"]})
    project.on("router", "PUT", f"/{router}/add_router_interface", {"subnet_id": subnet})
    scene.create(manifest)
    assert scene.only("floatingip")["router_id"] == router
    scene.destroy()
    assert scene.census() == {"network": 1, "subnet": 1, "router": 1, "port": 1}


LISTENER = {"port": 80, "servers": "node"}
QUOTAS = {
    "neutron": ("/v2.0/quotas/{project}", {"quota": {"network": 0}}, {}, "['network']"),
    "nova": (
        "/v2.1/os-quota-sets/{project}",
        {"quota_set": {"instances": 0}},
        {"servers": [SERVER]},
        "Quota exceeded for instances",
    ),
    "cinder": (
        "/v3/{admin}/os-quota-sets/{project}",
        {"quota_set": {"gigabytes": 0}},
        {"servers": [{**SERVER, "bootVolume": {"size": 1}}]},
        "gigabytes quota",
    ),
    "octavia": (
        "/v2/lbaas/quotas/{project}",
        {"quota": {"load_balancer": 0}},
        {"servers": [SERVER], "loadBalancer": {"listeners": [LISTENER]}},
        "Quota has been met for resources: Load Balancer",
    ),
}


@pytest.mark.parametrize("service", QUOTAS)
def test_a_full_quota_is_named_and_rolled_back(scene, project, admin, service):
    path, quota, config, words = QUOTAS[service]
    admin.call(service, "PUT", path.format(project=project.project, admin=admin.project), quota)
    assert words in scene.create(scene.manifest(**config), expect=1).stderr
    scene.assert_empty()
