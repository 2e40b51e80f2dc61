import signal
from pathlib import Path

import pytest

from harness import wait_until
from local.documents import SLEEPER, phases, remains, resource, write


def hook(name, script, **fields):
    return {"name": name, "command": ["sh", "-c", script], **fields}


def create_with_hooks(bivy, *hooks):
    document = resource("env", {"files": {"log": "precious"}}, hooks={"preDestroy": list(hooks)})
    bivy.run("create", "-f", write(bivy, document))


@pytest.fixture
def pair(bivy):
    bivy.run("create", "-f", write(bivy, resource("base"), resource("top", dependsOn=["base"])))


@pytest.mark.usefixtures("pair")
def test_live_dependents_refuse_it_unless_it_cascades(bivy):
    assert "top" in bivy.run("destroy", "base", expect=2).stderr
    assert phases(bivy) == {"base": "Ready", "top": "Ready"}
    errors = bivy.run("destroy", "base", "--cascade").stderr
    assert errors.index("top: destroyed") < errors.index("base/directory: destroying")
    assert remains(bivy) == []


@pytest.mark.usefixtures("pair")
def test_protection_stands_on_the_protection_of_dependencies(bivy):
    bivy.run("protect", "top", expect=2)
    bivy.run("protect", "base")
    bivy.run("protect", "top")
    bivy.run("unprotect", "base", expect=2)
    bivy.run("destroy", "--all", expect=2)
    bivy.run("unprotect", "top")
    bivy.run("destroy", "--all", expect=2)
    assert phases(bivy) == {"base": "Ready", "top": "Ready"}
    bivy.run("unprotect", "base")
    bivy.run("destroy", "--all")
    assert remains(bivy) == []


def test_labels_choose_what_goes(bivy):
    bivy.run("create", "-f", write(bivy, resource("a")), "--label", "job=1", "--label", "os=x")
    bivy.run("create", "-f", write(bivy, resource("b")), "--label", "job=2", "--label", "os=x")
    bivy.run("destroy", "-l", "job=1", "-l", "os=x")
    assert phases(bivy) == {"b": "Ready"}


def test_a_file_that_no_longer_validates_still_names_what_to_destroy(bivy):
    bivy.run("create", "-f", write(bivy, resource("env")))
    bivy.run("destroy", "-f", write(bivy, resource("env", {"files": "${var.gone}"}, typo=1)))
    assert remains(bivy) == []


def test_it_waits_for_a_finalizer(bivy):
    bivy.run("create", "-f", write(bivy, resource("env")))
    bivy.run("finalizer", "add", "env", "example.com/backup")
    result = bivy.run("destroy", "env", "--timeout", "300ms", expect=3)
    assert "finalizer example.com/backup" in result.stderr
    assert "Blocked" in [c["type"] for c in bivy.json("status", "env")["status"]["conditions"]]
    bivy.run("finalizer", "add", "env", "example.com/late", expect=2)
    bivy.run("create", "-f", "manifest.yaml", expect=2)

    destroyer = bivy.spawn("destroy", "env")
    wait_until(lambda: "example.com/backup" in destroyer.log)
    assert remains(bivy) != []
    bivy.run("finalizer", "remove", "env", "example.com/backup")
    destroyer.finish()
    assert remains(bivy) == []


def test_a_hook_runs_where_create_was_typed_and_sees_the_outputs(bivy):
    create_with_hooks(
        bivy, hook("save", 'cp "$BIVY_ENV_DIRECTORY/log" a; cp ${env.directory}/log b')
    )
    bivy.run("destroy", "env", cwd=bivy.home)
    assert [(bivy.folder / name).read_text() for name in "ab"] == ["precious"] * 2


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 3)])
def test_a_finished_hook_is_not_rerun_and_an_interrupted_one_is(bivy, number, status):
    slow = "echo second >> ran; [ -e go ] || exec sleep 600"
    create_with_hooks(bivy, hook("first", "echo first >> ran"), hook("second", slow))
    ran = bivy.folder / "ran"
    destroyer = bivy.spawn("destroy", "env")
    wait_until(lambda: ran.exists() and "second" in ran.read_text())
    destroyer.send_signal(number)
    destroyer.finish(expect=status)

    (bivy.folder / "go").touch()
    bivy.run("destroy", "env")
    assert ran.read_text().split() == ["first", "second", "second"]


def test_hooks_that_fail_hang_or_are_missing_do_not_stop_it(bivy):
    missing = {"name": "missing", "command": ["./nowhere"]}
    create_with_hooks(bivy, hook("a", "exit 4"), hook("b", "sleep 600", timeout="100ms"), missing)
    errors = bivy.run("destroy", "env").stderr
    for cause in ("exit status 4", "timed out after 100ms", "cannot run ./nowhere"):
        assert cause in errors
    assert remains(bivy) == []


def test_a_blocking_hook_keeps_everything_until_it_succeeds(bivy):
    create_with_hooks(bivy, hook("drain", "test -e go", onError="block"))
    before = remains(bivy)
    assert "hook drain" in bivy.run("destroy", "env", expect=3).stderr
    assert remains(bivy) == before
    (bivy.folder / "go").touch()
    bivy.run("destroy", "env")


def test_resume_gives_up_on_a_destroy_at_its_timeout(bivy):
    create_with_hooks(bivy, hook("endless", "sleep 600", timeout="1h"))
    for command in ("destroy", "env"), ("resume",):
        assert "timed out after 300ms" in bivy.run(*command, "--timeout", "300ms", expect=3).stderr


def test_resume_takes_over_the_dependent_that_it_waits_for(bivy):
    slow = {"preDestroy": [hook("slow", "touch began; [ -e go ] || exec sleep 600")]}
    documents = resource("base"), resource("top", dependsOn=["base"], hooks=slow)
    bivy.run("create", "-f", write(bivy, *documents))
    destroyer = bivy.spawn("destroy", "top")
    wait_until((bivy.folder / "began").exists)
    bivy.run("destroy", "base", "--timeout", "100ms", expect=3)

    resumer = bivy.spawn("resume")
    wait_until(lambda: "top" in resumer.log)
    (bivy.folder / "go").touch()
    destroyer.kill()
    resumer.finish()
    assert remains(bivy) == []


def test_resume_destroys_what_has_expired_unless_it_is_held(bivy):
    documents = [resource(name, ttl="1h") for name in ("held", "due", "later")]
    bivy.run("create", "-f", write(bivy, *documents, resource("top", dependsOn=["due"])))
    bivy.run("protect", "held")
    for name in ("held", "due"):
        bivy.run("extend", name, "--ttl", "1ms")
    wait_until(lambda: bivy.run("resume") and "due" not in phases(bivy))
    assert phases(bivy) == {"held": "Ready", "later": "Ready"}
    bivy.run("unprotect", "held")
    bivy.run("extend", "held", "--ttl", "1h", expect=2)
    bivy.run("resume")
    assert phases(bivy) == {"later": "Ready"}


@pytest.mark.parametrize(
    ("policy", "command"), [("onDeletion", "release"), ("never", "destroy"), ("never", "release")]
)
def test_what_is_released_stays_and_yields_only_to_force(bivy, policy, command):
    document = resource("env", destructionPolicy=policy, metadata={"labels": {"job": "1"}})
    uid = bivy.json("create", "-f", write(bivy, document))[0]["metadata"]["uid"]
    directory = Path(bivy.json("outputs", "env")["directory"])
    bivy.run(command, "env")
    assert phases(bivy) == {}

    sweep = ("sweep", "--provider", "local", "--delete")
    bivy.run(*sweep)
    bivy.run(*sweep, "-l", "job=1")
    bivy.run(*sweep, "--uid", uid, expect=2)
    assert directory.is_dir()
    bivy.run(*sweep, "--uid", uid, "--force")
    assert remains(bivy) == []


def test_a_forced_release_prints_what_it_abandons_and_touches_nothing(bivy):
    bivy.run("create", "-f", write(bivy, resource("env", metadata={"finalizers": ["a.io/b"]})))
    directory = bivy.json("outputs", "env")["directory"]
    bivy.run("destroy", "env", "--timeout", "100ms", expect=3)
    before = remains(bivy)
    assert directory in bivy.run("release", "env", "--force").stdout
    assert phases(bivy) == {}
    assert remains(bivy) == before


def test_sweep_needs_no_usable_store(bivy):
    manifest = write(bivy, resource("env", {"processes": [SLEEPER]}, ttl="never"))
    bivy.run("create", "-f", manifest, "-l", "job=1")
    (bivy.state / "bivy.db").write_bytes(b"rubbish" * 1000)
    for command in (["status"], ["destroy", "env"], ["create", "-f", "manifest.yaml"]):
        assert "bivy sweep" in bivy.run(*command, expect=2).stderr

    [group] = bivy.json("sweep", "--provider", "local")
    assert (group["name"], group["expires"], group["garbage"]) == ("default/env", "never", False)
    bivy.run("sweep", "--provider", "local", "-l", "job=1")
    assert remains(bivy) != []
    bivy.run("sweep", "--provider", "local", "-l", "job=1", "--delete")
    assert remains(bivy) == []
    assert (bivy.state / "bivy.db").read_bytes() == b"rubbish" * 1000


def test_sweep_takes_what_is_live_here_down_the_whole_destroy_path(bivy):
    create_with_hooks(bivy, hook("save", "touch saved"))
    uid = bivy.json("status", "env")["metadata"]["uid"]
    bivy.run("sweep", "--provider", "local", "--uid", uid, "--delete")
    assert (bivy.folder / "saved").exists()
    assert phases(bivy) == {}
    assert remains(bivy) == []


def test_sweep_by_label_takes_all_it_may_and_names_the_rest(bivy):
    bivy.run("create", "-f", write(bivy, resource("a"), resource("c")), "-l", "job=1")
    bivy.run("create", "-f", write(bivy, resource("b", dependsOn=["a"])))
    elsewhere = {"BIVY_LOCAL_ROOT": str(bivy.folder / "other")}
    manifest = write(bivy, resource("d", dependsOn=["c"]))
    bivy.run("create", "-f", manifest, "-l", "job=1", env=elsewhere)

    sweep = ("sweep", "--provider", "local", "-l", "job=1", "--delete")
    bivy.run(*sweep, "-n", "another")
    assert len(phases(bivy)) == 4
    assert "default/a" in bivy.run(*sweep, expect=3).stderr
    assert phases(bivy) == {"a": "Ready", "b": "Ready"}
