"""Nothing lives for ever by accident."""

import time

import pytest

from harness import wait_until
from local.documents import elsewhere, group_of, lifetime, phases, remains, resource, write


@pytest.mark.parametrize(
    ("spec", "flags", "hours"),
    [
        ({}, (), 24),
        ({"protected": True}, (), 24),
        ({"ttl": "2h"}, (), 2),
        ({"ttl": "never"}, (), None),
        ({"ttl": "2h"}, ("--ttl", "never"), None),
        ({"ttl": "never"}, ("--ttl", "3h"), 3),
        ({"destructionPolicy": "never"}, (), None),
        ({"destructionPolicy": "never"}, ("--ttl", "never"), None),
    ],
)
def test_a_new_resource_lives_a_day_unless_it_says_otherwise(bivy, spec, flags, hours):
    bivy.run("create", "-f", write(bivy, resource("env", **spec)), *flags)
    assert lifetime(bivy, "env") == hours


def test_create_ends_with_the_expiry_and_a_command_that_extends_it(bivy):
    documents = resource("base"), resource("top", ttl="3d", dependsOn=["base"])
    *_, top, _, first, advice, _ = bivy.run(
        "create", "-f", write(bivy, *documents), "-n", "a"
    ).stderr.splitlines()
    expires = group_of(bivy, "base")["expires"]
    assert first == f"  expires: {expires}, in 1d"
    assert top == f"top expires: {expires}, in 1d, with what it depends on"
    bivy.run(*advice.partition("#")[0].split()[2:])
    assert lifetime(bivy, "top") == 48


@pytest.mark.parametrize(
    ("first", "hours"), [({"ttl": "never"}, None), ({"ttl": "2h"}, 2), ({}, 24)]
)
def test_the_default_is_for_a_new_uid_only(bivy, first, hours):
    bivy.run("create", "-f", write(bivy, resource("env", **first)))
    bivy.run("create", "-f", write(bivy, resource("env")))
    bivy.run("resume")
    assert lifetime(bivy, "env") == hours


def test_an_extension_outlasts_another_create(bivy):
    manifest = write(bivy, resource("env"))
    bivy.run("create", "-f", manifest)
    for ttl, hours in ("3d", 72), ("never", None):
        bivy.run("extend", "env", "--ttl", ttl)
        bivy.run("create", "-f", manifest)
        assert lifetime(bivy, "env") == pytest.approx(hours, abs=0.05)


def test_a_ttl_flag_is_refused_beside_the_policy_never(bivy):
    manifest = write(bivy, resource("env", destructionPolicy="never"))
    error = bivy.run("create", "-f", manifest, "--ttl", "1h", expect=2).stderr
    assert "spec.destructionPolicy: never takes no ttl" in error
    assert remains(bivy) == []


@pytest.mark.parametrize("enforcer", [("resume",), ("sweep", "--provider", "local", "--delete")])
@pytest.mark.parametrize("asked_before", [False, True])
def test_a_finalizer_does_not_outlast_the_expiry(bivy, enforcer, asked_before):
    document = resource("env", metadata={"finalizers": ["example.com/logs"]})
    bivy.run("create", "-f", write(bivy, document))
    bivy.run("extend", "env", "--ttl", "3s" if asked_before else "1ms")
    if asked_before:
        bivy.run("destroy", "env", "--timeout", "100ms", expect=None)
    wait_until(lambda: group_of(bivy, "env")["garbage"] if remains(bivy) else True)
    bivy.run(*enforcer, "--timeout", "10s")
    assert remains(bivy) == []
    assert "without the finalizers example.com/logs" in bivy.run("events", "env").stdout


def test_a_finalizer_has_five_settle_windows_after_the_expiry(bivy):
    document = resource("env", metadata={"finalizers": ["example.com/logs"]})
    bivy.run("create", "-f", write(bivy, document))
    bivy.run("extend", "env", "--ttl", "1ms")
    wait_until(lambda: group_of(bivy, "env")["garbage"])
    error = bivy.run("resume", "--settle", "1m", "--timeout", "200ms", expect=3).stderr
    assert "finalizer example.com/logs" in error
    assert remains(bivy) != []


def test_only_the_flag_narrows_sweep_and_resume(bivy):
    for space in "a", "b":
        bivy.run("create", "-f", write(bivy, resource(space)), "-n", space)
        bivy.run("extend", f"{space}/{space}", "--ttl", "1ms")
    wait_until(lambda: group_of(bivy, "b")["garbage"])
    bivy.env["BIVY_NAMESPACE"] = "other"
    assert len(bivy.json("sweep", "--provider", "local")) == 2
    assert len(bivy.json("sweep", "--provider", "local", "-n", "a")) == 1
    bivy.run("resume", "-n", "a")
    assert phases(bivy) == {"b": "Ready"}
    bivy.run("resume")
    assert remains(bivy) == []


@pytest.mark.parametrize("killed", [False, True])
def test_the_heartbeat_goes_on_while_a_hook_runs(bivy, gate, killed):
    wait = 'touch "$0.started"; until [ -e "$0" ]; do sleep 0.02; done'
    hooks = {"preDestroy": [{"name": "logs", "command": ["sh", "-c", wait, str(gate)]}]}
    manifest = write(bivy, resource("env", hooks=hooks))
    script = "touch running; exec sleep 600" if killed else "true"
    process = bivy.spawn("run", "-f", manifest, "--heartbeat", "3s", "--", "sh", "-c", script)
    if killed:
        wait_until((bivy.folder / "running").exists)
        process.kill()
    wait_until(gate.with_suffix(".started").exists)

    directory = bivy.root / bivy.json("outputs", "-A", "env")["directory"]
    end = time.monotonic() + 5
    while time.monotonic() < end:
        bivy.run(
            "sweep", "--provider", "local", "--delete", "--settle", "100ms", env=elsewhere(bivy)
        )
        assert directory.exists()
        time.sleep(0.2)
    gate.touch()
    wait_until(lambda: not remains(bivy))
