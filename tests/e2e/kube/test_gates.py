"""Tests as Jobs, under Kubernetes' own Job controller."""

from datetime import UTC, datetime

import pytest

from kube.stage import UNSCHEDULED, job_needing
from kubelab import condition, eventually


def add_job(kube, name, resources, **spec):
    kube.create(job_needing(name, resources, UNSCHEDULED, **spec))


def wait_concluded(stage, job, resource):
    eventually(lambda: not stage.api.get("Job", job)["metadata"].get("finalizers"))
    eventually(lambda: job not in stage.holds(resource))


def test_a_job_starts_when_all_are_ready_and_its_end_drives_their_policies(stage, kube):
    add_job(kube, "test", " success,completion , plain,protected")
    eventually(lambda: kube.all("Event", fields="reason=Waiting"))
    stage.add("success", destructionPolicy="onTestSuccess")
    stage.add("completion", destructionPolicy="onTestCompletion")
    stage.add("protected", destructionPolicy="onTestCompletion", protected=True)
    stage.add("plain", ready=False)
    stage.catch_up()
    assert kube.get("Job", "test")["spec"]["suspend"]
    assert stage.holds("success") == []

    stage.report("plain", "Ready")
    stage.pod_of("test")
    assert stage.holds("plain") == ["test"]
    with stage.down():
        before = stage.writes()
    stage.catch_up()
    assert stage.writes() == before

    stage.finish("test")
    kube.wait_gone("Resource", "success")
    kube.wait_gone("Resource", "completion")
    stage.wait_free("plain")
    assert stage.stays("plain")
    assert stage.stays("protected")

    stage.add("success", destructionPolicy="onTestSuccess")
    assert stage.stays("success"), "a new Resource inherited the old Job's result"


def test_a_failure_keeps_a_resource_until_that_test_passes(stage, kube):
    stage.add("success", destructionPolicy="onTestSuccess")
    stage.add("completion", destructionPolicy="onTestCompletion")
    add_job(kube, "flaky", "success,completion")
    add_job(kube, "later", "success,completion,slow")
    stage.finish("flaky", passed=False)
    wait_concluded(stage, "flaky", "completion")
    kube.delete("Job", "flaky")
    assert stage.stays("completion"), "another test waits for it"

    stage.add("slow")
    stage.finish("later")
    kube.wait_gone("Resource", "completion")
    wait_concluded(stage, "later", "success")
    assert stage.stays("success")

    add_job(kube, "flaky", "success")
    stage.finish("flaky")
    kube.wait_gone("Resource", "success")


def test_a_result_outlives_a_job_that_goes_while_the_controller_is_down(stage, kube):
    stage.add("a", destructionPolicy="onTestSuccess")
    add_job(kube, "test", "a", ttlSecondsAfterFinished=0)
    stage.pod_of("test")
    with stage.down():
        stage.finish("test")
        eventually(lambda: kube.get("Job", "test")["metadata"].get("deletionTimestamp"))
    kube.wait_gone("Resource", "a")
    kube.wait_gone("Job", "test")


def test_a_waiting_job_fails_with_a_resource(stage, kube):
    stage.add("broken", ready=False, destructionPolicy="onTestCompletion")
    stage.add("sound", destructionPolicy="onTestCompletion")
    add_job(kube, "test", "missing,broken,sound")
    stage.report("broken", "Failed", "CreateFailed")
    failed = kube.wait_for("Job", "test", "Failed")
    assert failed["reason"] == "ResourceFailed"
    assert failed["message"] == 'Resource "broken" failed: it is CreateFailed'
    assert kube.all("Pod") == []
    kube.wait_gone("Resource", "sound")
    wait_concluded(stage, "test", "broken")
    stage.report("broken", "Ready")
    assert stage.stays("broken")


def test_a_list_that_names_nothing_fails_its_job(stage, kube):
    lists = {"empty": " , ", "foreign": "other/a", "capital": "A"}
    for name, resources in lists.items():
        add_job(kube, name, resources)
    assert {kube.wait_for("Job", name, "Failed")["reason"] for name in lists} == {"Invalid"}


def test_a_status_from_before_an_edit_starts_and_fails_nothing(stage, kube):
    stage.add("ready")
    stage.add("failed")
    stage.report("failed", "Failed", "Invalid")
    for name in "ready", "failed":
        kube.patch("Resource", name, {"spec": {"vars": {"edited": True}}})
        add_job(kube, name, name)
    kube.wait_for("Job", "failed", "Suspended")
    stage.catch_up()
    assert kube.get("Job", "ready")["spec"]["suspend"]
    stage.report("failed", "Ready")
    stage.pod_of("failed")


def test_a_deleted_resource_is_held_until_the_pods_have_stopped(stage, kube):
    stage.add("a")
    add_job(kube, "running", "a")
    pod = stage.pod_of("running")
    kube.delete("Resource", "a")
    stage.report("a", "Destroying")
    add_job(kube, "late", "a")
    assert kube.wait_for("Job", "late", "Failed")["reason"] == "ResourceDeleted"
    assert not condition(kube.get("Job", "running"), "FailureTarget")

    kube.delete("Job", "running", "Orphan")
    kube.wait_gone("Job", "running")
    stage.catch_up()
    assert stage.holds("a") == ["running"]
    stage.end_pod(pod)
    kube.wait_gone("Resource", "a")


@pytest.mark.parametrize("told", [True, False])
def test_expiry_fails_a_running_test(stage, kube, told):
    stage.add("a")
    add_job(kube, "test", "a")
    pod = stage.pod_of("test")
    if told:
        stage.report("a", "Destroying", "Expired")
    else:
        soon = datetime.fromtimestamp(int(datetime.now().timestamp()) + 2, UTC)
        stage.report("a", "Ready", expires=soon.isoformat())
    assert kube.wait_for("Job", "test", "Failed")["reason"] == "ResourceExpired"
    kube.wait_gone("Pod", pod)
    stage.wait_free("a")


def test_a_job_that_is_deleted_while_waiting_has_no_result(stage, kube):
    stage.add("a", destructionPolicy="onTestCompletion")
    add_job(kube, "cancelled", "a,missing")
    eventually(lambda: kube.get("Job", "cancelled")["metadata"].get("finalizers"))
    kube.delete("Job", "cancelled")
    kube.wait_gone("Job", "cancelled")
    assert stage.stays("a")


def test_a_job_goes_on_after_its_manifest_is_applied_again(stage, kube):
    stage.add("a", destructionPolicy="onTestCompletion")
    job = job_needing("test", "a", UNSCHEDULED)
    kube.apply(job)
    stage.pod_of("test")
    assert kube.apply(job)["spec"]["suspend"]
    eventually(lambda: not kube.get("Job", "test")["spec"]["suspend"])
    assert stage.holds("a") == ["test"]
    kube.delete("Job", "test")
    kube.wait_gone("Resource", "a")


def test_a_job_in_a_queue_is_left_for_kueue_to_start(stage, kube):
    stage.add("a")
    job = job_needing("test", "a", UNSCHEDULED)
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "tests"}
    kube.create(job)
    eventually(lambda: stage.holds("a"))
    stage.catch_up()
    assert kube.get("Job", "test")["spec"]["suspend"]


def test_f45_the_end_of_a_test_is_finished_from_any_of_its_steps(stage, kube):
    """Test number N gets the first N writes by hand, as from a controller that then died."""

    def steps(n):
        result = {"annotations": {f"test.bivy.dev/test{n}": "Passed"}}
        return [
            ("Resource", f"a{n}", result),
            ("Resource", f"b{n}", result),
            ("Job", f"test{n}", {"finalizers": []}),
            ("Resource", f"a{n}", {"finalizers": []}),
        ]

    numbers = range(1, 5)
    for n in numbers:
        for name in f"a{n}", f"b{n}":
            stage.add(name, destructionPolicy="onTestSuccess")
        add_job(kube, f"test{n}", f"a{n},b{n}")
    pods = [stage.pod_of(f"test{n}") for n in numbers]
    with stage.down():
        for pod in pods:
            stage.end_pod(pod)
        for n in numbers:
            kube.wait_for("Job", f"test{n}", "Complete")
            for kind, name, metadata in steps(n)[:n]:
                kube.patch(kind, name, {"metadata": metadata})
            kube.delete("Job", f"test{n}")
    eventually(lambda: not kube.all("Resource") and not kube.all("Job"))


def test_a_running_test_does_not_hold_up_the_deletion_of_its_namespace(stage, kube):
    stage.add("a", destructionPolicy="onTestSuccess")
    add_job(kube, "test", "a")
    stage.pod_of("test")
    kube.delete("Namespace", kube.namespace)
    kube.wait_gone("Job", "test")
    kube.wait_gone("Resource", "a")
