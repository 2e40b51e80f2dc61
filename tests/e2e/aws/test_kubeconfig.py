"""`bivy kubeconfig`, and the kubeconfig that `bivy exec` gives."""

import stat
from pathlib import Path

import pytest
import yaml

from aws.scene import NAME

OWN = """\
    apiVersion: v1
    kind: Config
    current-context: mine
    clusters:
      - {name: mine, cluster: {server: "https://127.0.0.1:1", insecure-skip-tls-verify: yes}}
    contexts: [{name: mine, context: {cluster: mine, user: mine, namespace: "0123"}}]
    users: null
    """


@pytest.fixture
def printed(scene, bivy):
    scene.create()
    return bivy.run("kubeconfig", NAME).stdout


def test_it_is_printed_and_given_to_a_command_in_a_file_that_goes_with_it(bivy, printed):
    assert printed.strip() == bivy.json("outputs", NAME, "kubeconfig").strip()
    script = 'echo "$KUBECONFIG"; cat "$KUBECONFIG"'
    path, text = bivy.run("exec", NAME, "--", "sh", "-c", script).stdout.split("\n", 1)
    assert text.strip() == printed.strip()
    assert not Path(path).parent.exists()


def test_a_merge_keeps_what_the_file_had_and_can_be_repeated(bivy, printed):
    ours, file = yaml.safe_load(printed), bivy.write(OWN, "real")
    own = yaml.safe_load(file.read_text())
    (bivy.folder / "link").symlink_to(file)
    for _ in range(2):
        bivy.run("kubeconfig", NAME, "--merge", env={"KUBECONFIG": "link:other"})
    lists = {key: (own[key] or []) + ours[key] for key in ("clusters", "contexts", "users")}
    assert yaml.safe_load(file.read_text()) == own | lists | {
        "current-context": ours["current-context"]
    }

    bivy.run("kubeconfig", NAME, "--merge")
    made = bivy.home / ".kube/config"
    assert yaml.safe_load(made.read_text())["users"] == ours["users"]
    assert stat.S_IMODE(made.stat().st_mode) == 0o600

    for text in "clusters: [", "kind: Pod", "users: 3":
        bad = bivy.write(text, "bad")
        bivy.run("kubeconfig", NAME, "--merge", bad, expect=2)
        assert bad.read_text() == text
