"""The nodes that are made for a workload of Kueue: when they are there, and when they go."""

import contextlib

import pytest

from kube.kueue import add_workload, define_workloads, finish_workload
from kube.stage import (
    NODE_LABEL,
    REQUEST,
    UNSCHEDULED,
    define_requests,
    document,
    job_consuming,
    pod_spec,
    pod_template,
    request,
    template,
)
from kubelab import ApiError, condition, eventually

NODES = {"config": {"labels": {NODE_LABEL: "${self.name}"}}}
# It also keeps the pods of other tests off these nodes.
TAINT = {"key": "example.com/tests", "value": "only", "effect": "NoSchedule"}
GPU = "nvidia.com/gpu"


@pytest.fixture(autouse=True)
def _definitions(control_plane):
    define_requests(control_plane)
    define_workloads(control_plane)


@pytest.fixture
def set_node(kube):
    """Makes or changes a node that has no machine behind it."""
    names = set()

    def set_it(suffix, resource, ready=True, taints=(), labels=None, **room):
        names.add(name := f"{kube.namespace}-{suffix}")
        metadata = {"name": name, "labels": {NODE_LABEL: resource, **(labels or {})}}
        spec = {"taints": [TAINT, *taints]}
        with contextlib.suppress(ApiError):  # It is there already.
            kube.create({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec})
        room = {"cpu": "2", "memory": "8Gi", "pods": "10"} | room
        conditions = [{"type": "Ready", "status": str(ready)}]
        status = {"capacity": room, "allocatable": room, "conditions": conditions}
        kube.patch("Node", name, {"status": status}, status=True)
        kube.patch("Node", name, {"metadata": metadata, "spec": spec})
        return name

    yield set_it
    for name in names:
        kube.delete("Node", name)


def container(name, sort="requests", **amounts):
    return {"name": name, "image": "busybox", "resources": {sort: amounts}}


def details(kube, name="work"):
    kube.wait_for(REQUEST, name, "Accepted")
    return kube.get(REQUEST, name)["status"]["provisioningClassDetails"]


def test_a_template_gets_the_parameters_and_the_sum_of_the_pods_requests(stage, kube):
    defaults = {"zone": "a", "parameters": {"type": "small", "disk": "20"}}
    kube.create(template("nodes", vars=defaults, config={"cpus": "${var.requests.cpu}"}))
    asked = request("work", "nodes.bivy.dev", 3, 2)
    asked["spec"]["podSets"][1]["podTemplateRef"]["name"] = "others"
    asked["spec"]["parameters"] = {
        "type": "${secret.key}",
        "zone": "nodes.bivy.dev/resource",
        "count": "99",
    }
    kube.create(asked)
    assert kube.wait_for(REQUEST, "work", "Provisioned", "False")["reason"] == "NoPodTemplate"
    assert kube.all("Resource") == []

    # A pod needs the 1.1 CPUs of its setup with the sidecar, and the 1.5 GiB that it runs with.
    sidecar = container("sidecar", cpu="100m", memory="512Mi") | {"restartPolicy": "Always"}
    pod = {
        "initContainers": [sidecar, container("setup", cpu="1", memory="1e6")],
        "containers": [container("main", cpu="0.5", memory="1Gi")],
    }
    kube.create(pod_template("pods", pod))
    limited = container("main", "limits", memory="1G", **{GPU: "2"})
    kube.create(pod_template("others", {"containers": [limited]}))
    assert "nodeSelector" not in details(kube)
    assert kube.get("Resource", details(kube)["resource"])["spec"]["vars"] == {
        "count": 5,
        "zone": "a",
        "parameters": {
            "type": "${secret.key}",
            "disk": "20",
            "zone": "nodes.bivy.dev/resource",
            "count": "99",
        },
        "requests": {"cpu": 4, "memory": 3 * 1536 + 1908, "nvidia_com_gpu": 4},
    }


def test_it_is_provisioned_only_once_its_nodes_can_take_the_pods(stage, kube, set_node):
    main = container("main", "limits", cpu="1", **{GPU: "1"})
    pod = {"containers": [main], "tolerations": [TAINT], "nodeSelector": {"zone": "a"}}
    kube.create(pod_template("pods", pod))
    kube.create(template("nodes", **NODES))
    kube.create(request("work", "nodes.bivy.dev", 2))
    resource = details(kube)["resource"]
    stage.report(resource, "Ready")

    def waits_because(words, **node):
        def said():
            """Each round also undoes what the node controller does to a node with no kubelet."""
            set_node("a", resource, **node)
            # A change of the request spares the wait for the next look at the nodes.
            kube.patch(REQUEST, "work", {"metadata": {"annotations": {"awaited": words}}})
            item = kube.get(REQUEST, "work")
            assert not condition(item, "Provisioned")
            return words in condition(item, "Provisioned", "False")["message"]

        eventually(said)

    good = {"labels": {"zone": "a"}, GPU: "2"}
    set_node("stranger", "another", **good)
    waits_because("is not Ready", ready=False)
    waits_because("has the taint booting", taints=[{"key": "booting", "effect": "NoSchedule"}])
    waits_because("lacks the label zone")
    waits_because(f"too little {GPU}", labels=good["labels"])
    daemon = pod_spec(nodeName=f"{kube.namespace}-a", tolerations=[{"operator": "Exists"}])
    daemon["containers"][0]["resources"] = {"requests": {"cpu": "100m"}}
    kube.create(document("Pod", "daemon", daemon))
    waits_because("too little cpu", **good)
    assert stage.holds(resource) == []

    eventually(
        lambda: (
            set_node("b", resource, **good) and condition(kube.get(REQUEST, "work"), "Provisioned")
        )
    )
    assert details(kube)["nodeSelector"] == resource
    assert stage.holds(resource) == [REQUEST]


def test_nodes_that_never_join_fail_the_request_and_go(stage, kube):
    kube.create(pod_template("pods", UNSCHEDULED))
    kube.create(template("nodes", **NODES))
    kube.create(template("kept", onFailure="keep", **NODES))
    for name in "kept", "nodes":
        kube.create(request(name, f"{name}.bivy.dev"))
        stage.report(details(kube, name)["resource"], "Ready", since="2020-01-01T00:00:00Z")
        failure = kube.wait_for(REQUEST, name, "Failed")
        assert failure["reason"] == "NodesNotReady"
        assert f"no node with the label {NODE_LABEL}=" in failure["message"]
    kube.wait_gone("Resource", details(kube, "nodes")["resource"])
    assert stage.stays(details(kube, "kept")["resource"])


def test_a_request_for_an_agent_makes_no_resource(stage, kube):
    kube.create(pod_template("pods", UNSCHEDULED, labels={"bivy.dev/task": "create"}))
    kube.create(template("nodes"))
    kube.create(request("work", "nodes.bivy.dev"))
    assert kube.wait_for(REQUEST, "work", "Failed")["reason"] == "AgentInQueue"
    assert kube.all("Resource") == []


def admit(stage, name, policy):
    """Returns the Resource of a Workload whose request is provisioned."""
    kube = stage.api
    kube.create(template(name, destructionPolicy=policy))
    asked = request(name, f"{name}.bivy.dev")
    asked["metadata"]["ownerReferences"] = [add_workload(kube, name)]
    kube.create(asked)
    resource = details(kube, name)["resource"]
    stage.report(resource, "Ready")
    kube.wait_for(REQUEST, name, "Provisioned")
    return resource


@pytest.mark.parametrize("deletes_request", [False, True], ids=["kueue 0.18.2", "kueue 0.19"])
def test_the_end_of_a_workload_frees_its_nodes_unless_a_failure_keeps_them(
    stage, kube, deletes_request
):
    """The first two Workloads are of kinds other than Job."""
    cases = {
        "plain": ("onDeletion", False),
        "failed-set": ("onTestSuccess", False),
        "failed-job": ("onTestSuccess", False),
        "passed-job": ("onTestSuccess", True),
        "completed-job": ("onTestCompletion", False),
    }
    resources = {name: admit(stage, name, policy) for name, (policy, _) in cases.items()}
    assert stage.stays(resources["plain"])
    jobs = [name for name in cases if name.endswith("job")]
    for name in jobs:
        kube.create(job_consuming(name, name, UNSCHEDULED))
    for name in jobs:
        stage.end_pod(stage.pod_of(name), "Succeeded" if cases[name][1] else "Failed")
    for name, (_, passed) in cases.items():
        if name in jobs:
            kube.wait_for("Job", name, "Complete" if passed else "Failed")
        finish_workload(kube, name, "Succeeded" if passed else "Failed")
        if deletes_request:
            kube.delete(REQUEST, name)
    for name in "plain", "passed-job", "completed-job":
        kube.wait_gone("Resource", resources[name])

    stage.catch_up()
    kube.delete("Job", "failed-job")
    for name in "failed-set", "failed-job":
        kube.delete("Workload", name)
        assert stage.stays(resources[name])
    kube.delete("Resource", resources["failed-set"])
    stage.report(resources["failed-job"], "Destroying", "Expired")
    eventually(lambda: not kube.all("Resource"))


def test_a_failure_is_kept_although_its_job_went_while_the_gates_were_down(stage, kube):
    resource = admit(stage, "work", "onTestSuccess")
    kube.create(job_consuming("work", "work", UNSCHEDULED))
    stage.catch_up()
    with stage.down():
        stage.finish("work", passed=False)
        for kind in "Job", REQUEST, "Workload":  # As with ttlSecondsAfterFinished: 0
            kube.delete(kind, "work")
    kube.wait_gone("Job", "work")
    assert stage.stays(resource)


def test_an_evicted_workload_frees_its_nodes_and_its_job(stage, kube):
    resource = admit(stage, "work", "onTestSuccess")
    kube.create(job_consuming("work", "work", UNSCHEDULED))
    stage.pod_of("work")
    kube.patch("Job", "work", {"spec": {"suspend": True}})
    kube.delete(REQUEST, "work")
    kube.wait_gone("Resource", resource)
    eventually(lambda: not kube.get("Job", "work")["metadata"].get("finalizers"))
