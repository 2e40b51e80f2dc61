"""The examples, from create to destroy."""

import base64
import json

import pytest

from harness import EXAMPLES
from openstack.scene import BALANCED, BARE, NAME, SERVER

NO_WAITING = {"BIVY_SETTLE": "1h"}
"""Makes a command hang if it waits out a settle window."""


def test_the_example_comes_and_goes_without_waiting_out_a_window(scene, project, proxy):
    scene.create(EXAMPLES / "openstack.yaml", env=NO_WAITING)
    outputs, uid = scene.outputs(), scene.uid()
    assert scene.census() == {
        **dict.fromkeys(("network", "subnet", "router", "security_group", "keypair"), 1),
        **{"floatingip": 1, "security_group_rule": 4, "port": 4, "server": 3},
    }
    assert outputs["networkId"] == scene.only("network")["id"]
    assert outputs["subnetId"] == scene.only("subnet")["id"]
    assert outputs["securityGroupId"] == scene.only("security_group")["id"]
    assert uid in outputs["clusterName"]

    servers = {server["id"]: server for server in project.all("server")}
    assert {server["status"] for server in servers.values()} == {"ACTIVE"}
    for each in outputs["servers"].values():
        assert (each["id"], each["address"]) == (each["ids"][0], each["addresses"][0])
        for id, address in zip(each["ids"], each["addresses"], strict=True):
            (on_network,) = servers.pop(id)["addresses"].values()
            assert address in [entry["addr"] for entry in on_network]
    assert not servers
    control, floating = outputs["servers"]["control"], scene.only("floatingip")
    assert floating["floating_ip_address"] == control["floatingIp"]
    assert floating["fixed_ip_address"] == control["address"]

    private = base64.b64decode("".join(outputs["sshPrivateKey"].splitlines()[1:-1]))
    assert base64.b64decode(scene.only("keypair")["public_key"].split()[1]) in private
    assert outputs["sshPrivateKey"].splitlines()[3] not in scene.run("outputs", NAME).stdout

    for call in proxy.mutations:
        assert uid.encode() in call.body or call.matches("add_router_interface")
    made = len(proxy.mutations)
    scene.create(EXAMPLES / "openstack.yaml")
    assert len(proxy.mutations) == made

    scene.destroy(env=NO_WAITING)
    scene.assert_empty()


def test_workers_join_the_network_of_the_control_plane(scene, project, admin):
    token = "it-is-a-secret"
    created = scene.create(EXAMPLES / "openstack-k3s.yaml", "--var", f"token={token}")
    control, workers = scene.outputs("control"), scene.outputs("workers")
    assert workers["networkId"] == control["networkId"]
    assert workers["subnetId"] == control["subnetId"]
    assert token not in created.stderr + scene.run("events", "workers").stdout

    address = control["servers"]["server"]["address"]
    for id in workers["servers"]["worker"]["ids"]:
        stored = admin.get("server", id)["OS-EXT-SRV-ATTR:user_data"]
        assert base64.b64decode(stored).decode() == (
            "#!/bin/sh\ncurl -sfL https://get.k3s.io | "
            f"K3S_TOKEN='{token}' K3S_URL=https://{address}:6443 sh -\n"
        )
        (port,) = (each for each in project.all("port") if each["device_id"] == id)
        assert {*port["security_groups"]} == {
            each["securityGroupId"] for each in (control, workers)
        }
    sources = [rule["remote_group_id"] for rule in project.all("security_group_rule")]
    assert control["securityGroupId"] in sources

    scene.destroy()
    scene.assert_empty()


def test_volumes_a_server_group_and_a_balancer(scene, project):
    scene.create(BALANCED, env=NO_WAITING)
    outputs, server = scene.outputs(), scene.only("server")
    web = outputs["servers"]["web"]
    assert (server["image"], server["OS-EXT-AZ:availability_zone"]) == ("", "nova")
    assert scene.only("server_group")["members"] == [web["id"]]
    volumes = {(v["size"], v["bootable"], v["status"]) for v in project.all("volume")}
    assert volumes == {(1, "true", "in-use"), (2, "false", "in-use")}
    assert scene.only("subnet")["dns_nameservers"] == ["192.0.2.53"]
    assert {
        (rule["port_range_min"], rule["port_range_max"], rule["remote_ip_prefix"])
        for rule in project.all("security_group_rule")
        if rule["protocol"] == "tcp"
    } == {(30000, 32767, "192.0.2.0/24"), (8080, 8080, "10.30.0.0/24")}

    balancer, floating = scene.only("loadbalancer"), scene.only("floatingip")
    assert floating["port_id"] == balancer["vip_port_id"]
    assert outputs["loadBalancer"] == {
        "id": balancer["id"],
        "address": balancer["vip_address"],
        "floatingIp": floating["floating_ip_address"],
    }
    members = f"/v2/lbaas/pools/{balancer['pools'][0]['id']}/members"
    (member,) = project.call("octavia", "GET", members).json()["members"]
    assert (member["address"], member["protocol_port"]) == (web["address"], 8080)

    assert "held by" not in scene.destroy(env=NO_WAITING).stderr
    scene.assert_empty()


def test_replacing_a_volume_keeps_its_server(scene):
    def sized(size):
        return scene.manifest(servers=[{**SERVER, "volumes": [{"name": "data", "size": size}]}])

    scene.create(sized(1))
    server = scene.only("server")["id"]
    scene.create(sized(2), "--replace")
    volume = scene.only("volume")
    assert (volume["size"], volume["attachments"][0]["server_id"]) == (2, server)
    scene.destroy()
    scene.assert_empty()


def test_an_ambiguous_name_is_refused_and_an_id_is_not(scene, project, proxy):
    twins = [project.create("network", name="a&b=c d") for _ in range(2)]
    images = [project.upload_image(name="debian:12") for _ in range(2)]
    for config, ids in (
        ({"network": {"id": "a&b=c d"}}, twins),
        ({"servers": [{**SERVER, "image": "debian:12"}]}, images),
    ):
        refusal = scene.create(scene.manifest(**config), expect=1).stderr
        assert all(id in refusal for id in ids)
    assert proxy.mutations == []

    ranges = {"first": "10.1.0.0/24", "second": "10.2.0.0/24"}
    subnets = [
        project.create("subnet", network_id=twins[1], name=name, cidr=cidr, ip_version=4)
        for name, cidr in ranges.items()
    ]
    before = set(project.inventory())
    server = {**SERVER, "image": images[0], "flavor": "1"}
    server["bootVolume"] = {"size": 1, "type": "__DEFAULT__"}
    network = {"id": twins[1], "subnet": "second"}
    scene.create(scene.manifest(network=network, securityGroups=["default"], servers=[server]))
    outputs = scene.outputs()
    assert (outputs["networkId"], outputs["subnetId"]) == (twins[1], subnets[1])
    assert scene.only("port")["fixed_ips"][0]["subnet_id"] == subnets[1]
    assert scene.only("volume")["volume_image_metadata"]["image_id"] == images[0]
    scene.destroy()
    assert set(project.inventory()) == before


def test_a_missing_service_matters_only_to_a_resource_that_needs_it(scene, proxy):
    proxy.hidden = {"octavia", "cinder", "nova", "glance"}
    assert "load-balancer service" in scene.create(BALANCED, expect=1).stderr
    assert proxy.mutations == []
    scene.create(scene.manifest(**BARE))
    scene.destroy()
    scene.assert_empty()


@pytest.mark.parametrize("value", ["short", "v" * 60], ids=["short", "spilling"])
def test_the_mark_follows_labels_expiry_and_hold(scene, value):
    labels = {letter * 32: value for letter in "abcd"}
    scene.create(scene.manifest(), *(f"--label={key}={value}" for key in labels))
    selector = [f"-l{key}={value}" for key in labels]

    def seen_elsewhere():
        (group,) = scene.sweep("--state=elsewhere", *selector)
        return group

    first = seen_elsewhere()
    assert (first["name"], first["garbage"]) == (f"default/{NAME}", True)
    scene.run("extend", NAME, "--ttl", "5h")
    assert seen_elsewhere()["expires"] > first["expires"]
    scene.run("protect", NAME)
    assert not seen_elsewhere()["garbage"]
    assert ";hold;" in json.dumps(scene.only("network"))
    scene.run("unprotect", NAME)
    assert seen_elsewhere()["garbage"]


def test_create_makes_again_what_a_sweep_from_elsewhere_has_removed(scene):
    manifest = scene.manifest(servers=[SERVER])
    scene.create(manifest)
    before = scene.census()
    elsewhere = {"BIVY_STATE": str(scene.bivy.folder / "elsewhere")}
    scene.sweep("--uid", scene.uid(), "--delete", env=elsewhere)
    scene.assert_empty()
    assert "nothing of it is left" in scene.run("protect", NAME, expect=1).stderr

    scene.create(manifest)
    assert scene.census() == before
    scene.destroy()
    scene.assert_empty()
