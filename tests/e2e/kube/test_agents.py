"""Agents stay out of Kueue, and have the labels and annotations that they were given."""

import pytest

from awslab import Hold
from kube.installation import SYSTEM
from kube.kueue import MANAGED, QUEUE, webhooks
from kube.outside import controller, without_the_charts_controller
from kube.tenant import INSTANCE, Tenant, resource, until


@pytest.fixture
def kueue(tenant):
    with webhooks(tenant.lab, tenant.api) as running:
        yield running


def test_agents_run_outside_kueue_however_it_is_set_up(tenant, kueue):
    setups = {
        "default-queue": {"default_queue": True},
        "all-jobs": {"manage_jobs_without_queue_name": True},
        "only-pods": {"default_queue": True, "manages_jobs": False},
        "late-queue": {"default_queue": True, "misses_dry_runs": 2},
    }
    for name, settings in setups.items():
        vars(kueue).update(vars(type(kueue)()) | settings)
        tenant.add(name)
        (pod,) = until(lambda name=name: tenant.owned("Pod", name))
        assert not {QUEUE, MANAGED} & pod["metadata"]["labels"].keys()
    tenant.wait_ready(*setups)
    until(lambda: not tenant.api.all("Job"))
    assert "Kueue held up" in str(tenant.events("late-queue", "Blocked"))
    tenant.delete(*setups)
    tenant.assert_nothing_left()


def test_the_operator_can_put_agents_into_a_queue(tenant, kueue, tmp_path):
    lab = tenant.lab
    namespace = lab.api.add_namespace(f"{tenant.api.namespace}-b")
    leaving = Tenant(lab, namespace, tenant.proxy, tenant.account)
    leaving.add("b")
    leaving.wait_ready("b")
    flag = f'--agent-labels={{"{QUEUE}": "agents"}}'
    with (
        without_the_charts_controller(tenant.lab),
        controller(tenant.lab, tmp_path, "queuing", lambda *_: None, flag),
    ):
        tenant.add("a")
        assert "no pod" in tenant.wait_for("a", "Ready", "False", "AgentNotStarted")
        (job,) = tenant.owned("Job", "a")
        assert (job["metadata"]["labels"][QUEUE], job["spec"]["suspend"]) == ("agents", True)
        tenant.delete("a")

        # The controller's namespace, where this destroy runs, has no such queue.
        tenant.proxy.on_call = hold = Hold("TerminateInstances")
        lab.api.delete("Namespace", namespace.namespace)
        try:
            hold.wait()
            pods = leaving.owned("Pod", "b")
        finally:
            hold.release()
        (confined,) = (each for each in pods if each["metadata"]["namespace"] == SYSTEM)
        assert QUEUE not in confined["metadata"]["labels"]
        leaving.wait_gone("b")
        tenant.assert_nothing_left()


def test_a_tenant_adds_labels_and_annotations_below_the_charts(tenant, kueue):
    """Kueue is there, and would take nothing. So the agent is a Job."""
    labels = {"team": "a", "app.kubernetes.io/name": "mine", "sidecar.istio.io/inject": "true"}
    annotations = {"example.com/cost": "tests, and more"}
    tenant.add("a", agent={"image": "absent", "labels": labels, "annotations": annotations})
    (pod,) = until(lambda: tenant.owned("Pod", "a"))
    (job,) = tenant.owned("Job", "a")
    undisturbed = {
        "karpenter.sh/do-not-disrupt": "true",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "linkerd.io/inject": "disabled",
    }
    for metadata in job["metadata"], pod["metadata"]:
        assert metadata["labels"].items() >= (labels | {"sidecar.istio.io/inject": "false"}).items()
        assert metadata["annotations"].items() >= (annotations | undisturbed).items()


def test_a_tenant_cannot_set_the_keys_that_grant_something(tenant):
    cases = [
        ("labels", "bivy.dev/uid", "x"),
        ("labels", "app.kubernetes.io/managed-by", "x"),
        ("labels", QUEUE, "x"),
        ("labels", "job-name", "x"),
        ("labels", "team", "not a value"),
        ("annotations", "bivy.dev/resources", "x"),
        ("annotations", "container.apparmor.security.beta.kubernetes.io/agent", "unconfined"),
    ]
    for number, (field, key, value) in enumerate(cases):
        tenant.add(f"r{number}", agent={field: {key: value}})
    for number, (field, *_) in enumerate(cases):
        assert f"spec.agent.{field}" in tenant.wait_for(f"r{number}", "Failed", reason="Invalid")
    assert tenant.api.all("Job") == []

    name = tenant.api.namespace
    tenant.system.create(resource(name, INSTANCE | {"agent": {"labels": {"team": "a"}}}))
    try:
        refusal = tenant.system.wait_for("Resource", name, "Failed")["message"]
        assert "in the controller's namespace" in refusal
    finally:
        tenant.system.delete("Resource", name)
