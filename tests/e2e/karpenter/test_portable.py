"""The eks provider's portableKubeconfig, which needs the same lab."""

import subprocess

import pytest

from aws.scene import NAME, SWEEP
from awslab import Crash
from karpenter.scene import CLUSTER
from kubelab.lab import TOOLS

OUTPUT = "portableKubeconfig"


def test_a_stock_client_logs_in_with_the_output_until_the_destroy(scene, bivy):
    created = scene.create(scene.manifest(portableKubeconfig=True))
    text = bivy.json("outputs", NAME, "--show-secrets")[OUTPUT]
    token = text.rpartition("token: ")[2].strip('"\n')
    shown = (bivy.run(verb, NAME, "-o", "json").stdout for verb in ("outputs", "status", "events"))
    assert not [each for each in (created.stderr, created.stdout, *shown) if token in each]

    argv = [
        TOOLS / "kubectl",
        "--kubeconfig",
        bivy.write(text, "config"),
        "auth",
        "can-i",
        "*",
        "*",
    ]
    environment = {"HOME": str(bivy.home)}
    assert subprocess.run(argv, env=environment, capture_output=True).stdout == b"yes\n"
    scene.destroy(NAME)
    scene.assert_back_to(({}, set()))


def test_a_cluster_of_its_own_goes_even_if_it_cannot_be_entered(scene):
    scene.create(scene.manifest(portableKubeconfig=True))
    scene.cluster.door.admitted.clear()
    scene.destroy(NAME)
    assert scene.in_aws() == {}


@pytest.mark.parametrize("state_is_lost", [False, True])
def test_a_found_cluster_is_left_as_it_was(scene, bivy, proxy, state_is_lost):
    before = scene.add_cluster()
    path = scene.manifest(clusterName=CLUSTER, creationPolicy="never", portableKubeconfig=True)
    proxy.on_call = hook = Crash(1, "after", "apply-secrets")
    hook.run(bivy.argv("create", "-f", path), bivy.env)
    assert hook.call
    proxy.wait_idle()
    if state_is_lost:
        uid = scene.uid()
        scene.lose_state()
        bivy.run(*SWEEP, "--uid", uid, "--delete")
    else:
        scene.destroy(NAME)
    scene.assert_back_to(before)
