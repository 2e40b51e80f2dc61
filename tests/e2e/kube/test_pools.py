"""Pools and Claims. The cloud judges what exists."""

import functools
import json
import random
import threading
import time

import pytest

from awslab import AwsError
from harness import EXAMPLES, timestamp
from kube.installation import CHART, CONTROLLER, secret
from kube.outside import controller, without_the_charts_controller
from kube.stage import NODE_LABEL, REQUEST, define_requests, document, pod_spec, request
from kube.tenant import CLUSTER, INSTANCE, decoded, until
from kubelab import ApiError, condition

only_with_full = pytest.mark.sample(0)
LABEL = "bivy.dev/label/"
HOUR = 3600


def entry(name="vm", base=INSTANCE, config=(), **spec):
    """Returns a resource for a pool's template."""
    spec |= {"config": base["config"] | dict(config)}
    agent = {"envFrom": [{"secretRef": {"name": "aws-credentials"}}]}
    return {"metadata": {"name": name}, "spec": {**base, "agent": agent, **spec}}


class Pool:
    """The user of the Pool `small`."""

    def __init__(self, tenant):
        self.tenant, self.api = tenant, tenant.api

    def create(self, *resources, size=1, **spec):
        spec |= {"size": size, "resources": resources or [entry()]}
        self.api.create(document("Pool", "small", spec))

    def edit(self, **spec):
        self.api.patch("Pool", "small", {"spec": spec})

    def wait(self, **wanted):
        """Returns the status, once it speaks of the present spec and has these values."""

        def reached():
            item = self.api.get("Pool", "small")
            status = item.get("status", {})
            fresh = status.get("observedGeneration") == item["metadata"]["generation"]
            return status if fresh and status.items() >= wanted.items() else None

        return until(reached)

    def ask(self, name, **spec):
        self.api.create(document("Claim", name, {"pool": "small", **spec}))

    def wait_claim(self, name, kind="Ready", status="True"):
        """Returns the condition, once it speaks of the present spec."""

        def current():
            item = self.api.get("Claim", name)
            found = condition(item, kind, status)
            fresh = found and found["observedGeneration"] == item["metadata"]["generation"]
            return found if fresh else None

        return until(current)

    def claim(self, name, **spec):
        self.ask(name, **spec)
        self.wait_claim(name)
        return self.api.get("Claim", name)["status"]

    def instances(self):
        """Returns the tags of the instances that the cloud has, by id."""
        with self.tenant.proxy.paused():
            items = self.tenant.account.inventory()
        return {item.id: item.tags for item in items if item.kind == "instance"}

    def instance_of(self, claim, resource="vm"):
        outputs = decoded(self.api.get("Secret", f"{claim}-{resource}-outputs"))
        return json.loads(outputs["ids"])[0]

    def assert_ends_empty(self):
        for kind in "Pool", "Claim":
            self.api.call("DELETE", self.api.path(kind))
        until(lambda: not any(self.api.all(kind) for kind in ("Pool", "Claim", "Resource")))
        assert self.tenant.account.inventory() == set()
        assert self.api.all("Secret", "app.kubernetes.io/managed-by=bivy") == []


@pytest.fixture
def pool(tenant):
    return Pool(tenant)


def job_claiming(name, script, **annotations):
    pod = pod_spec(script)
    pod["containers"][0]["envFrom"] = [{"secretRef": {"name": f"{name}-vm-outputs"}}]
    spec = {"suspend": True, "backoffLimit": 0, "template": {"spec": pod}}
    return document("Job", name, spec, annotations={"bivy.dev/pool": "small", **annotations})


def test_a_claim_gets_a_whole_member_is_extended_and_outlives_its_pool(pool, tenant):
    tags = {"on": "${ base.ids[0] }", "member": "${self.namespace}", "text": "$${base.ids}"}
    pool.create(entry("base", config={"userData": "hunter2-secret"}), entry(config={"tags": tags}))
    pool.wait(phase="Full")
    pool.edit(max=1)
    status = pool.claim("mine", ttl="1h", owner="ci", labels={"build": "7"})

    base, vm = pool.instance_of("mine", "base"), pool.instance_of("mine")
    wanted = {"on": base, "member": status["member"], "text": "${base.ids}"}
    assert pool.instances()[vm].items() >= wanted.items()
    assert status["resources"] == [f"{status['member']}-{name}" for name in ("base", "vm")]
    assert timestamp(status["expires"]) < time.time() + HOUR + 2
    marks = {"bivy.dev/expires": status["expires"], f"{LABEL}build": "7"}
    marks |= {f"{LABEL}bivy.dev/owner": "ci", f"{LABEL}bivy.dev/pool": "small"}
    marks["bivy.dev/owner"] = "ci"
    until(lambda: all(each.items() >= marks.items() for each in pool.instances().values()))
    shown = [pool.wait(phase="AtMax", claimed=1), status, pool.api.all("Event")]
    assert "hunter2" not in json.dumps(shown)

    pool.ask("hurried", timeout="0s")
    assert pool.wait_claim("hurried", "Failed")["reason"] == "TimedOut"
    pool.ask("patient")
    pool.wait(waiting=1)
    pool.api.delete("Pool", "small")
    assert pool.wait_claim("patient", "Failed")["reason"] == "NoPool"
    pool.api.wait_gone("Pool", "small")

    pool.api.patch("Claim", "mine", {"spec": {"ttl": "3h"}})
    pool.wait_claim("mine")
    expiries = {each["bivy.dev/expires"] for each in pool.instances().values()}
    assert {timestamp(each) for each in expiries} == {timestamp(status["expires"]) + 2 * HOUR}
    with pytest.raises(ApiError, match="cannot change"):
        pool.api.patch("Claim", "mine", {"spec": {"pool": "other"}})

    pool.create(max=1)
    pool.wait(phase="AtMax", claimed=1, filling=0)
    assert pool.instances().keys() == {base, vm}
    pool.assert_ends_empty()


def test_a_job_gets_a_member_which_only_a_failure_keeps(pool):
    pool.create(entry(destructionPolicy="onTestSuccess"), size=0, max=2)
    pool.api.create(job_claiming("passes", 'echo "$ids"'))
    pool.api.create(job_claiming("fails", "false", **{"bivy.dev/claim-ttl": "10m"}))
    pool.api.create(job_claiming("typo", "true", **{"bivy.dev/claim-ttl": "soon"}))
    assert pool.api.wait_for("Job", "typo", "Failed")["reason"] == "ClaimRefused"
    pool.api.wait_for("Job", "passes", "Complete")
    pool.api.wait_for("Job", "fails", "Failed")
    (pod,) = pool.api.all("Pod", "job-name=passes")
    (used,) = json.loads(pool.api.log(pod["metadata"]["name"]))

    pool.api.wait_gone("Claim", "passes")
    pool.api.delete("Job", "fails")
    pool.wait(claimed=1, leaving=0)
    kept = pool.api.get("Claim", "fails")
    assert timestamp(kept["status"]["expires"]) < time.time() + 602
    assert pool.instances().keys() == {pool.instance_of("fails")} != {used}
    pool.assert_ends_empty()


def test_claims_race_while_the_controller_is_killed(pool, tenant, tmp_path, pytestconfig):
    """The small race kills it after each write for the pool, and the large one after a share."""
    claims, members, share = (200, 20, 0.2) if pytestconfig.getoption("full") else (12, 2, 1)
    dice = random.Random(pytestconfig.getoption("seed"))
    names = [f"c{number:03}" for number in reversed(range(claims))]
    lock, armed, handed_out, alive = threading.Lock(), threading.Event(), {}, []

    def crash(write, body):
        made = write.startswith(("POST", "DELETE")) and "/resources" in write
        ours = made or "/pools/" in write or "/claims/" in write or b"bivy.dev/claim" in body
        with lock:
            if ours and armed.is_set() and dice.random() < share:
                running.crash()

    def count(call, phase):
        if phase == "after" and call.matches("RunInstances"):
            alive.append(len(pool.instances()))

    def served(count):
        def ready(least):
            items = [each for each in pool.api.all("Claim") if condition(each, "Ready")]
            return [each["metadata"]["name"] for each in items] if len(items) >= least else None

        for least in range(1, count + 1):  # Only a pool that makes no progress times out.
            found = until(functools.partial(ready, least))
        handed_out.update({name: pool.instance_of(name) for name in found})
        assert len(set(handed_out.values())) == len(handed_out), "a member was handed out twice"
        return set(found)

    tenant.proxy.on_call = count
    with (
        without_the_charts_controller(tenant.lab),
        controller(tenant.lab, tmp_path, "mortal", crash) as running,
    ):
        armed.set()
        try:
            pool.create(size=members, max=members)
            pool.wait(phase="Full")
            for name in names:
                pool.ask(name)
            assert served(members) == set(names[:members])
            pool.wait(waiting=claims - members, claimed=members)

            # The claim at the head of the queue gives up, and loses its place.
            for name in reversed(names[: members + 1]):
                pool.api.delete("Claim", name)
            until(lambda: len(pool.api.all("Claim")) == claims - members - 1)
            assert served(members) == set(names[members + 1 : 2 * members + 1])
            pool.assert_ends_empty()
        finally:
            with lock:
                armed.clear()
    assert max(alive) == members
    assert len(alive) == 2 * members


def test_a_check_only_reads_and_replaces_a_member_only_if_it_sees_drift(pool, tenant):
    pool.create(checkEvery="1s")
    pool.wait(phase="Full")
    (first,) = pool.instances()
    (resource,) = (each["metadata"]["name"] for each in pool.api.all("Resource"))
    mutations = len(tenant.proxy.mutations)

    denied = AwsError("UnauthorizedOperation", "not allowed", 403)
    tenant.proxy.on_call = lambda call, _: denied if call.matches("DescribeInstances") else None
    until(lambda: any("could not be checked" in each for each in tenant.events(resource, "Notice")))
    tenant.proxy.on_call = None
    assert not condition(pool.api.get("Resource", resource), "Drifted")
    pool.wait(ready=1, leaving=0)
    assert len(tenant.proxy.mutations) == mutations

    tenant.account.client("ec2").terminate_instances(InstanceIds=[first])
    pool.api.wait_gone("Resource", resource)
    pool.wait(phase="Full", failures=0)
    pool.edit(max=1)

    # A check that hangs holds up no claim.
    checking, released = threading.Event(), threading.Event()

    def hang(call, phase):
        if call.matches("DescribeInstances") and not checking.is_set():
            checking.set()
            released.wait(20)

    tenant.proxy.on_call = hang
    until(checking.is_set)
    pool.claim("mine")
    released.set()
    assert {pool.instance_of("mine")} == pool.instances().keys() != {first}
    pool.assert_ends_empty()


@pytest.mark.parametrize(
    ("resource", "complaint"),
    [
        (entry(base=CLUSTER, config={"clusterName": "fixed"}), "${self.shortUid}"),
        (entry(ttl="1h"), "maxAge and claimTtl"),
        (entry("n" * 50), "room for 44 characters"),
        (entry(dependsOn=["other"]), 'no resource "other"'),
    ],
)
def test_an_invalid_pool_makes_nothing(pool, resource, complaint):
    pool.create(resource)
    assert complaint in pool.api.wait_for("Pool", "small", "Failed")["message"]
    pool.ask("mine")
    assert pool.wait_claim("mine", "Ready", "False")["reason"] == "PoolInvalid"
    assert pool.api.all("Resource") == []
    pool.assert_ends_empty()


def test_a_request_is_served_from_a_pool(control_plane, stage, kube):
    """The test plays the controller."""
    define_requests(control_plane)
    kube.create(document("Pool", "nodes", {"size": 1, "resources": [entry()]}))
    kube.create(request("work", "nodes.bivy.dev"))
    assert kube.wait_for(REQUEST, "work", "Accepted")["reason"] == "ClaimCreated"
    name = kube.get(REQUEST, "work")["status"]["provisioningClassDetails"]["claim"]
    assert kube.get("Claim", name)["spec"] == {"pool": "nodes"}

    stage.add("member-vm", config={"labels": {NODE_LABEL: "${self.name}"}})
    ready = {"type": "Ready", "status": "True", "lastTransitionTime": "2099-01-01T00:00:00Z"}
    status = {"phase": "Ready", "resources": ["member-vm"], "conditions": [ready]}
    kube.patch("Claim", name, {"status": status}, status=True)
    until(lambda: "WaitingForNodes" in json.dumps(kube.get(REQUEST, "work")["status"]))
    details = kube.get(REQUEST, "work")["status"]["provisioningClassDetails"]
    assert details == {"claim": name, "nodeSelector": "member-vm"}
    kube.delete(REQUEST, "work")
    kube.wait_gone("Claim", name)


@only_with_full
def test_a_request_holds_its_member_until_it_is_deleted(pool, tenant):
    define_requests(tenant.lab)
    pool.create(size=0)
    pool.api.create(request("work", "small.bivy.dev"))
    pool.api.wait_for(REQUEST, "work", "Provisioned")
    (claim,) = pool.api.all("Claim")
    assert "in-use.bivy.dev/ProvisioningRequest" in claim["metadata"]["finalizers"]
    assert pool.instances().keys() == {pool.instance_of(claim["metadata"]["name"])}
    pool.api.delete(REQUEST, "work")
    until(lambda: not pool.api.all("Claim") and not pool.instances())
    pool.assert_ends_empty()


@only_with_full
def test_the_example_passes(pool, tenant):
    tenant.lab.kubectl("apply", "-n", pool.api.namespace, "-f", EXAMPLES / "pods-pool.yaml")
    pool.api.wait_for("Job", "smoke", "Complete")
    pool.api.wait_gone("Claim", "smoke")
    pool.assert_ends_empty()


@only_with_full
def test_a_claim_that_outlasts_the_marks_waits_for_new_ones(pool, tenant):
    pool.create(max=1)
    pool.wait(phase="Full")
    denied = AwsError("UnauthorizedOperation", "not allowed", 403)
    tenant.proxy.on_call = lambda call, _: denied if call.matches("CreateTags") else None
    pool.ask("long", ttl="2d")
    until(lambda: tenant.proxy.find("CreateTags"))
    assert pool.wait_claim("long", "Ready", "False")["reason"] == "RewritingMarks"
    assert not pool.api.get("Secret", "long-vm-outputs")

    tenant.proxy.on_call = None
    pool.wait_claim("long")
    (tags,) = pool.instances().values()
    assert timestamp(tags["bivy.dev/expires"]) > time.time() + 47 * HOUR
    pool.assert_ends_empty()


@only_with_full
def test_a_deleted_claim_stays_for_its_test_and_an_expired_one_does_not(pool):
    pool.create(size=0)
    job = job_claiming("slow", "sleep 600")
    job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = 0
    pool.api.create(job)
    until(lambda: pool.api.all("Pod", "job-name=slow", "status.phase=Running"))
    pool.api.delete("Claim", "slow")
    pool.api.patch("Claim", "slow", {"spec": {"ttl": "3h"}})
    pool.wait_claim("slow")
    assert pool.instances().keys() == {pool.instance_of("slow")}

    pool.api.patch("Claim", "slow", {"spec": {"ttl": "1s"}})
    assert pool.api.wait_for("Job", "slow", "Failed")["reason"] == "ClaimExpired"
    until(lambda: not pool.api.all("Claim") and not pool.instances())
    pool.assert_ends_empty()


@only_with_full
def test_a_claim_that_loses_its_member_gets_no_other(pool):
    pool.create(size=0)
    (resource,) = pool.claim("mine")["resources"]
    pool.api.delete("Resource", resource)
    assert pool.wait_claim("mine", "Failed")["reason"] == "MemberLost"
    pool.wait(claimed=0, filling=0, waiting=0)
    assert len(pool.tenant.proxy.find("RunInstances")) == 1
    pool.assert_ends_empty()


@only_with_full
def test_a_claim_leaves_a_strangers_secret_alone_and_replaces_a_member_that_it_never_got(pool):
    pool.api.create(secret("mine-vm-outputs", {"theirs": "kept"}))
    pool.create(max=1)
    pool.wait(phase="Full")
    (first,) = pool.instances()
    pool.ask("mine")
    assert pool.wait_claim("mine", "Ready", "False")["reason"] == "OutputsBlocked"
    (resource,) = (each["metadata"]["name"] for each in pool.api.all("Resource"))
    pool.api.delete("Resource", resource)
    pool.api.wait_gone("Resource", resource)
    assert decoded(pool.api.get("Secret", "mine-vm-outputs")) == {"theirs": "kept"}

    pool.api.delete("Secret", "mine-vm-outputs")
    pool.wait_claim("mine")
    assert {pool.instance_of("mine")} == pool.instances().keys() != {first}
    pool.assert_ends_empty()


@only_with_full
def test_a_claim_that_cannot_be_handed_over_uses_up_one_member_only(pool, tenant):
    pool.create(size=0, max=1)
    pool.api.create(secret("mine-vm-outputs", {"theirs": "kept"}))
    pool.ask("mine", ttl="5s")
    assert pool.wait_claim("mine", "Failed")["reason"] == "Expired"
    pool.assert_ends_empty()
    assert len(tenant.proxy.find("RunInstances")) == 1


@only_with_full
def test_a_member_that_never_starts_counts_as_a_failed_fill(pool):
    pool.create(entry(agent={"envFrom": [{"secretRef": {"name": "missing"}}]}), maxAge="3s")
    assert "not ready by maxAge" in json.dumps(pool.wait(failures=1))
    pool.assert_ends_empty()


@only_with_full
def test_a_deleted_namespace_takes_members_and_claims_along(pool, tenant):
    pool.create()
    pool.claim("mine")
    pool.wait(phase="Full")
    pool.api.delete("Namespace", pool.api.namespace)
    pool.api.wait_gone("Namespace", pool.api.namespace)
    assert tenant.account.inventory() == set()


@only_with_full
def test_three_failed_fills_stop_the_pool_until_it_is_retried(pool, tenant):
    refusal = AwsError("InvalidParameterValue", "no more")
    tenant.proxy.on_call = lambda call, _: refusal if call.matches("RunInstances") else None
    pool.create()
    pool.wait(phase="Stopped", failures=3, leaving=0)
    assert "no more" in pool.api.wait_for("Pool", "small", "Failed")["message"]
    pool.ask("early")
    assert pool.wait_claim("early", "Failed")["reason"] == "PoolStopped"
    assert len(tenant.proxy.find("RunInstances")) == 3

    tenant.proxy.on_call = None
    pool.api.patch("Pool", "small", {"metadata": {"annotations": {"bivy.dev/retry": "1"}}})
    pool.wait(phase="Full", failures=0)

    pool.edit(resources=[entry(agent={"mistyped": True})])
    pool.wait(phase="Stopped")
    assert "mistyped" in pool.api.wait_for("Pool", "small", "Failed")["message"]
    pool.assert_ends_empty()


@only_with_full
def test_a_pool_scales_and_rolls_over_new_before_old(pool, tenant):
    pool.create(max=5)
    scale = "scale", "-n", pool.api.namespace, "pool/small"
    tenant.lab.kubectl(*scale, "--replicas=2")
    pool.wait(phase="Full", ready=2)
    with pytest.raises(AssertionError, match="max must be at least the size"):
        tenant.lab.kubectl(*scale, "--replicas=6")
    old = pool.instances().keys()

    pool.edit(resources=[entry(config={"tags": {"version": "2"}})])
    pool.claim("mine")
    assert pool.instances()[pool.instance_of("mine")]["version"] == "2"
    pool.wait(phase="Full", leaving=0)
    assert not old & pool.instances().keys()
    actions = [call.action for call in tenant.proxy.find("*Instances") if call.mutating]
    assert actions.index("TerminateInstances") > len(old)
    pool.assert_ends_empty()


@only_with_full
def test_an_old_member_is_replaced_and_an_idle_pool_empties_until_the_next_claim(pool):
    pool.create()
    pool.wait(phase="Full")
    (first,) = pool.instances()
    pool.edit(maxAge="20s")
    until(lambda: first not in pool.instances())

    pool.edit(maxAge="1h", idleAfter="2s")
    pool.wait(phase="Idle", ready=0, filling=0, leaving=0)
    assert not pool.instances()
    pool.claim("mine")
    assert pool.instance_of("mine") in pool.instances()
    pool.assert_ends_empty()


@only_with_full
def test_the_controller_works_without_the_definitions_and_notices_them(pool, tenant):
    lab = tenant.lab
    with lab.alone():
        try:
            lab.kubectl("delete", "crd", "pools.bivy.dev", "claims.bivy.dev")
            (pod,) = tenant.system.all("Pod", CONTROLLER)
            lab.kubectl("delete", "pod", "-n", tenant.system.namespace, pod["metadata"]["name"])
            tenant.add("a")
            tenant.wait_ready("a")
            tenant.delete("a")
            tenant.assert_nothing_left()
        finally:
            lab.kubectl("apply", "--server-side", "--force-conflicts", "-f", CHART / "crds")
            for name in "pools.bivy.dev", "claims.bivy.dev":
                lab.api.wait_for("CustomResourceDefinition", name, "Established")
    pool.create(size=0)
    pool.claim("mine")
    pool.assert_ends_empty()
