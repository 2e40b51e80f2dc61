"""`bivy run`: what its command gets, and who cleans up when it dies."""

import itertools
import re
import time

import pytest

from aws.scene import EXAMPLE, EXPIRES
from harness import timestamp, wait_until

HEARTBEAT = 9
GRACE = 4  # ten settle windows


@pytest.fixture
def start_run(scene, bivy):
    def start(*flags):
        """Returns once the command runs. That lasts until its input is closed."""
        command = ("sh", "-c", "echo started; exec cat")
        process = bivy.spawn("run", "-f", scene.manifest(), *flags, "--", *command)
        scene.wait_for(process, lambda: "started" in process.output)
        return process

    return start


def test_the_command_gets_the_outputs_and_decides_the_status(scene, bivy):
    script = 'echo "$BIVY_CLUSTER_CLUSTER_NAME"; cat "$KUBECONFIG"; exit 7'
    result = bivy.run("run", "-f", EXAMPLE, "--", "sh", "-c", script, expect=7)
    name, _, kubeconfig = result.stdout.partition("\n")
    assert name == scene.accepted("CreateCluster")[0].params["name"]
    assert "kind: Config" in kubeconfig
    scene.assert_empty()
    wait_until(lambda: not bivy.guardian_pids())


def test_a_leftover_outranks_the_status_of_the_command(scene, bivy, proxy):
    proxy.configure(denied=["ec2:DeleteVpc"])
    result = bivy.run("run", "-f", scene.manifest(), "--", "true", expect=123)
    assert scene.only("vpc").id in result.stderr


def test_a_failed_create_runs_no_command(scene, bivy, proxy):
    proxy.configure(denied=["eks:CreateCluster"])
    assert bivy.run("run", "-f", scene.manifest(), "--", "echo", "ran", expect=125).stdout == ""
    scene.assert_empty()


def test_the_guardian_destroys_what_a_killed_run_made(scene, bivy, start_run):
    process = start_run()
    (document,) = bivy.json("status", "-A")
    namespace = document["metadata"]["namespace"]
    assert re.fullmatch(r"run-\w+", namespace)
    assert scene.tag_values("bivy.dev/name") == {f"{namespace}/cluster"}
    assert len(bivy.guardian_pids()) == 1
    process.kill()
    wait_until(lambda: not bivy.guardian_pids())
    scene.assert_empty()


def test_a_heartbeat_keeps_sweeps_away_for_as_long_as_it_beats(scene, bivy, proxy, start_run):
    process = start_run("--heartbeat", f"{HEARTBEAT}s")
    items = scene.account.inventory()
    first_expiry = max(map(timestamp, scene.tag_values(EXPIRES)))
    assert first_expiry <= time.time() + HEARTBEAT + 1

    def sweep_until(predicate):
        def sweep():
            began = time.time()
            scene.sweep("--delete", "--state=elsewhere")
            return predicate(began)

        wait_until(sweep)

    sweep_until(lambda began: began > first_expiry + GRACE)
    scene.sweep("--delete")
    scene.sweep("-l", "job=another", "--delete")
    assert proxy.find("Delete*") == []
    assert scene.account.inventory() == items

    # A slow machine stretches some beats, so only the shortest is judged.
    beats = sorted({timestamp(call.params["tags"][EXPIRES]) for call in proxy.find("TagResource")})
    assert min(later - beat for beat, later in itertools.pairwise(beats)) <= HEARTBEAT / 3 + 1

    bivy.kill_guardians()
    scene.kill(process)
    sweep_until(lambda _: not scene.account.inventory())
