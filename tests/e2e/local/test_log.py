"""What a CI job gets from bivy: the log, its summary, a JUnit file, retries and artifacts."""

import json
import re
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import pytest

from harness import wait_until
from local.documents import BROKEN, SLEEPER, remains, resource, write


def run(bivy, document, *words, expect=0):
    return bivy.run("run", "-f", write(bivy, document), "--junit=run.xml", *words, expect=expect)


def verdicts(bivy):
    """For each case, the tag and message of what it holds."""
    cases = ElementTree.parse(bivy.folder / "run.xml").iter("testcase")
    return {case.get("name"): [(each.tag, each.get("message")) for each in case] for case in cases}


def tags(bivy):
    return {name: [tag for tag, _ in held] for name, held in verdicts(bivy).items()}


def works_at_try(number):
    script = f'echo >> "$0"; [ "$(wc -l < "$0")" -ge {number} ]'
    return {"postCreate": [{"name": "flaky", "command": ["sh", "-c", script, "tries"]}]}


def test_piped_progress_has_times(bivy):
    lines = bivy.run("create", "-f", write(bivy, resource("env"))).stderr.splitlines()
    events = [line for line in lines if "env" in line.partition(": ")[0]]
    assert len(events) == 4
    assert all(re.match(r"\[\d\d:\d\d\] env", line) for line in events)
    assert [bool(re.search(r" \([\d.]+m?s\)$", line)) for line in events] == [
        False,
        False,
        True,
        True,
    ]


def test_a_failed_create_ends_with_its_first_cause(bivy):
    documents = resource("base", {"processes": [BROKEN]}), resource("top", dependsOn=["base"])
    log = bivy.run("create", "-f", write(bivy, *documents), expect=1).stderr
    headline, cause, left, advice = log.splitlines()[-4:]
    assert headline.startswith("bivy create: failed after ")
    assert re.match(r"  cause:   base: process/broken: .*no luck", cause)
    assert left == "  left:    nothing"
    assert "process/broken" in bivy.run(*advice.partition("#")[0].split()[2:]).stdout


def test_the_summary_does_not_call_what_was_released_nothing(bivy):
    log = run(bivy, resource("env", destructionPolicy="never"), "--", "true").stderr
    assert "  left:    env, which is released" in log.splitlines()


def test_the_summary_is_one_object_in_a_json_log(bivy):
    manifest = write(bivy, resource("env", {"processes": [BROKEN]}, onFailure="keep"))
    log = bivy.run("create", "-f", manifest, "--log-format=json", expect=3).stderr
    last = json.loads(log.splitlines()[-1])
    assert (last["event"], last["level"]) == ("Summary", "error")
    assert "no luck" in last["cause"]
    assert last["left"] == "2 parts of env"
    assert last["next"][0].startswith("bivy destroy env")


def test_junit_tells_a_broken_test_from_a_broken_cloud(bivy):
    run(bivy, resource("env"), "--", "true")
    assert tags(bivy) == {"create": [], "test": [], "destroy": []}

    log = run(bivy, resource("env"), "--", "sh", "-c", "exit 7", expect=7).stderr
    assert verdicts(bivy) == {
        "create": [],
        "test": [("failure", "sh exited with status 7")],
        "destroy": [],
    }
    assert "  cause:   sh exited with status 7" in log.splitlines()[-6:]

    noisy = BROKEN | {"command": ["sh", "-c", r"printf '<&\033\377 no luck'; exit 7"]}
    run(bivy, resource("env", {"processes": [noisy]}), "--", "true", expect=125)
    assert tags(bivy) == {"create": ["error"], "test": ["skipped"], "destroy": []}
    assert "no luck" in verdicts(bivy)["create"][0][1]

    run(bivy, resource("env"), "--", "./missing", expect=125)
    assert tags(bivy) == {"create": [], "test": ["error"], "destroy": []}

    run(bivy, resource("env", {"proceses": []}), "--", "true", expect=125)
    assert tags(bivy) == {"create": ["error"], "test": ["skipped"], "destroy": ["skipped"]}


def test_junit_is_whole_at_every_moment(bivy):
    def copy(name):
        return [{"name": "copy", "command": ["cp", "run.xml", name]}]

    hooks = {"postCreate": copy("create"), "preDestroy": copy("destroy")}
    run(bivy, resource("env", hooks=hooks), "--", "cp", "run.xml", "test")
    for step in "create", "test", "destroy":
        (bivy.folder / step).replace(bivy.folder / "run.xml")
        assert [name for name, held in tags(bivy).items() if held == ["error"]] == [step]


@pytest.mark.parametrize("flag", ["--junit=file/run.xml", "--artifacts=file/logs"])
def test_a_path_that_cannot_be_written_is_refused_first(bivy, flag):
    bivy.write("", "file")
    bivy.run("run", "-f", write(bivy, resource("env")), flag, "--", "true", expect=125)
    assert not bivy.root.exists()


def test_a_retry_follows_a_full_rollback(bivy):
    document = resource("env", {"processes": [SLEEPER]}, hooks=works_at_try(3))
    words = "run", "-f", "-", "--junit=run.xml", "--retries=2", "--", "bivy", "list", "-o", "json"
    done = bivy.run(*words, input=json.dumps(document))
    assert len(json.loads(done.stdout)) == 1
    assert "retry 2 of 2" in done.stderr
    assert "cause:" not in done.stderr
    assert tags(bivy) == {"create": [], "test": [], "destroy": []}
    assert remains(bivy) == []


@pytest.mark.parametrize(
    ("spec", "command", "status", "tries"),
    [
        ({"hooks": works_at_try(9)}, "true", 125, 3),
        ({"hooks": works_at_try(1)}, "false", 1, 1),
        ({"hooks": works_at_try(9), "onFailure": "keep"}, "true", 123, 1),
    ],
    ids=["they run out", "a test is not retried", "nor is what has left something"],
)
def test_the_limits_of_retries(bivy, spec, command, status, tries):
    run(bivy, resource("env", **spec), "--retries=2", "--", command, expect=status)
    assert len((bivy.folder / "tries").read_text()) == tries


def test_a_create_that_someone_destroys_is_not_retried(bivy):
    wait = {"name": "wait", "command": ["sh", "-c", "echo >> tries; exec sleep 600"]}
    manifest = write(bivy, resource("env", hooks={"postCreate": [wait]}))
    process = bivy.spawn("run", "-f", manifest, "--retries=2", "--", "true")
    wait_until((bivy.folder / "tries").exists)
    bivy.run("destroy", "--all", "-A")
    assert "retry 1" not in process.finish(125).stderr
    assert remains(bivy) == []


def test_a_hook_cleans_up_even_without_a_folder_for_artifacts(bivy):
    hooks = {"preDestroy": [{"name": "clean", "command": ["touch", "ran"], "onError": "block"}]}
    bivy.run("create", "-f", write(bivy, resource("env", hooks=hooks)))
    bivy.run("destroy", "env", env={"BIVY_ARTIFACTS": str(bivy.write("", "file") / "logs")})
    assert (bivy.folder / "ran").exists()


@pytest.mark.parametrize("flags", [[], ["--artifacts=out/logs"]])
def test_the_hooks_and_the_command_share_a_folder_for_artifacts(bivy, flags):
    def leave(name):
        return ["sh", "-c", f'cd / && touch "$BIVY_ARTIFACTS/{name}"']

    hooks = {
        when: [{"name": when.lower(), "command": leave(when)}]
        for when in ("postCreate", "preDestroy")
    }
    log = run(bivy, resource("env", hooks=hooks), *flags, "--", *leave("test")).stderr
    folder = Path(re.search(r"the artifacts are in (.*)", log)[1])
    assert {each.name for each in folder.iterdir()} == {"postCreate", "preDestroy", "test"}
    assert folder.is_relative_to(bivy.folder / "out" if flags else bivy.state)


def test_a_folder_that_nobody_used_is_not_left(bivy):
    hooks = {"postCreate": [{"name": "look", "command": ["sh", "-c", 'test -d "$BIVY_ARTIFACTS"']}]}
    assert "artifacts" not in run(bivy, resource("env", hooks=hooks), "--", "true").stderr.replace(
        str(bivy.folder), ""
    )
    bivy.run("create", "-f", "manifest.yaml")
    bivy.run("destroy", "env")
    assert list(bivy.state.glob("*.artifacts")) == []
