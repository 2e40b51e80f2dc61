"""Strangers' objects stay as they are, and what must stay is named."""

import json

import pytest

from kubelab.api import eventually
from kubernetes.scene import DEFINITION


@pytest.mark.parametrize("taken", ["release", "object", "leftover", "hook", "manifest"])
def test_a_name_that_is_taken_fails_the_create_and_its_holder_stays(scene, taken):
    ours = scene.hook("ConfigMap", "pre-install") if taken == "hook" else None
    ours = ours or scene.object("ConfigMap", "settings")
    chart = scene.chart(ours)
    theirs = json.loads(json.dumps(ours))
    if taken == "leftover":
        # An earlier release of the same name has left it, and helm would take it over.
        theirs["metadata"]["labels"] = {"app.kubernetes.io/managed-by": "Helm"}
        theirs["metadata"]["annotations"] = {
            "meta.helm.sh/release-name": scene.id,
            "meta.helm.sh/release-namespace": scene.api.namespace,
        }
    if taken == "release":
        scene.lab.helm("install", scene.id, scene.bivy.folder / "chart", "-n", scene.api.namespace)
    else:
        scene.api.create(theirs)
    before = scene.inventory()
    stored = scene.api.get("ConfigMap", ours["metadata"]["name"])

    config = {"manifests": scene.files(ours)} if taken == "manifest" else {"charts": [chart]}
    done = scene.create(scene.manifest(**config), expect=1)
    assert "someone else's" in done.stderr or "cannot be imported" in done.stderr
    assert scene.inventory() == before
    assert scene.api.get("ConfigMap", ours["metadata"]["name"]) == stored


def test_a_definition_that_exists_is_used_and_left(scene):
    scene.api.create(scene.definition())
    scene.add_widget("theirs")
    before = scene.inventory()
    scene.create(scene.whole())
    scene.destroy()
    assert scene.inventory() == before


def test_strangers_who_took_our_names_or_copied_our_mark_stay(scene):
    scene.create(scene.whole())
    copy = scene.api.get("Secret", scene.name("login"))
    kept = {key: copy["metadata"][key] for key in ("labels", "annotations")}
    scene.api.create(copy | {"metadata": {"name": scene.name("copy"), **kept}})
    for kind, word in ("Secret", "login"), ("ConfigMap", "settings"), ("Secret", "pre-install"):
        scene.api.delete(kind, scene.name(word))
        scene.api.create(scene.object(kind, word))
    before = scene.inventory()

    done = scene.destroy()
    assert "goes without its delete hooks: helm would also delete" in done.stderr
    theirs = "Secret/copy", "Secret/login", "ConfigMap/settings", "Secret/pre-install"
    assert scene.inventory() == {name: before[name] for name in theirs}


@pytest.mark.parametrize("source", ["crds", "templates"])
def test_a_definition_stays_while_it_holds_a_strangers_object(scene, source):
    objects = [scene.hook("ConfigMap", "pre-delete")]
    objects += [scene.definition()] if source == "templates" else []
    scene.create(scene.manifest(charts=[scene.chart(*objects, crds=source == "crds")]))
    scene.add_widget("theirs")

    process = scene.bivy.spawn("destroy", scene.id)
    eventually(lambda: scene.name("theirs") in process.log or process.poll() is not None)
    eventually(lambda: "that bivy did not make" in process.log or process.poll() is not None)
    assert {DEFINITION, "Widget/theirs", "ConfigMap/terms"} <= scene.inventory().keys()
    scene.api.call("DELETE", f"{scene.widgets(scene.api.namespace)}/{scene.name('theirs')}")
    process.finish()
    assert scene.inventory() == {}


def test_a_namespace_stays_while_it_holds_a_strangers_object_unless_it_may_be_wiped(scene):
    space = scene.name("space")
    files = scene.files(scene.object("ConfigMap", "settings"))
    scene.create(scene.manifest(namespace=space, manifests=files))
    scene.api.within(space).create(scene.object("Secret", "theirs"))

    process = scene.bivy.spawn("destroy", scene.id)
    eventually(lambda: scene.name("theirs") in process.log or process.poll() is not None)
    assert "bivy.dev/wipe=true" in process.log
    assert scene.inventory().keys() == {"Namespace/space", "Secret/theirs", "ConfigMap/terms"}
    assert "deletionTimestamp" not in scene.api.get("Namespace", space)["metadata"]
    scene.api.patch("Namespace", space, {"metadata": {"annotations": {"bivy.dev/wipe": "true"}}})
    process.finish()
    assert scene.inventory() == {}


@pytest.mark.parametrize("by", ["destroy", "sweep"])
def test_what_is_to_be_kept_is_named_and_stays_with_what_holds_it(scene, by):
    chart = scene.chart(
        scene.object("Widget", "data", {"helm.sh/resource-policy": "keep"}),
        scene.object("ConfigMap", "settings"),
        crds=True,
    )
    files = scene.files(scene.object("Secret", "key", {"bivy.dev/keep": "true"}))
    space = scene.name("space")
    scene.create(
        scene.manifest(namespace=space, wipeNamespaces=True, charts=[chart], manifests=files)
    )
    if by == "sweep":
        scene.lose_state()
    done = scene.destroy() if by == "destroy" else scene.sweep("--delete")
    assert scene.inventory().keys() == {"Widget/data", "Secret/key", DEFINITION, "Namespace/space"}
    for name in scene.name("data"), scene.name("key"), f"Namespace/{space}:", "widgets.":
        assert name in done.stderr
    again = scene.sweep()
    assert scene.id not in again.stdout + again.stderr


def test_objects_that_an_upgrade_added_go_too(scene):
    scene.create(scene.manifest(charts=[scene.chart(scene.object("ConfigMap", "first"))]))
    scene.chart(scene.object("Secret", "second"), scene.hook("ConfigMap", "pre-upgrade"))
    scene.lab.helm("upgrade", scene.id, scene.bivy.folder / "chart", "-n", scene.api.namespace)
    assert "ConfigMap/pre-upgrade" in scene.inventory()
    scene.lose_state()
    scene.sweep("--delete")
    assert scene.inventory() == {}


def test_a_delete_hook_that_keeps_failing_does_not_keep_the_release(scene):
    # The server refuses this hook, since a key may have no space.
    hook = scene.hook("ConfigMap", "pre-delete", data={"no good": ""})
    scene.create(scene.manifest(charts=[scene.chart(scene.object("Secret", "key"), hook)]))
    done = scene.destroy()
    assert "helm uninstall failed" in done.stderr
    assert "goes without its delete hooks" in done.stderr
    assert scene.inventory() == {}
