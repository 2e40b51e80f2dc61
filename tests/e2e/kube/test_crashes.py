"""Deletions and deaths at the steps of a create and a destroy. Each step has a Resource."""

import contextlib
import os
import random
import signal
import threading
import time
from collections import Counter

import pytest

from aws.scene import EXAMPLE_CENSUS, HOUR
from awslab import DROP, Strict, census, duplicates
from harness import timestamp
from kube.installation import CONTROLLER, VALUES
from kube.tenant import CLUSTER, until

CREATE_CALLS, DESTROY_CALLS = 30, 25
SAMPLE = 2  # steps for each test, without --full
BATCH = 6
LEASE = float(VALUES["lease"].removesuffix("s"))


def pytest_generate_tests(metafunc):
    if "steps" not in metafunc.fixturenames:
        return
    steps = [(k, phase) for k in range(1, CREATE_CALLS + 1) for phase in ("before", "after")]
    batches = [steps[first : first + BATCH] for first in range(0, len(steps), BATCH)]
    if not metafunc.config.getoption("full"):
        seed = f"{metafunc.config.getoption('seed')} {metafunc.function.__name__}"
        batches = [random.Random(seed).sample(steps, SAMPLE)]
    named = [{f"{phase}-{k}": (k, phase) for k, phase in batch} for batch in batches]
    metafunc.parametrize("steps", named, ids="+".join)


@pytest.fixture
def strict():
    """A refused CreateCluster would count as a step."""
    return Strict(role_propagation=0)


class Ambush:
    """From now on, has `act(name)` give the verdict on each Resource's k-th mutating call."""

    def __init__(self, tenant, steps, act):
        self._steps = {tenant.key(name): (name, *step) for name, step in steps.items()}
        self._act = act
        self._lock = threading.Lock()
        self._seen, self._numbers = Counter(), {}
        self._reached = set()
        tenant.proxy.on_call = self

    def __call__(self, call, now):
        if not call.mutating or call.key not in self._steps:
            return None
        name, k, phase = self._steps[call.key]
        with self._lock:
            if now == "before":
                self._seen[name] += 1
                self._numbers[call] = self._seen[name]
        if (self._numbers.get(call), now) != (k, phase):
            return None
        self._reached.add(name)
        return self._act(name)

    def wait(self):
        until(lambda: len(self._reached) == len(self._steps))


def of_destroy(steps):
    return {name: ((k - 1) % DESTROY_CALLS + 1, phase) for name, (k, phase) in steps.items()}


def add_clusters(tenant, names):
    for name in names:
        tenant.add(name, CLUSTER)


def assert_whole(tenant, *names):
    tenant.wait_ready(*names)
    items = tenant.account.inventory()
    assert duplicates(items) == []
    found = census(items)
    assert {kind: found[kind] / len(names) for kind in EXAMPLE_CENSUS} == dict(EXAMPLE_CENSUS)


@contextlib.contextmanager
def held_at(tenant, steps):
    """Its user is to `wait`. Calls go on at the end, or sooner than their senders give them up."""
    released = threading.Event()

    def hold(_):
        released.wait(20)

    try:
        yield Ambush(tenant, steps, hold)
    finally:
        released.set()


@pytest.mark.parametrize("propagation", ["Background", "Foreground"])
def test_a_resource_deleted_at_a_step_of_its_create_leaves_nothing(tenant, steps, propagation):
    def delete(name):
        tenant.delete(name, propagation=propagation)
        until(lambda: "deletion" in tenant.record(name)["requests"]["desired"])

    ambush = Ambush(tenant, steps, delete)
    add_clusters(tenant, steps)
    ambush.wait()
    tenant.assert_nothing_left()


def test_a_namespace_deleted_at_a_step_of_a_create_leaves_nothing(tenant, steps):
    with held_at(tenant, steps) as ambush:
        add_clusters(tenant, steps)
        ambush.wait()
        tenant.api.delete("Namespace", tenant.api.namespace)
        until(lambda: not tenant.api.all("Secret"))
    tenant.assert_nothing_left()


def test_the_successor_of_a_killed_agent_finishes_its_create_or_destroy(tenant, steps):
    def kill(name):
        tenant.signal_agent(name)
        return DROP

    ambush = Ambush(tenant, steps, kill)
    add_clusters(tenant, steps)
    ambush.wait()
    assert_whole(tenant, *steps)

    ambush = Ambush(tenant, of_destroy(steps), kill)
    tenant.delete(*steps)
    ambush.wait()
    tenant.assert_nothing_left()


def test_the_successor_of_an_agent_that_dies_in_an_upgrade_gets_the_whole_timeout(tenant):
    def kill(name):
        killed.append(tenant.record(name)["assignment"])
        tenant.signal_agent(name)
        return DROP

    killed = []
    tenant.add("a", CLUSTER, {"version": "1.34"})
    tenant.wait_ready("a")
    tenant.proxy.configure(update=HOUR)
    Ambush(tenant, {"a": (1, "after")}, kill)
    tenant.edit("a", config={"version": "1.35"})
    (first,) = until(lambda: killed)
    until(lambda: tenant.record("a")["assignment"]["number"] > first["number"])
    assert timestamp(tenant.record("a")["assignment"]["since"]) > timestamp(first["since"])

    tenant.proxy.configure(update=0)
    tenant.proxy.advance(HOUR)
    assert_whole(tenant, "a")
    assert tenant.calls("a", "UpdateNodegroupVersion")[-1].params["version"] == "1.35"
    tenant.delete("a")
    tenant.assert_nothing_left()


def test_an_agent_that_wakes_after_its_successor_started_can_do_nothing_more(tenant):
    frozen = []

    def freeze(name):
        # As on a node that is cut off, nothing can stop its pod.
        job = tenant.status(name)["job"]
        tenant.api.patch("Job", job, {"metadata": {"finalizers": ["example.com/cut-off"]}})
        frozen.extend([job, *tenant.signal_agent(name, signal.SIGSTOP)])

    tenant.proxy.configure(cluster_create=HOUR)
    Ambush(tenant, {"a": (12, "after")}, freeze)
    tenant.add("a", CLUSTER)
    job, pod, pid = until(lambda: frozen)
    scope_checks = len(tenant.calls("a", "GetCallerIdentity"))
    try:
        until(lambda: any("fell silent" in each for each in tenant.events("a", "Blocked")))
        until(lambda: len(tenant.calls("a", "GetCallerIdentity")) > scope_checks)
        # Either agent may have sent it, as calls go on while the first is being frozen.
        until(lambda: tenant.calls("a", "CreateCluster"))
    finally:
        os.kill(pid, signal.SIGCONT)

    name = pod["metadata"]["name"]
    until(lambda: tenant.api.get("Pod", name)["status"]["phase"] == "Failed")
    assert "this agent has been fenced" in tenant.api.log(name)
    tenant.api.patch("Job", job, {"metadata": {"finalizers": None}})
    tenant.proxy.advance(HOUR)
    assert_whole(tenant, "a")
    tenant.delete("a")
    tenant.assert_nothing_left()


def test_an_evicted_agent_is_succeeded_and_a_slow_teardown_keeps_its_agent(tenant, pytestconfig):
    tenant.proxy.configure(instance_create=HOUR, instance_delete=HOUR)
    tenant.add("a")
    until(lambda: tenant.calls("a", "RunInstances"))
    (pod,) = (each["metadata"]["name"] for each in tenant.owned("Pod", "a"))
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    tenant.api.call("POST", f"{tenant.api.path('Pod', pod)}/eviction", eviction)
    until(lambda: tenant.record("a")["assignment"]["number"] > 1)
    tenant.proxy.advance(HOUR)
    tenant.wait_ready("a")
    assert len(tenant.calls("a", "RunInstances")) == 1

    tenant.delete("a")
    until(lambda: tenant.calls("a", "TerminateInstances"))
    holding = tenant.record("a")["holding"]
    end = time.monotonic() + LEASE * (10 if pytestconfig.getoption("full") else 1.2)
    while time.monotonic() < end:
        assert tenant.record("a")["holding"] == holding
        time.sleep(0.5)
    tenant.proxy.advance(HOUR)
    tenant.assert_nothing_left()


def test_work_goes_on_after_the_controller_and_the_api_server_are_killed(tenant, steps):
    lab = tenant.lab
    creating = list(steps)[::2]
    going = [name for name in steps if name not in creating]
    add_clusters(tenant, going)
    tenant.wait_ready(*going)
    with lab.alone():
        places = of_destroy(steps) | {name: steps[name] for name in creating}
        with held_at(tenant, places) as ambush:
            add_clusters(tenant, creating)
            tenant.delete(*going)
            ambush.wait()
            controllers = [lab.pid_of(pod) for pod in tenant.system.all("Pod", CONTROLLER)]
            lab.kill_api_server()
            (controller,) = filter(None, controllers)
            os.kill(controller, signal.SIGKILL)
        lab.start_api_server()
        tenant.wait_gone(*going)
        assert_whole(tenant, *creating)
    tenant.delete(*creating)
    tenant.assert_nothing_left()
