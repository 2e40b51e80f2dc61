"""Clouds that are set up in other ways: zones, OVN, no port security, flavors with no disk."""

import json

from openstack.scene import SERVER
from openstacklab.api import Response


def test_a_cloud_with_several_zones_and_only_ovn(scene, project, proxy):
    def answer_as_that_cloud(call, phase):
        if call.matches("GET nova.*/os-availability-zone"):
            zones = [{"zoneName": name} for name in ("elsewhere", "nova")]
            body = json.dumps({"availabilityZoneInfo": zones}).encode()
            return Response(200, body, {"openstack-api-version": "compute 2.69"})
        if call.matches("GET octavia.*/providers"):
            return Response(200, json.dumps({"providers": [{"name": "ovn"}]}).encode())
        if phase == "before" and call.matches("POST .*/loadbalancers"):
            balancer = {"provider": "ovn"} | call.json()["loadbalancer"]
            call.body = json.dumps({"loadbalancer": balancer}).encode()
        return None

    proxy.on_call = answer_as_that_cloud
    servers = [
        {**SERVER, "name": "pinned", "zone": "nova", "bootVolume": {"size": 1}},
        {**SERVER, "name": "anywhere", "volumes": [{"name": "data", "size": 1}]},
    ]
    balancer = {"listeners": [{"port": 80, "servers": "pinned"}]}
    scene.create(scene.manifest(servers=servers, loadBalancer=balancer))
    volumes = [(each["availability_zone"], each["status"]) for each in project.all("volume")]
    assert volumes == [("nova", "in-use")] * 2
    assert scene.only("loadbalancer")["provider"] == "ovn"
    scene.destroy()
    scene.assert_empty()


def test_networks_with_port_security_off(scene, project, admin):
    def plant(api, **fields):
        network = api.create("network", port_security_enabled=False, **fields)
        api.create("subnet", network_id=network, cidr="10.9.0.0/24", ip_version=4)
        return network

    ours, theirs = plant(project), plant(admin)
    share = {"object_type": "network", "object_id": theirs, "action": "access_as_shared"}
    share["target_tenant"] = project.project
    admin.call("neutron", "POST", "/v2.0/rbac-policies", {"rbac_policy": share})
    before = set(project.inventory())

    configs = {
        "filtered": {"network": {"id": ours}, "ingress": [{"from": "self"}]},
        "open": {"network": {"id": ours, "portSecurity": False}},
        "lent": {"network": {"id": theirs}},
    }
    files = [
        f"-f{scene.manifest(name, servers=[SERVER], **each)}" for name, each in configs.items()
    ]
    assert scene.run("create", *files).stderr.count("nothing filters") == 1
    ports = {each["device_id"]: each for each in project.all("port")}
    for name in configs:
        outputs = scene.outputs(name)
        groups = [outputs["securityGroupId"]] if name == "filtered" else []
        port = ports[outputs["servers"]["node"]["id"]]
        assert (port["port_security_enabled"], port["security_groups"]) == (bool(groups), groups)
    scene.destroy()
    assert set(project.inventory()) == before


def test_a_flavor_with_no_disk_is_refused_before_anything_is_made(scene, proxy):
    manifest = scene.manifest(servers=[{**SERVER, "flavor": "diskless"}])
    assert "add `bootVolume" in scene.create(manifest, expect=1).stderr
    assert proxy.mutations == []
