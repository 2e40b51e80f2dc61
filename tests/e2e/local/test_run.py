import signal

import pytest

from harness import wait_until
from local.documents import BROKEN, gated, phases, remains, resource, start_run, write


def test_the_command_gets_the_outputs_and_gives_its_status(bivy):
    manifest = write(bivy, resource("my-env", {"files": {"a": "text"}}))
    script = 'cat "$BIVY_MY_ENV_DIRECTORY/a" -; echo "$@"; bivy outputs my-env >&2 && exit 9'
    command = ("sh", "-c", script, "sh", "-v", "--help", "status")
    result = bivy.run("run", "-f", manifest, "--", *command, input=" in ", expect=9)
    assert result.stdout == "text in -v --help status\n"
    assert remains(bivy) == []
    wait_until(lambda: not bivy.guardian_pids())


def test_what_the_command_creates_goes_too(bivy):
    inner = write(bivy, resource("inner"), name="inner.yaml")
    bivy.run("run", "-f", write(bivy, resource("env")), "--", "bivy", "create", "-f", inner)
    assert remains(bivy) == []


@pytest.mark.parametrize(
    ("config", "command"),
    [({"processes": [BROKEN]}, "touch"), ({"typo": 1}, "touch"), ({}, "./nowhere")],
)
def test_its_own_failure_is_125(bivy, config, command):
    bivy.run("run", "-f", write(bivy, resource("env", config)), "--", command, "ran", expect=125)
    assert not (bivy.folder / "ran").exists()
    assert remains(bivy) == []


@pytest.mark.parametrize(
    ("policy", "command", "status", "kept"),
    [
        ("onTestSuccess", "true", 0, {}),
        ("onTestSuccess", "false", 123, {"base": "Ready", "env": "Ready"}),
        ("onTestCompletion", "false", 1, {}),
    ],
)
def test_the_policy_decides_what_a_result_keeps(bivy, policy, command, status, kept):
    env = resource("env", dependsOn=["base"], destructionPolicy=policy)
    manifest = write(bivy, resource("base"), env, resource("other"))
    bivy.run("run", "-f", manifest, "--heartbeat", "1m", "--", command, expect=status)
    bivy.run("resume")
    assert phases(bivy) == kept
    for document in bivy.json("status", "-A"):
        assert document["spec"]["ttl"] == "6h"
        assert document["status"]["expires"][:13] > document["status"]["startedAt"][:13]


def test_a_signal_is_passed_on(bivy):
    script = "trap 'exit 42' TERM; touch running; while :; do sleep 0.02; done"
    process = start_run(bivy, script=script)
    process.terminate()
    process.finish(expect=42)
    assert remains(bivy) == []


def test_the_guardian_cleans_up_after_sigkill(bivy):
    start_run(bivy).kill()
    wait_until(lambda: not bivy.guardian_pids())
    assert remains(bivy) == []
    assert phases(bivy) == {}


def test_the_guardian_cleans_up_a_half_made_environment(bivy, gate):
    process = bivy.spawn("run", "-f", write(bivy, resource("env", gated(gate))), "--", "true")
    wait_until(gate.with_suffix(".started").exists)
    process.kill()
    wait_until(lambda: not bivy.guardian_pids())
    assert remains(bivy) == []


def test_resume_destroys_a_dead_run_and_not_a_live_one(bivy):
    process = start_run(bivy)
    bivy.run("resume")
    assert phases(bivy) == {"env": "Ready"}
    bivy.kill_guardians()
    process.kill()
    process.finish(expect=-signal.SIGKILL)
    assert remains(bivy) != []
    bivy.run("resume")
    assert remains(bivy) == []


def test_a_heartbeat_rolls_the_expiry_in_the_marks(bivy):
    start_run(bivy, "--heartbeat", "6s")
    elsewhere = {"BIVY_STATE": str(bivy.folder / "elsewhere")}

    def expiry():
        return bivy.json("sweep", "--provider", "local", env=elsewhere)[0]["expires"]

    first = expiry()
    wait_until(lambda: expiry() > first)
    bivy.kill_guardians()


def test_the_expiry_stops_the_command(bivy):
    script = "touch running; bivy extend env --ttl 1ms; exec sleep 600"
    assert "expired" in start_run(bivy, script=script).finish(expect=125).stderr
    assert remains(bivy) == []


def test_an_expiry_that_another_process_enforces_stops_the_command_too(bivy):
    wait = "until bivy resume; bivy status env | grep -q Destroyed; do :; done"
    script = f"touch running; bivy extend env --ttl 1ms; {wait}; exec sleep 600"
    start_run(bivy, script=script).finish(expect=125)


def test_what_the_command_creates_shares_the_safety_nets(bivy):
    write(bivy, resource("inner"), name="inner.yaml")
    script = "bivy destroy env; bivy create -f inner.yaml; touch running; exec sleep 600"
    process = start_run(bivy, "--heartbeat", "1m", "-l", "job=7", script=script)
    [group] = bivy.json("sweep", "--provider", "local")
    assert group["labels"] == {"job": "7"}
    assert group["expires"] != "never"
    process.kill()
    wait_until(lambda: not bivy.guardian_pids())
    assert remains(bivy) == []
