"""What a create installs, what it waits for, and what it says of bad input."""

import functools
import http.server
import json
import shutil
import threading

import pytest

from harness import EXAMPLES
from kubelab.api import eventually
from kubernetes.scene import POD, WHOLE, documents


def test_the_example_installs_a_real_release_and_goes_with_its_namespace(scene):
    api = scene.api.within("app")
    scene.create(EXAMPLES / "kubernetes.yaml", env=scene.operator)

    (release,) = json.loads(scene.lab.helm("list", "--namespace", "app", "--output", "json"))
    assert (release["chart"], release["status"]) == ("app-0.1.0", "deployed")
    assert api.get("ConfigMap", "app-settings")["data"]["database"] == "db.example.com"
    assert api.get("Secret", "app-password")
    (writer,) = api.get("TestSuite", "nightly")["metadata"]["managedFields"]
    assert (writer["manager"], writer["operation"]) == ("bivy", "Apply")

    # The resource stays with its context when the operator goes on to another.
    switched = json.loads(scene.kubeconfig) | {"current-context": "elsewhere"}
    scene.bivy.write(json.dumps(switched), "operator.kubeconfig")
    scene.bivy.run("destroy", "app", env=scene.operator | scene.without_helm)
    assert not api.get("Namespace", "app")
    assert not api.get("CustomResourceDefinition", "testsuites.app.example.com")


def test_hooks_run_and_all_goes_and_the_token_shows_nowhere(scene):
    manifest = scene.whole()
    shown = [scene.create(manifest, "-v")]
    before = scene.inventory()
    assert before.keys() == WHOLE
    assert scene.api.get("ConfigMap", scene.name("settings"))["data"] == {"word": "hello"}

    calls = len(scene.proxy.mutations)
    checkout = scene.bivy.folder / "elsewhere"
    shutil.copytree(scene.bivy.folder / "chart", checkout / "chart")
    shutil.copy(scene.bivy.folder / "objects.yaml", checkout)
    shown.append(scene.create(shutil.copy(manifest, checkout)))
    assert len(scene.proxy.mutations) == calls
    for command in ("status", scene.id), ("plan", "-f", manifest):
        shown += [scene.bivy.run(*command), scene.bivy.run(*command, "-o", "json")]
    shown.append(scene.bivy.run("doctor", "-f", manifest, expect=None))

    assert not scene.made("pre-delete")
    shown.append(scene.destroy("-v"))
    assert scene.made("pre-delete")
    assert scene.made("post-delete")
    assert scene.inventory() == {}
    assert not [each.args for each in shown if scene.token in each.stdout + each.stderr]


def test_a_chart_comes_from_a_repository_and_its_values_from_a_private_file(scene):
    data = {key: f"{{{{ .Values.greeting.{key} }}}}" for key in ("first", "second", "third")}
    scene.chart(scene.object("ConfigMap", "settings", data=data))
    folder = scene.bivy.folder
    scene.lab.helm("package", folder / "chart", "--destination", folder / "repo")
    scene.lab.helm("repo", "index", folder / "repo")
    scene.bivy.write("greeting: {first: a, second: a, third: a}", "a.yaml")
    scene.bivy.write("greeting: {second: 0x10, third: b}", "b.yaml")
    spy = scene.bivy.write(
        f"""
        #!/bin/sh
        echo "$@" >> {folder}/commands
        for word; do
          case $word in --values=/*) stat -c %a "${{word#*=}}" >> {folder}/modes ;; esac
        done
        PATH=${{PATH#*:}} exec helm "$@"
        """,
        "spy/helm",
    )
    spy.chmod(0o755)

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder / "repo")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        chart = {
            "name": scene.id,
            "chart": "sample",
            "repo": f"http://127.0.0.1:{server.server_port}",
            "version": "1.0.0",
            "valueFiles": ["a.yaml", "b.yaml"],
            "values": {"greeting": {"third": "swordfish"}},
        }
        path = f"{spy.parent}:{scene.bivy.env['PATH']}"
        scene.create(scene.manifest(charts=[chart]), env={"PATH": path, "HELM_KUBETOKEN": "wrong"})
        server.shutdown()

    settings = scene.api.get("ConfigMap", scene.name("settings"))["data"]
    assert settings == {"first": "a", "second": "16", "third": "swordfish"}
    assert "swordfish" not in (folder / "commands").read_text()
    assert set((folder / "modes").read_text().split()) == {"600"}
    scene.destroy()
    assert scene.inventory() == {}


def test_a_chart_that_renders_only_against_the_cluster_still_gets_its_definitions(scene):
    uid = "{{ (lookup `v1` `Namespace` `` `default`).metadata.uid }}"
    chart = scene.chart(scene.object("Widget", "charted", spec={"uid": uid}), crds=True)
    scene.create(scene.manifest(charts=[chart]))
    (widget,) = scene.api.call("GET", scene.widgets())["items"]
    assert widget["spec"]["uid"] == scene.api.get("Namespace", "default")["metadata"]["uid"]
    scene.destroy()
    assert scene.inventory() == {}


def test_a_rollout_is_waited_for_and_its_pods_are_gone_after_destroy(scene):
    labels = {"app": scene.id}
    spec = {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": POD},
    }
    manifest = scene.manifest(manifests=scene.files(scene.object("Deployment", "web", spec=spec)))
    process = scene.bivy.spawn("create", "-f", manifest)
    eventually(lambda: "0 of 1 pods are ready" in process.log or process.poll() is not None)
    assert process.poll() is None

    (pod,) = eventually(lambda: scene.api.all("Pod"))
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    scene.api.patch("Pod", pod["metadata"]["name"], {"status": ready}, status=True)
    process.finish()
    scene.destroy()
    assert scene.inventory() == {}


@pytest.mark.parametrize("source", ["manifest", "hook"])
def test_a_job_that_fails_fails_the_create_which_leaves_nothing(scene, source):
    hook = {"helm.sh/hook": "post-install"} if source == "hook" else {}
    job = scene.job("migrate", hook, activeDeadlineSeconds=1, ttlSecondsAfterFinished=600)
    if hook:
        config = {"charts": [scene.chart(scene.object("ConfigMap", "settings"), job)]}
    else:
        config = {"manifests": scene.files(job)}
    done = scene.create(scene.manifest(**config), expect=1)
    assert "migrate" in done.stderr
    assert scene.made("migrate")
    assert scene.inventory() == {}


def test_manifests_mean_what_they_mean_to_kubectl(scene):
    text = f"""
        apiVersion: v1
        kind: List
        items:
          - apiVersion: v1
            kind: ConfigMap
            metadata: {{name: {scene.name("listed")}, resourceVersion: "7"}}
            immutable: yes
        ---
        apiVersion: {scene.group}/v1
        kind: Widget
        metadata: {{name: {scene.name("typed")}}}
        spec:
          base: &base {{mode: 0644, hex: 0x1F, big: 1_000, ratio: 0.50, whole: 2.0, minus: -1e3}}
          merged: {{<<: *base, mode: 08}}
          flags: [True, off, N, ~]
          text: ["0644", 'yes', !!str 12, 1.2.3, 2024-01-02, 500m, 1:30, -, .., 0x, nan]
    """
    scene.bivy.write(text, "folder/a.YML")
    scene.bivy.write(json.dumps(scene.definition()), "folder/z.json")
    scene.bivy.write("Not a manifest.", "folder/README.md")
    scene.create(scene.manifest(manifests=["folder"]))

    flags = "--dry-run=client", "--validate=false", "--output=json"
    theirs = scene.lab.kubectl("create", *flags, "-f", scene.bivy.folder / "folder/a.YML")
    expected = json.loads(theirs[theirs.rindex("\n{") :])["spec"]
    (widget,) = scene.api.call("GET", scene.widgets())["items"]
    assert widget["spec"] == expected
    assert expected["base"]["mode"] == 0o644
    assert scene.api.get("ConfigMap", scene.name("listed"))["immutable"] is True
    scene.destroy()


def test_an_edit_replaces_the_release_only_when_asked_to(scene):
    def manifest(word):
        chart = scene.chart(scene.object("ConfigMap", "settings", data={"word": word}))
        return scene.manifest(charts=[chart])

    scene.create(manifest("old"))
    assert "--replace" in scene.create(manifest("new"), expect=2).stderr
    scene.create(manifest("new"), "--replace")
    assert scene.api.get("ConfigMap", scene.name("settings"))["data"] == {"word": "new"}
    scene.destroy()
    assert scene.inventory() == {}


@pytest.mark.parametrize(
    ("kind", "members", "words"),
    [
        ("ConfigMap", {"dtaa": {}}, "dtaa"),
        ("ConfigMpa", {}, "no kind ConfigMpa in v1"),
        ("Secret", {"stringData": {"pin": 90210417}}, "check that each value is text"),
    ],
    ids=["field", "kind", "secret"],
)
def test_an_object_that_the_server_refuses_fails_the_create(scene, kind, members, words):
    manifest = scene.manifest(manifests=scene.files(scene.object(kind, "bad", **members)))
    done = scene.create(manifest, "-v", expect=1)
    assert words in done.stderr
    assert "90210417" not in done.stderr
    assert scene.inventory() == {}


CONFIG_MAP = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}


@pytest.mark.parametrize(
    ("config", "text", "words"),
    [
        ({}, None, "give charts or manifests"),
        ({"manifests": ["none.yaml"]}, None, "manifests[0]: cannot read"),
        ({}, "# nothing\n", "there is no object in"),
        ({}, "kind: ConfigMap\nkind: Secret\n", "objects.yaml:2:1: kind: duplicate key"),
        ({}, "apiVersion: v1\nkind: Secret\n", "objects.yaml:1: metadata.name is missing"),
        ({}, documents(CONFIG_MAP, CONFIG_MAP), "ConfigMap/default/a is also at"),
        ({}, "apiVersion: v1\nkind: Pod\nmetadata: {name: a, labels: {v: 1.10}}", "labels.v"),
        ({"charts": [{"name": "a", "chart": "bitnami/nginx"}]}, None, "a name and its repo"),
        ({"charts": [{"name": "a", "chart": "oci://x/a"}] * 2}, None, "another chart is named a"),
        ({"kubeconfig": "~/.kube/config"}, documents(CONFIG_MAP), "must be the text of"),
        ({"kubeconfig": ""}, documents(CONFIG_MAP), "kubeconfig"),
        ({"kubeconfig": "users: [swordfish"}, documents(CONFIG_MAP), "kubeconfig:"),
    ],
)
def test_validate_names_the_mistake(bivy, config, text, words):
    if text is not None:
        config = {**config, "manifests": [bivy.write(text, "objects.yaml").name]}
    spec = {"provider": "kubernetes", "config": config}
    head = {"apiVersion": "bivy.dev/v1alpha1", "kind": "Resource", "metadata": {"name": "app"}}
    done = bivy.run("validate", "-f", bivy.write(json.dumps(head | {"spec": spec})), expect=2)
    assert words in done.stderr
    assert "swordfish" not in done.stderr
