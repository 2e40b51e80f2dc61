"""Ways into an environment that exists: exec, kubeconfig, and what a failed run keeps."""

import shlex
import signal
import time
from pathlib import Path

import pytest

from harness import timestamp, wait_until
from local.documents import group_of, phases, remains, resource, start_run, write


@pytest.fixture
def pair(bivy):
    documents = resource("base"), resource("top", dependsOn=["base"]), resource("other")
    bivy.run("create", "-f", write(bivy, *documents))


def variables(bivy, *words):
    lines = bivy.run("exec", *words, "--", "env").stdout.splitlines()
    return dict(line.split("=", 1) for line in lines if line.startswith("BIVY_"))


def test_exec_gives_the_outputs_of_the_named_and_their_dependencies(bivy, pair):
    given = variables(bivy, "top")
    assert given["BIVY_BASE_DIRECTORY"] == bivy.json("outputs", "base", "directory")
    assert given["BIVY_NAMESPACE"] == "default"
    assert {"BIVY_TOP_DIRECTORY", "BIVY_OTHER_DIRECTORY"} & set(given) == {"BIVY_TOP_DIRECTORY"}
    assert "BIVY_OTHER_DIRECTORY" in variables(bivy)


def test_exec_exits_with_the_commands_status_or_125(bivy, pair):
    assert (
        bivy.run("exec", "top", "--", "sh", "-c", "cat; exit 7", input="a", expect=7).stdout == "a"
    )
    for words, cause in (
        (("tpo", "--", "true"), 'did you mean "top"'),
        (("top", "--", "no-such-program"), "no-such-program"),
        (("top",), "needs a command"),
        (("-n", "empty", "--", "true"), "nothing is alive"),
    ):
        assert cause in bivy.run("exec", *words, expect=125).stderr
    assert len(phases(bivy)) == 3


def test_exec_passes_a_signal_on(bivy, pair):
    script = "trap 'exit 9' TERM; touch running; while :; do sleep 0.05; done"
    process = bivy.spawn("exec", "top", "--", "sh", "-c", script)
    wait_until((bivy.folder / "running").exists)
    process.send_signal(signal.SIGTERM)
    process.finish(expect=9)


def test_kubeconfig_needs_a_resource_that_has_one(bivy, pair):
    assert "has no kubeconfig" in bivy.run("kubeconfig", "top", "--merge", expect=2).stderr
    assert not Path(bivy.home, ".kube").exists()


def test_status_selects_by_labels(bivy):
    for name, job in ("a", 1), ("b", 2):
        bivy.run("create", "-f", write(bivy, resource(name)), "-n", name, "-l", f"job={job}")
    assert [each["metadata"]["name"] for each in bivy.json("status", "-A", "-l", "job=2")] == ["b"]
    assert bivy.json("status", "-n", "a", "-l", "job=2") == []
    bivy.run("status", "a/a", "-l", "job=1", expect=2)


def test_a_failed_run_is_kept_for_that_long_and_its_hints_work(bivy):
    manifest = write(bivy, resource("base"), resource("top", dependsOn=["base"]))
    flags = "--keep-failed=9h", "--heartbeat=1h"
    began = time.time()
    log = bivy.run("run", "-f", manifest, *flags, "--", "sh", "-c", "exit 7", expect=7).stderr
    wait_until(lambda: not bivy.guardian_pids())
    bivy.run("resume")
    for name in "base", "top":
        assert began <= timestamp(group_of(bivy, name)["expires"]) - 9 * 3600 <= time.time() + 1

    enter, destroy = (shlex.split(line, comments=True)[2:] for line in log.splitlines()[-2:])
    assert bivy.run(*enter, input='echo "$BIVY_TOP_DIRECTORY"').stdout.startswith(str(bivy.root))
    bivy.run(*destroy)
    assert remains(bivy) == []


def test_a_run_that_passes_or_is_cancelled_is_not_kept(bivy):
    bivy.run("run", "-f", write(bivy, resource("web")), "--keep-failed=1h", "--", "true")
    run = start_run(bivy, "--keep-failed=1h")
    run.terminate()
    run.finish(expect=128 + signal.SIGTERM)
    assert remains(bivy) == []
