"""A cluster that is another, that cannot be read, or that is going too; and sweep."""

import getpass
import json

import pytest

from aws.scene import Scene as AwsScene
from awslab import INSTANT, AwsError
from awslab.call import Response
from ekslab.door import Door
from kubelab.api import eventually
from kubernetes.scene import SWEEP, Scene

FINALIZER = {"metadata": {"finalizers": ["example.com/hold"]}}


@pytest.fixture
def strict():
    return INSTANT


def create_small(scene, spec=None, env=None, **config):
    files = scene.files(scene.object("Secret", "login"))
    return scene.create(scene.manifest(spec, manifests=files, **config), env=env)


@pytest.mark.parametrize("login", ["config", "operator"])
def test_another_cluster_behind_the_kubeconfig_is_not_nothing_there(scene, login):
    create_small(scene, **({} if login == "config" else {"kubeconfig": None}), env=scene.operator)

    def empty_cluster(call, phase):
        if phase == "after" and call.params["name"] == "kube-system":
            other = {"kind": "Namespace", "metadata": {"uid": "another"}}
            call.response = Response(200, {}, json.dumps(other).encode())
        elif phase == "after" and call.action in ("list-secrets", "list-configmaps"):
            call.response = Response(200, {}, b'{"kind": "List", "items": []}')

    scene.proxy.on_call = empty_cluster
    before = scene.inventory()
    assert "another" in scene.destroy(env=scene.operator, expect=3).stderr
    assert scene.inventory() == before
    scene.proxy.on_call = None
    scene.destroy(env=scene.operator)
    assert scene.inventory() == {}


def test_a_type_that_may_not_be_listed_keeps_the_record(scene):
    create_small(scene)
    denial = AwsError("Forbidden", "secrets is forbidden", 403)
    scene.proxy.on_call = lambda call, _: denial if call.action == "list-secrets" else None
    assert "secrets is forbidden" in scene.destroy(expect=3).stderr
    scene.proxy.on_call = None
    scene.destroy()
    assert scene.inventory() == {}


def test_sweep_goes_by_the_latest_expiry_and_hold(scene):
    create_small(scene)
    uid = scene.bivy.json("status", scene.id)["metadata"]["uid"]
    elsewhere = scene.operator | {"BIVY_STATE": str(scene.bivy.folder / "elsewhere")}

    def terms():
        return scene.api.within("default").get("ConfigMap", f"bivy-{uid}")["metadata"][
            "annotations"
        ]

    first = terms()["bivy.dev/expires"]
    scene.bivy.run("extend", scene.id, "--ttl", "3h")
    assert terms()["bivy.dev/expires"] > first
    past = {"metadata": {"annotations": {"bivy.dev/expires": "2020-01-01T00:00:00Z"}}}
    scene.api.patch("Secret", scene.name("login"), past)
    listed = scene.bivy.json("list", "--provider=kubernetes", env=elsewhere)
    (ours,) = (each for each in listed if each["uid"] == uid)
    assert (ours["expires"], ours["owner"]) == (terms()["bivy.dev/expires"], getpass.getuser())
    before = scene.inventory()
    scene.bivy.run(*SWEEP, "--delete", env=elsewhere)
    assert scene.inventory() == before

    scene.bivy.run("protect", scene.id)
    scene.bivy.run(*SWEEP, "--uid", uid, "--delete", env=elsewhere, expect=None)
    assert scene.inventory() == before
    scene.bivy.run("unprotect", scene.id)
    assert "bivy.dev/hold" not in terms()

    # Without the part that has the latest terms, the first ones count.
    scene.api.within("default").delete("ConfigMap", f"bivy-{uid}")
    scene.bivy.run(*SWEEP, "--delete", env=elsewhere)
    assert scene.inventory() == {}


def local_resource(scene, name):
    head = {"apiVersion": "bivy.dev/v1alpha1", "kind": "Resource", "metadata": {"name": name}}
    text = json.dumps(head | {"spec": {"provider": "local", "config": {}}})
    scene.create(scene.bivy.write(text, f"{name}.json"))


@pytest.mark.parametrize(
    ("owner", "going"), [(None, "cluster"), ("dependency", "database")], ids=["borrowed", "staying"]
)
def test_in_a_cluster_that_stays_destroy_waits_although_a_dependency_goes(scene, owner, going):
    for name in "cluster", "database":
        local_resource(scene, name)
    given = scene.kubeconfig + "\n# ${cluster.directory}"
    create_small(scene, {"dependsOn": ["database"]}, kubeconfig=given, clusterOwner=owner)
    scene.api.patch("Secret", scene.name("login"), FINALIZER)

    scene.door.reachable = False
    scene.destroy(going, "--timeout", "2s", expect=None)
    assert scene.phase() == "Destroying"
    scene.door.reachable = True

    process = scene.bivy.spawn("destroy", scene.id, going)
    eventually(lambda: "example.com/hold" in process.log or process.poll() is not None)
    assert process.poll() is None
    scene.api.patch("Secret", scene.name("login"), {"metadata": {"finalizers": None}})
    process.finish()
    assert scene.inventory() == {}


@pytest.mark.parametrize("reachable", [True, False], ids=["held", "unreachable"])
def test_in_a_cluster_that_goes_too_destroy_waits_for_nothing(
    bivy, proxy, account, control_plane, kube, reachable
):
    aws = AwsScene(bivy, proxy, account)
    with Door(proxy, control_plane, control_plane.api) as door:
        door.serve_eks()
        scene = Scene(bivy, proxy, door, control_plane, kube)
        chart = scene.chart(scene.object("Secret", "login"), scene.hook("Secret", "pre-delete"))
        app = scene.manifest(kubeconfig="${cluster.kubeconfig}", charts=[chart])
        scene.create(aws.manifest("cluster"), "-f", app)
        scene.api.patch("Secret", scene.name("login"), FINALIZER)

        if not reachable:
            # While the cluster is to stay, one that does not answer blocks the destroy.
            door.reachable = False
            scene.destroy("--timeout", "2s", expect=None)
            assert scene.phase() == "Destroying"
        scene.destroy("cluster", env=scene.without_helm if not reachable else {})
    assert account.inventory() == set()
    if reachable:
        assert scene.inventory().keys() == {"Secret/login"}
        assert not scene.made("pre-delete")
