"""What `bivy doctor` says of helm."""

import json

import pytest

from aws.scene import Scene
from awslab import REGION
from kubelab import TOOLS


@pytest.mark.parametrize(
    ("script", "severity", "words"),
    [
        (f'exec "{TOOLS}/helm" "$@"', "ok", "is on the PATH"),
        (None, "problem", "cannot run helm"),
        ("echo v3.7.2+g663a896", "problem", "v3.7.2+g663a896 cannot read the chart"),
        ("echo no such version is installed >&2; exit 1", "problem", "no such version"),
        ("echo hello", "problem", "prints no version"),
    ],
    ids=["real", "absent", "old", "failing", "another program"],
)
def test_it_says_whether_helm_can_render_the_chart(bivy, proxy, account, script, severity, words):
    Scene(bivy, proxy, account)
    if script:
        bivy.write(f"#!/bin/sh\n{script}\n", "helm").chmod(0o755)
    flags = "--provider", "karpenter", "--scope", f"region={REGION}", "-o", "json"
    done = bivy.run("doctor", *flags, env={"PATH": str(bivy.folder)}, expect=int(severity != "ok"))
    (check,) = (each for each in json.loads(done.stdout) if each["check"] == "helm")
    assert check["severity"] == severity
    assert words in check["message"]
    assert ("3.8 or later" in check["advice"]) == (severity != "ok")
    assert proxy.mutations == []
