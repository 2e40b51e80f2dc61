"""bivy is killed at a call, or loses its reply. OpenStack has no tokens to make a repeat safe."""

import random
import threading

from openstack.scene import BALANCED, BARE
from openstacklab.processes import PATIENCE
from openstacklab.proxy import DROP

CREATES = {
    "group": ("POST .*/security-groups", "GET .*/security-groups"),
    "rule": ("POST .*/security-group-rules", "GET .*/security-group-rules"),
    "network": ("POST .*/networks", r"GET .*/networks\?project"),
    "subnet": ("POST .*/subnets", "GET .*/subnets"),
    "router": ("POST .*/routers", "GET .*/routers"),
    "interface": ("PUT .*/add_router_interface", "GET .*/ports"),
    "port": ("POST .*/ports", "GET .*/ports"),
    "key": ("POST .*/os-keypairs", "GET .*/os-keypairs"),
    "placement": ("POST .*/os-server-groups", "GET .*/os-server-groups"),
    "volume": ("POST .*/volumes", "GET .*/volumes/detail"),
    "server": ("POST .*/servers$", "GET .*/servers/detail"),
    "attachment": ("POST .*/os-volume_attachments", "GET .*/volumes/"),
    "balancer": ("POST .*/loadbalancers", r"GET .*/loadbalancers\?"),
    "address": ("POST .*/floatingips", "GET .*/floatingips"),
}
"""Each kind's create call, and the read that looks for what it made."""

REMOVALS = {
    kind: create.replace("POST", "DELETE").replace("add_", "remove_").rstrip("$")
    for kind, (create, _) in CREATES.items()
    if kind != "attachment"
}

CENSUS = {
    **dict.fromkeys(("network", "subnet", "router", "security_group", "keypair"), 1),
    **dict.fromkeys(("server_group", "server", "loadbalancer", "floatingip"), 1),
    **{"security_group_rule": 4, "port": 3, "volume": 2},
}

SAMPLES = {
    "create_point": [
        (kind, phase, then)
        for kind in CREATES
        for phase in ("before", "after")
        for then in ("resume", "destroy")
    ],
    "late_point": [(kind, then) for kind in CREATES for then in ("resume", "destroy")],
    "destroy_point": [(kind, phase) for kind in REMOVALS for phase in ("before", "after")],
}


def pytest_generate_tests(metafunc):
    option = metafunc.config.getoption
    for name in SAMPLES.keys() & metafunc.fixturenames:
        points = SAMPLES[name]
        if not option("--full"):
            dice = random.Random(f"{name} {option('--seed')}")
            points = [dice.choice(points)]
        metafunc.parametrize(name, points, ids="-".join)


def kill_at(scene, pattern, phase, *command, lands_on=None):
    """Kills the command at the first such call, which is dropped, or held until an event."""
    first, reached, killed, calls = threading.Lock(), threading.Event(), threading.Event(), []

    def hook(call, now):
        if now != phase or not call.matches(pattern) or not first.acquire(blocking=False):
            return None
        calls.append(call)
        reached.set()
        assert killed.wait(PATIENCE)
        if lands_on is None:
            return DROP
        assert lands_on.wait(PATIENCE)
        return None

    scene.proxy.on_call = hook
    process = scene.bivy.spawn(*command)
    while not reached.wait(0.1):
        assert process.poll() is None, f"it ended before {pattern}:\n{process.log}"
    process.kill()
    process.wait()
    killed.set()
    scene.proxy.wait_idle(held=0 if lands_on is None else 1)
    return calls[0]


def carry_on(scene, then, **options):
    if then == "resume":
        scene.create(BALANCED, **options)
        assert scene.census() == CENSUS
    scene.destroy(**options)
    scene.assert_empty()


def test_a_killed_create_leaves_no_twin_and_no_leak(scene, create_point):
    kind, phase, then = create_point
    kill_at(scene, CREATES[kind][0], phase, "create", "-f", BALANCED)
    carry_on(scene, then)


def test_a_create_that_lands_after_the_kill_is_not_missed(scene, proxy, late_point):
    kind, then = late_point
    create, look = CREATES[kind]
    looked = threading.Event()
    late = kill_at(scene, create, "before", "create", "-f", BALANCED, lands_on=looked)

    def land_behind_the_first_look(call, phase):
        if phase == "after" and call.matches(look):
            looked.set()
            proxy.wait_for(late)

    proxy.on_call = land_behind_the_first_look
    carry_on(scene, then, env={"BIVY_SETTLE": "20s"})
    assert late.response.status < 300


def test_a_twin_that_lands_after_its_window_is_destroyed_too(scene, proxy):
    manifest, resumed = scene.manifest(**BARE), threading.Event()
    create = CREATES["group"][0]
    late = kill_at(scene, create, "before", "create", "-f", manifest, lands_on=resumed)
    scene.create(manifest)
    resumed.set()
    proxy.wait_for(late)
    assert scene.census()["security_group"] == 2
    scene.destroy()
    scene.assert_empty()


def test_a_killed_destroy_is_finished_by_the_next(scene, destroy_point):
    kind, phase = destroy_point
    scene.create(BALANCED)
    kill_at(scene, REMOVALS[kind], phase, "destroy", "--all")
    carry_on(scene, "destroy")


def test_with_every_reply_lost_each_part_is_made_once(scene, proxy):
    proxy.on_call = lambda call, phase: DROP if phase == "after" and call.mutating else None
    scene.create(BALANCED)
    assert scene.census() == CENSUS
    assert [call.path for call in proxy.mutations if call.response.status >= 300] == []
    scene.destroy()
    scene.assert_empty()


def test_sweep_finds_a_port_whose_create_was_never_answered(scene):
    kill_at(scene, CREATES["port"][0], "after", "create", "-f", BALANCED, "--label", "job=42")
    assert any(port["name"].endswith("port-web-1") for port in scene.project.all("port"))
    scene.lose_state()
    scene.sweep("-l", "job=42", "--delete")
    scene.assert_empty()
