"""SIGKILL before and after every mutating call, whether bivy or helm sends it."""

import itertools
import signal

import pytest

from awslab import DROP, Crash, Hold
from kubelab.api import eventually
from kubernetes.scene import RECORD, WHOLE

# With helm 4, for `Scene.whole`. Helm 3 makes no more.
CREATE_CALLS = 16
DESTROY_CALLS = 20
PHASES = ("before", "after")


def kill(scene, number, phase, *command):
    crash = scene.proxy.on_call = Crash(number, phase)
    done = crash.run(scene.bivy.argv(*command), scene.bivy.env)
    scene.proxy.on_call = None
    scene.proxy.wait_idle()
    assert done.returncode == (-signal.SIGKILL if crash.call else 0), done.stderr


def test_the_kills_cover_every_call(scene):
    scene.create(scene.whole())
    creates = len(scene.proxy.mutations)
    scene.destroy()
    destroys = len(scene.proxy.mutations) - creates
    assert CREATE_CALLS - 2 <= creates <= CREATE_CALLS
    assert DESTROY_CALLS - 2 <= destroys <= DESTROY_CALLS


@pytest.mark.sample(5)
@pytest.mark.parametrize(
    ("number", "phase", "then"),
    [*itertools.product(range(1, CREATE_CALLS + 1), PHASES, ("destroy", "resume", "sweep"))],
)
def test_a_killed_create(scene, number, phase, then):
    manifest = scene.whole()
    kill(scene, number, phase, "create", "-f", manifest)
    if then == "resume":
        scene.create(manifest)
        assert scene.inventory().keys() == WHOLE
    if then == "sweep":
        scene.lose_state()
        scene.sweep("--delete")
    else:
        scene.destroy()
    assert scene.inventory() == {}


@pytest.mark.sample(3)
@pytest.mark.parametrize(
    ("number", "phase", "then"),
    [*itertools.product(range(1, DESTROY_CALLS + 1), PHASES, ("destroy", "sweep"))],
)
def test_a_killed_destroy(scene, number, phase, then):
    scene.create(scene.whole())
    kill(scene, number, phase, "destroy", scene.id)
    if then == "sweep":
        scene.lose_state()
        scene.sweep("--delete")
    else:
        scene.destroy()
    assert scene.inventory() == {}


def test_a_hook_goes_that_helm_has_made_but_failed_to_record(scene):
    manifest = scene.manifest(charts=[scene.chart(scene.hook("ClusterRole", "pre-install"))])
    crash = Crash(1, "after", "kubernetes:[ac]*-clusterroles")
    scene.proxy.on_call = lambda call, phase: (
        DROP if call.action == "update-secrets" else crash(call, phase)
    )
    crash.run(scene.bivy.argv("create", "-f", manifest), scene.bivy.env)
    scene.proxy.on_call = None
    assert "ClusterRole/pre-install" in scene.inventory()
    scene.destroy()
    assert scene.inventory() == {}


def kill_while_helm_sends(scene, manifest, pattern):
    """Returns the hold, whose call lands once it is released."""
    hold = scene.proxy.on_call = Hold(pattern)
    process = scene.bivy.spawn("create", "-f", manifest)
    hold.wait()
    process.kill()
    process.wait()
    return hold


@pytest.mark.parametrize("then", ["destroy", "sweep"])
def test_an_object_that_lands_after_its_release_has_gone_goes_too(scene, then):
    manifest = scene.manifest(charts=[scene.chart(scene.object("ClusterRole", "late"))])
    hold = kill_while_helm_sends(scene, manifest, "*[ye]-clusterroles")
    assert RECORD in scene.inventory()

    def land_it_late(call, phase):
        if (call.action, phase) == ("delete-secrets", "after"):
            hold.release()
            eventually(lambda: "ClusterRole/late" in scene.inventory())

    scene.proxy.on_call = land_it_late
    if then == "sweep":
        scene.lose_state()
        scene.sweep("--delete")
    else:
        scene.destroy()
    assert scene.made("late")
    assert scene.inventory() == {}


def test_a_resume_takes_over_what_the_killed_install_had_to_keep(scene):
    data = scene.object("Secret", "data", {"helm.sh/resource-policy": "keep"})
    manifest = scene.manifest(charts=[scene.chart(data, scene.object("ClusterRole", "reader"))])
    kill_while_helm_sends(scene, manifest, "*[ye]-clusterroles").release()
    scene.proxy.wait_idle()
    before = scene.inventory()
    scene.create(manifest)
    assert scene.inventory()["Secret/data"] == before["Secret/data"]
    scene.destroy()
    assert scene.inventory().keys() == {"Secret/data"}
