"""The Helm chart and the image."""

import json
import re

import pytest
import yaml

from awslab.clients import aws_variables
from harness import BUILD
from kube.installation import CHART, IMAGE, SYSTEM, secret, upgrade
from kube.stage import document
from kubelab import eventually

SWEEP = "--set=sweep.enabled=true,sweep.providers={ec2},sweep.scope.region=us-west-2"


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("setle=1s", "setle"),
        ("settle=soon", "settle"),
        (r"agent.labels.bivy\.dev/uid=x", "bivy.dev/uid is bivy's"),
        (r"podLabels.app\.kubernetes\.io/name=x", "name is bivy's"),
    ],
)
def test_a_wrong_value_is_refused(control_plane, value, complaint):
    with pytest.raises(AssertionError, match=f"(?s)Error: .*{complaint}"):
        control_plane.helm("template", CHART, "--set", value)


def test_a_sweep_may_cover_every_provider_and_region(control_plane):
    objects = control_plane.helm(
        "template", CHART, "--set=sweep.enabled=true,sweep.allRegions=true"
    )
    assert "- --all-regions" in objects
    assert "--provider" not in objects


def test_labels_and_annotations_reach_the_controller_the_agents_and_the_sweep(control_plane):
    places = "agent.", "sweep.", "sweep.serviceAccount."
    values = [
        f"{place}{sort}.by={place}x" for place in places for sort in ("labels", "annotations")
    ]
    values += [
        "podLabels.by=pod",
        "podAnnotations.by=pod",
        r"agent.annotations.linkerd\.io/inject=enabled",
    ]
    manifests = control_plane.helm("template", CHART, SWEEP, "--set-string", ",".join(values))
    items = {
        (each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(manifests)
    }
    controller = items["Deployment", "bivy-controller"]["spec"]["template"]
    variables = {
        each["name"]: each.get("value") for each in controller["spec"]["containers"][0]["env"]
    }
    job = items["CronJob", "bivy-sweep"]["spec"]["jobTemplate"]
    for sort in "labels", "annotations":
        assert controller["metadata"][sort]["by"] == "pod"
        assert json.loads(variables[f"BIVY_AGENT_{sort.upper()}"])["by"] == "agent.x"
        assert items["ServiceAccount", "bivy-sweep"]["metadata"][sort] == {
            "by": "sweep.serviceAccount.x"
        }
        assert (
            job["metadata"][sort]["by"]
            == job["spec"]["template"]["metadata"][sort]["by"]
            == "sweep.x"
        )
    assert json.loads(variables["BIVY_AGENT_ANNOTATIONS"])["linkerd.io/inject"] == "enabled"
    assert job["spec"]["template"]["metadata"]["annotations"]["linkerd.io/inject"] == "disabled"


def test_its_pods_meet_the_restricted_security_level(control_plane, kube):
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    kube.patch("Namespace", kube.namespace, {"metadata": {"labels": labels}})
    manifests = control_plane.helm("template", CHART, "-n", kube.namespace, SWEEP)
    strict, lax = "runAsNonRoot: true", "runAsNonRoot: false"

    def warnings(text):
        apply = "apply", "--dry-run=server", "--warnings-as-errors", "-f", "-"
        try:
            control_plane.kubectl(*apply, input=text)
        except AssertionError as error:
            return str(error)
        return ""

    # Both the Deployment and the CronJob are judged. kubectl shows a repeated warning once.
    for split in manifests.split, manifests.rsplit:
        eventually(lambda split=split: "PodSecurity" in warnings(lax.join(split(strict, 1))))
    assert warnings(manifests) == ""


def test_the_image_loads_every_plugin_and_runs_helm_as_no_root(space):
    commands = {"plugins": ["bivy", "plugins"], "helm": ["helm", "version"]}
    containers = [{"name": name, "image": IMAGE, "command": c} for name, c in commands.items()]
    pod = {"restartPolicy": "Never", "securityContext": {"runAsNonRoot": True}}
    space.create(document("Pod", "image", {**pod, "containers": containers}))
    phase = eventually(
        lambda: {space.get("Pod", "image")["status"]["phase"]} - {"Pending", "Running"}
    )
    assert phase == {"Succeeded"}
    listed = space.text("GET", f"{space.path('Pod', 'image')}/log?container=plugins")
    built = {file.stem for file in BUILD.glob("lib/bivy/plugins/*.so")}
    assert built <= set(re.findall(r"^\w+", listed, re.M))


@pytest.mark.usefixtures("aws_credentials")
def test_the_scheduled_sweep_removes_what_lost_its_resource(cluster, space, proxy, account):
    system, name = space.within(SYSTEM), space.namespace
    spec = {
        "provider": "ec2",
        "agent": {"envFrom": [{"secretRef": {"name": "aws-credentials"}}]},
        "config": {"region": "us-west-2", "ami": "ami-12345678"},
    }
    # The foreign finalizer keeps the controller from destroying it first.
    made = space.create(document("Resource", "lost", spec, finalizers=["example.com/wait"]))
    system.create(secret(name, aws_variables(proxy.endpoint)))
    upgrade(cluster, SWEEP, f"--set=sweep.schedule=@yearly,sweep.envFrom[0].secretRef.name={name}")
    try:
        space.wait_for("Resource", "lost", "Ready")
        space.delete("Resource", "lost")
        space.patch("Resource", "lost", {"metadata": {"finalizers": None}})
        record = "bivy-record-" + made["metadata"]["uid"].replace("-", "")
        eventually(lambda: "bivy.dev/ended" in system.get("Secret", record)["metadata"]["labels"])
        assert account.inventory()

        cluster.kubectl("create", "job", "-n", SYSTEM, name, "--from=cronjob/bivy-sweep")
        system.wait_for("Job", name, "Complete")
        assert account.inventory() == set()
    finally:
        upgrade(cluster)
