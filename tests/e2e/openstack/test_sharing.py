"""Balancers and addresses that name our cluster, but that others use too."""

from openstack.scene import BARE, wait_for

LISTENERS, POOLS = "/v2/lbaas/listeners", "/v2/lbaas/pools"


def listener_of(service, port):
    """In the words of the cloud controller."""
    pool = {"name": f"pool_0_{service}", "protocol": "TCP", "lb_algorithm": "ROUND_ROBIN"}
    listener = {"name": f"listener_0_{service}", "protocol": "TCP", "protocol_port": port}
    return listener | {"tags": [service], "default_pool": pool}


def test_only_our_listeners_leave_a_lent_or_shared_balancer_and_a_taken_address_stays(
    scene, project
):
    network = project.create("network")
    subnet = project.create("subnet", network_id=network, cidr="10.9.0.0/24", ip_version=4)
    scene.create(scene.manifest(**BARE))
    outputs = scene.outputs()
    cluster, public = outputs["clusterName"], outputs["networkId"]
    router = project.create("router", external_gateway_info={"network_id": public})
    project.on("router", "PUT", f"/{router}/add_router_interface", {"subnet_id": subnet})

    ours, theirs = f"kube_service_{cluster}_default_web", "kube_service_prod_default_api"
    about = f"Kubernetes external service default/web from cluster {cluster}"
    lent = project.create(
        "loadbalancer",
        name="made-by-hand",
        tags=[ours],
        vip_subnet_id=subnet,
        listeners=[listener_of(ours, 80), listener_of("by-hand", 443)],
    )
    shared = project.create(
        "loadbalancer", name=ours, description=about, tags=[ours, theirs], vip_subnet_id=subnet
    )
    address = {"floating_network_id": public, "description": f"Floating IP for {about}"}
    free = project.create("floatingip", **address)
    port = project.get("loadbalancer", lent)["vip_port_id"]
    taken = project.create("floatingip", port_id=port, **address)
    for balancer in lent, shared:
        wait_for(project, "loadbalancer", balancer, "ACTIVE")

    said = scene.destroy().stderr
    left = {id for _, id in project.inventory()}
    assert {lent, shared, taken} <= left
    assert free not in left
    assert [id for id in (lent, shared, taken) if id not in said] == []
    for path, name in (LISTENERS, "listener"), (POOLS, "pool"):
        items = project.call("octavia", "GET", path).json()[f"{name}s"]
        assert [each["name"] for each in items] == [f"{name}_0_by-hand"]
