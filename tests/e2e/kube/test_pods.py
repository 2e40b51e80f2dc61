"""Tests as Jobs and Kueue's requests, with the chart's controller and real pods."""

import json
import os
import signal
from base64 import b64decode

import pytest
import yaml

from harness import EXAMPLES
from kube.stage import (
    NODE_LABEL,
    REQUEST,
    define_requests,
    document,
    job_consuming,
    job_needing,
    pod_spec,
    pod_template,
    request,
)
from kube.tenant import expire_soon
from kubelab import eventually
from lab_steps import Steps

pytestmark = pytest.mark.usefixtures("aws_credentials")

UNTIL_TOLD = pod_spec("trap 'exit 0' USR1 TERM; echo running; while true; do sleep 1 & wait; done")


def running_pod(space, job):
    (pod,) = eventually(lambda: space.all("Pod", f"job-name={job}", "status.phase=Running"))
    eventually(lambda: "running" in space.log(pod["metadata"]["name"]))
    return pod


def instances(proxy, account):
    with proxy.paused():
        return {item.id for item in account.inventory() if item.kind == "instance"}


def add_cluster(account):
    """Someone's EKS cluster. Returns what the example needs to know of it."""
    steps = Steps(account.endpoint)
    network = steps.eks.create_cluster(**steps.cluster_request())["cluster"]["resourcesVpcConfig"]
    steps.role("node", "ec2")
    steps.iam.create_instance_profile(InstanceProfileName="my-nodes")
    steps.iam.add_role_to_instance_profile(InstanceProfileName="my-nodes", RoleName="node")
    subnet = steps.ec2.describe_subnets(SubnetIds=network["subnetIds"])["Subnets"][0]
    groups = [steps.group(subnet["VpcId"])]
    return {"name": "c", "subnetIds": network["subnetIds"], "securityGroups": groups}


def test_the_example_runs_its_test_and_leaves_nothing(cluster, space, proxy, account):
    cluster.kubectl("apply", "-n", space.namespace, "-f", EXAMPLES / "pods.yaml")
    space.wait_for("Job", "conformance", "Complete")
    space.wait_gone("Resource", "cluster")
    assert proxy.find("*CreateNodegroup")
    assert account.inventory() == set()
    eventually(lambda: not space.get("Secret", "cluster-outputs"))
    cluster.kubectl("delete", "-n", space.namespace, "job/conformance")


def test_a_failed_test_keeps_its_resource_and_a_running_one_holds_it_until_it_expires(
    cluster, space, proxy, account
):
    spec = {
        "provider": "ec2",
        "destructionPolicy": "onTestSuccess",
        "agent": {"envFrom": [{"secretRef": {"name": "aws-credentials"}}]},
        "config": {"region": "us-west-2", "ami": "ami-12345678"},
    }
    reader = pod_spec('echo "$ids"; exit 1')
    reader["containers"][0]["envFrom"] = [{"secretRef": {"name": "nodes-outputs"}}]
    space.create(job_needing("failing", "nodes", reader))
    space.create(document("Resource", "nodes", spec))
    wait = "wait", "--for=condition=Ready", "--timeout=5m"
    cluster.kubectl(*wait, "-n", space.namespace, "resource/nodes")

    assert space.wait_for("Job", "failing", "Failed")["reason"] == "BackoffLimitExceeded"
    (pod,) = space.all("Pod", "job-name=failing")
    made = set(json.loads(space.log(pod["metadata"]["name"])))
    eventually(lambda: not space.get("Job", "failing")["metadata"].get("finalizers"))

    space.create(job_needing("running", "nodes", UNTIL_TOLD))
    running_pod(space, "running")
    space.delete("Resource", "nodes", "Foreground")
    assert space.wait_for("Resource", "nodes", "Blocked")["reason"] == "InUse"
    assert instances(proxy, account) == made != set()
    assert space.get("Secret", "nodes-outputs")

    expire_soon(space, "nodes")
    assert space.wait_for("Job", "running", "Failed")["reason"] == "ResourceExpired"
    space.wait_gone("Resource", "nodes")
    assert account.inventory() == set()


def test_a_job_whose_request_is_deleted_runs_to_completion(cluster, space, proxy, account):
    define_requests(cluster)
    example = yaml.safe_load((EXAMPLES / "kueue.yaml").read_text())
    example["spec"]["template"]["spec"]["vars"]["cluster"] |= add_cluster(account)
    before = account.inventory()
    space.create(example)
    space.create(pod_template("pods", UNTIL_TOLD))
    asked = request("work", "nodes.bivy.dev", 1, 2)
    asked["spec"]["parameters"] = {"instanceType": "c5.large"}
    space.create(asked)
    eventually(lambda: "WaitingForNodes" in str(space.get(REQUEST, "work").get("status")))
    value = space.get(REQUEST, "work")["status"]["provisioningClassDetails"]["nodeSelector"]
    launch = proxy.find("RunInstances")[0].params
    assert launch["InstanceType"] == "c5.large"
    assert value in b64decode(launch["UserData"]).decode()

    # No instance boots here, so the lab's node stands in for them.
    (node,) = space.all("Node")
    space.patch("Node", node["metadata"]["name"], {"metadata": {"labels": {NODE_LABEL: value}}})
    space.wait_for(REQUEST, "work", "Provisioned")
    space.create(job_consuming("work", "work", UNTIL_TOLD | {"nodeSelector": {NODE_LABEL: value}}))
    space.delete(REQUEST, "work")

    pod = running_pod(space, "work")
    (resource,) = space.all("Resource")
    assert "deletionTimestamp" not in resource["metadata"]
    assert len(instances(proxy, account)) == 3

    os.kill(cluster.pid_of(pod), signal.SIGUSR1)
    space.wait_for("Job", "work", "Complete")
    space.wait_gone("Resource", resource["metadata"]["name"])
    assert account.inventory() == before
