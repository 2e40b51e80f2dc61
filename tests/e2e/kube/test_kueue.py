"""ProvisioningRequests, made as Kueue makes them."""

import pytest

from kube.stage import (
    CONSUMES,
    HOME,
    OWN_DEFINITION,
    REQUEST,
    REQUESTS,
    UNSCHEDULED,
    define_requests,
    document,
    job_consuming,
    request,
    template,
)
from kubelab import condition


@pytest.fixture(autouse=True)
def _definition(control_plane):
    """Automatic, and so in place before the gates start."""
    define_requests(control_plane)


def ask(kube, name="work", class_name="nodes.bivy.dev", *counts):
    """Returns the name of its Resource."""
    kube.create(request(name, class_name, *counts))
    kube.wait_for(REQUEST, name, "Accepted")
    return kube.get(REQUEST, name)["status"]["provisioningClassDetails"]["resource"]


def provision(stage, name="work"):
    resource = ask(stage.api, name)
    stage.report(resource, "Ready")
    stage.api.wait_for(REQUEST, name, "Provisioned")
    return resource


def consuming_pod(name, request_name):
    return document("Pod", name, UNSCHEDULED, annotations={CONSUMES: request_name})


def test_a_request_gets_one_resource_from_its_template(stage, kube):
    kube.create(template("nodes", ttl="1h", vars={"count": 1, "zone": "a"}))
    kube.create(request("foreign", "check-capacity.autoscaling.x-k8s.io"))
    name = "long." * 40 + "name"
    resource = ask(kube, name, "nodes.bivy.dev", 2, 3)
    assert (
        kube.get("Resource", resource)["spec"]["vars"].items() >= {"count": 5, "zone": "a"}.items()
    )
    with stage.down():
        kube.patch(REQUEST, name, {"status": None}, status=True)  # As if it had died before this.
        stage.report(resource, "Creating")
    assert kube.wait_for(REQUEST, name, "Provisioned", "False")["message"] == "it is Creating"
    stage.report(resource, "Ready")
    kube.wait_for(REQUEST, name, "Provisioned")
    assert len(kube.all("Resource")) == 1
    assert not condition(kube.get(REQUEST, "foreign"), "Failed")

    with stage.down():
        before = stage.writes()
    stage.catch_up()
    assert stage.writes() == before


def test_a_template_of_the_namespace_comes_before_the_operators(stage, kube):
    name = kube.namespace
    kube.within(HOME).create(template(name, ttl="1h"))
    assert kube.get("Resource", ask(kube, "a", f"{name}.bivy.dev"))["spec"]["ttl"] == "1h"
    kube.create(template(name, ttl="2h"))
    assert kube.get("Resource", ask(kube, "b", f"{name}.bivy.dev"))["spec"]["ttl"] == "2h"


def test_a_request_that_cannot_be_met_fails(stage, kube):
    kube.create(template("nodes"))
    kube.create(template("typo", tll="1h"))
    kube.create(request("absent", "absent.bivy.dev"))
    kube.create(request("typo", "typo.bivy.dev"))
    assert kube.wait_for(REQUEST, "absent", "Failed")["reason"] == "NoTemplate"
    assert "spec.tll" in kube.wait_for(REQUEST, "typo", "Failed")["message"]

    kube.delete("Resource", ask(kube, "robbed"))
    assert kube.wait_for(REQUEST, "robbed", "Failed")["reason"] == "ResourceDeleted"
    resource = ask(kube)
    stage.report(resource, "Failed", "CreateFailed")
    assert kube.wait_for(REQUEST, "work", "Failed")["reason"] == "ResourceFailed"
    kube.delete(REQUEST, "work")
    kube.wait_gone("Resource", resource)
    assert kube.all("Resource") == []


def test_a_request_deleted_before_it_is_provisioned_is_cleaned_up(stage, kube):
    kube.create(template("nodes"))
    kube.create(consuming_pod("early", "work"))
    first = ask(kube)
    with stage.down():
        kube.delete(REQUEST, "work")
        kube.create(request("work", "nodes.bivy.dev"))
    kube.wait_gone("Resource", first)
    kube.wait_for(REQUEST, "work", "Accepted")
    assert len(kube.all("Resource")) == 1


def test_capacity_outlives_its_request_until_all_consumers_have_ended(stage, kube):
    kube.create(template("nodes"))
    resource = provision(stage)
    kube.create(consuming_pod("stranger", "other"))
    kube.create(job_consuming("podless", "work", UNSCHEDULED, parallelism=0))
    kube.delete(REQUEST, "work")
    assert stage.stays(resource), "a Job between two pods still consumes it"

    kube.create(consuming_pod("bare", "work"))
    kube.delete("Job", "podless")
    assert stage.stays(resource)
    stage.end_pod("bare", "Failed")
    kube.wait_gone("Resource", resource)


def test_a_policy_frees_capacity_whose_request_stays(stage, kube):
    kube.create(template("nodes", destructionPolicy="onTestSuccess"))
    resources = {name: provision(stage, name) for name in ("failed", "passed", "unused")}
    for name in "failed", "passed":
        kube.create(job_consuming(name, name, UNSCHEDULED))
    stage.finish("failed", passed=False)
    stage.finish("passed")
    kube.wait_gone("Resource", resources["passed"])
    assert stage.stays(resources["failed"])
    assert stage.stays(resources["unused"])


def test_capacity_in_use_is_revoked_only_by_expiry(stage, kube):
    kube.create(template("nodes"))
    resource = provision(stage)
    kube.create(consuming_pod("user", "work"))
    kube.delete("Resource", resource)
    stage.catch_up()
    assert stage.holds(resource) == [REQUEST]
    assert not condition(kube.get(REQUEST, "work"), "CapacityRevoked")
    stage.report(resource, "Destroying", "Expired")
    assert kube.wait_for(REQUEST, "work", "CapacityRevoked")["reason"] == "ResourceExpired"
    kube.wait_gone("Resource", resource)


def test_the_definition_may_go_and_come_and_the_api_server_restart(stage, kube, control_plane):
    def undefine():
        kube.delete("CustomResourceDefinition", REQUESTS)
        kube.wait_gone("CustomResourceDefinition", REQUESTS)

    kube.create(template("nodes"))
    with control_plane.alone():
        resource = provision(stage)
        with stage.down():
            undefine()
        kube.wait_gone("Resource", resource)

        define_requests(control_plane, OWN_DEFINITION)
        resource = ask(kube, "later")
        control_plane.kill_api_server()
        control_plane.start_api_server()
        stage.report(resource, "Ready")
        kube.wait_for(REQUEST, "later", "Provisioned")
        undefine()
        define_requests(control_plane)
