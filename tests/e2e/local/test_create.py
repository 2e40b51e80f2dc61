import http.client
import signal
from datetime import UTC, datetime
from pathlib import Path

from harness import EXAMPLES, wait_until
from local.documents import BROKEN, SLEEPER, gated, phases, remains, resource, write


def start_gated(bivy, gate, *documents):
    manifest = write(bivy, *(documents or [resource("env", gated(gate))]))
    process = bivy.spawn("create", "-f", manifest)
    wait_until(gate.with_suffix(".started").exists)
    return manifest, process


def test_the_example_serves_its_page_and_goes_without_trace(bivy):
    bivy.run("create", "-f", EXAMPLES / "local.yaml")
    connection = http.client.HTTPConnection("127.0.0.1", bivy.json("outputs", "web")["httpPort"])
    connection.request("GET", "/")
    assert connection.getresponse().read() == b"hello"

    bivy.run("destroy", "-f", EXAMPLES / "local.yaml")
    assert remains(bivy) == []
    assert bivy.json("status") == []
    assert bivy.json("status", "web")["status"]["phase"] == "Destroyed"
    assert "already destroyed" in bivy.run("destroy", "web").stderr


def test_resume_finishes_a_killed_create_and_what_it_had_not_started(bivy, gate):
    documents = resource("env", gated(gate)), resource("next", dependsOn=["env"])
    _, process = start_gated(bivy, gate, *documents)
    process.kill()
    process.wait()
    assert phases(bivy) == {"env": "Creating", "next": "Pending"}

    gate.touch()
    bivy.run("resume")
    assert phases(bivy) == {"env": "Ready", "next": "Ready"}
    assert gate.with_suffix(".started").read_text() == "\n"


def test_a_second_create_waits_for_the_first(bivy, gate):
    manifest, first = start_gated(bivy, gate)
    second = bivy.spawn("create", "-f", manifest)
    wait_until(lambda: "waiting for another bivy process" in second.log)
    gate.touch()
    first.finish()
    second.finish()
    assert gate.with_suffix(".started").read_text() == "\n"


def test_creates_that_race_for_a_new_store_make_one_environment(bivy):
    manifest = write(bivy, resource("env", {"processes": [SLEEPER]}))
    for process in [bivy.spawn("create", "-f", manifest) for _ in range(6)]:
        process.finish()
    assert len([path for path in bivy.root.iterdir() if path.is_dir()]) == 1


def test_destroy_during_create_wins(bivy, gate):
    _, creator = start_gated(bivy, gate)
    bivy.run("destroy", "env")
    assert remains(bivy) == []
    assert "destroyed while it was being created" in creator.finish(expect=1).stderr


def test_an_interrupt_rolls_back(bivy, gate):
    documents = resource("base"), resource("env", gated(gate), dependsOn=["base"])
    _, process = start_gated(bivy, gate, *documents, resource("last", dependsOn=["env"]))
    process.send_signal(signal.SIGINT)
    process.finish(expect=1)
    assert remains(bivy) == []
    assert phases(bivy) == {}


def test_a_failure_says_why_and_rolls_the_batch_back(bivy):
    manifest = write(bivy, resource("good"), resource("bad", {"processes": [BROKEN]}))
    assert "no luck" in bivy.run("create", "-f", manifest, expect=1).stderr
    assert remains(bivy) == []


def test_a_kept_failure_is_named_and_resumed_with_a_corrected_file(bivy):
    manifest = write(bivy, resource("env", {"processes": [BROKEN]}))
    result = bivy.run("create", "-f", manifest, "--keep-on-failure", expect=3)
    directory = bivy.json("outputs", "env")["directory"]
    assert directory in result.stderr
    bivy.run("resume")
    assert phases(bivy) == {"env": "Failed"}

    bivy.run("create", "-f", write(bivy, resource("env", {"processes": [SLEEPER]})))
    assert bivy.json("outputs", "env")["directory"] == directory


def test_a_ready_part_is_changed_only_with_replace(bivy):
    bivy.run("create", "-f", write(bivy, resource("env", {"files": {"a": "1", "b": "1"}})))
    directory = Path(bivy.json("outputs", "env")["directory"])
    changed = write(bivy, resource("env", {"files": {"a": "2", "c": "2"}}))

    plan = {part["key"]: part["change"] for part in bivy.json("plan", "-f", changed)[0]["parts"]}
    assert plan == {
        "directory": "keep",
        "file/a": "replace",
        "file/b": "remove",
        "file/c": "create",
    }
    assert "--replace" in bivy.run("create", "-f", changed, expect=2).stderr
    assert {path.name: path.read_text() for path in directory.iterdir()} == {"a": "1", "b": "1"}
    bivy.run("create", "-f", changed, "--replace")
    assert {path.name: path.read_text() for path in directory.iterdir()} == {"a": "2", "c": "2"}


def test_conflicting_resources_are_never_alive_together(bivy):
    first = write(bivy, resource("a", conflictsWith=["b"]), name="a.yaml")
    second = write(bivy, resource("b"), name="b.yaml")
    bivy.run("create", "-f", first, "-f", second, expect=2)
    bivy.run("create", "-f", first)
    assert 'conflicts with "a"' in bivy.run("create", "-f", second, expect=2).stderr
    bivy.run("destroy", "a")
    bivy.run("create", "-f", second)
    bivy.run("create", "-f", first, expect=2)


def test_a_reference_reaches_a_resource_of_an_earlier_command(bivy):
    bivy.run("create", "-f", write(bivy, resource("a")))
    files = {"from": "${a.directory} ${self.name} ${self.uid} ${var.v} $${a.directory}"}
    document = write(bivy, resource("b", {"files": files}, vars={"v": "default"}))
    bivy.run("create", "-f", "-", "--var", "v=${a.directory}", input=document.read_text())
    a, b = (bivy.json("outputs", name)["directory"] for name in "ab")
    uid = bivy.json("status", "b")["metadata"]["uid"]
    assert Path(b, "from").read_text() == f"{a} b {uid} ${{a.directory}} ${{a.directory}}"


def test_an_expired_life_is_destroyed_before_the_name_is_used_again(bivy):
    manifest = write(bivy, resource("env", ttl="1h"))
    old = bivy.json("create", "-f", manifest)[0]["metadata"]["uid"]
    expires = bivy.json("extend", "env", "--ttl", "1ms")[0]["status"]["expires"]
    wait_until(lambda: datetime.now(UTC) > datetime.fromisoformat(expires))
    assert bivy.json("create", "-f", manifest)[0]["metadata"]["uid"] != old
    assert not [entry for entry in remains(bivy) if old[:12] in entry]


def test_one_name_in_two_namespaces_is_two_resources(bivy):
    manifest = write(bivy, resource("env"))
    bivy.run("-n", "one", "create", "-f", manifest)
    bivy.run("create", "-f", manifest, "-n", "two")
    kept = bivy.json("outputs", "env", "-n", "two")["directory"]
    bivy.run("destroy", "-A", "env", expect=2)
    bivy.run("destroy", "-n", "one", "--all")
    assert [str(path) for path in bivy.root.iterdir() if path.is_dir()] == [kept]


def test_a_resume_keeps_the_ttl_and_labels_of_earlier_flags(bivy):
    manifest = write(bivy, resource("env", ttl="1ms"))
    [first] = bivy.json("create", "-f", manifest, "--ttl", "8h", "--label", "job=1")
    [again] = bivy.json("create", "-f", manifest, "--label", "try=2")
    assert again["status"]["expires"] == first["status"]["expires"]
    assert bivy.json("sweep", "--provider", "local")[0]["labels"] == {"job": "1", "try": "2"}
    assert "over already" in bivy.run("create", "-f", manifest, "--ttl", "1ms", expect=2).stderr


def test_what_was_ready_before_is_no_remnant_of_a_failure(bivy):
    old = resource("old", onFailure="keep")
    bivy.run("create", "-f", write(bivy, old))
    bivy.run("create", "-f", write(bivy, old, resource("bad", {"processes": [BROKEN]})), expect=1)
    assert phases(bivy) == {"old": "Ready"}


def test_it_waits_for_a_dependency_that_another_process_is_making(bivy, gate):
    _, other = start_gated(bivy, gate)
    manifest = write(bivy, resource("top", dependsOn=["env"]), name="top.yaml")
    assert "timed out" in bivy.run("create", "-f", manifest, "--timeout", "200ms", expect=1).stderr
    waiter = bivy.spawn("create", "-f", manifest)
    wait_until(lambda: 'for "env"' in waiter.log)
    gate.touch()
    other.finish()
    waiter.finish()


def test_resume_starts_the_dependents_once_their_kept_dependency_is_mended(bivy):
    broken = resource("base", {"processes": [BROKEN]}, onFailure="keep")
    above = resource("middle", dependsOn=["base"]), resource("top", dependsOn=["middle"])
    bivy.run("create", "-f", write(bivy, broken, *above), expect=3)
    assert "nothing to resume" in bivy.run("resume").stderr
    bivy.run("create", "-f", write(bivy, resource("base")))
    bivy.run("resume")
    assert phases(bivy) == {"base": "Ready", "middle": "Ready", "top": "Ready"}
