"""A record in a bucket is someone else's input."""

import json
import zlib

import pytest

from aws.scene import NAME, Scene
from harness import wait_until
from local.documents import SLEEPER, gated, phases, remains, resource, write
from local.scripted import lines, scripted


@pytest.fixture
def scene(bivy, proxy, account):
    return Scene(bivy, proxy, account)


def hooked(scene, **hook):
    command = ["touch", str(scene.bivy.folder / "hooked")]
    spec = {"hooks": {"preDestroy": [{"name": "logs", "command": command, **hook}]}}
    scene.create(scene.manifest(spec=spec))
    return scene.bivy.folder / "hooked"


def tamper(bucket, change):
    key = f"{bucket.prefix}/namespaces/default"
    state = json.loads(zlib.decompress(bucket.minio.read(key)))
    change(state["entries"][0])
    bucket.minio.write(key, zlib.compress(json.dumps(state).encode()))


def test_a_hook_runs_where_it_was_written_even_after_others_have_edited_the_record(bivy, scene):
    ran = hooked(scene)
    home = bivy.env["HOME"]
    bivy.move()
    bivy.run("extend", NAME, "--ttl", "5h")
    scene.assert_destroys(env={"HOME": home})
    assert ran.exists()


def test_elsewhere_it_is_skipped_with_a_warning(bivy, scene):
    ran = hooked(scene)
    bivy.move()
    assert "warning: hook logs is skipped" in scene.assert_destroys().stderr
    assert not ran.exists()


def test_one_that_must_succeed_blocks_until_it_is_allowed(bivy, scene):
    ran = hooked(scene, onError="block")
    items = scene.account.inventory()
    bivy.move()
    assert "--allow hooks" in bivy.run("destroy", NAME, "--allow=local", expect=3).stderr
    assert "Blocked" in bivy.run("status").stdout
    assert (scene.account.inventory(), ran.exists()) == (items, False)
    bivy.run("destroy", NAME, "--allow", "hooks")
    assert (scene.account.inventory(), ran.exists()) == (set(), True)


@pytest.mark.parametrize(
    "change",
    [
        lambda entry: entry["requests"].update(directory="/"),
        lambda entry: entry["requests"].update(manifestDirectory="/"),
        lambda entry: entry["status"]["outputs"].update(kubeconfig="another"),
    ],
    ids=["document", "folder", "output"],
)
def test_a_hook_runs_nowhere_once_its_input_was_changed_in_the_bucket(bucket, scene, change):
    ran = hooked(scene)
    tamper(bucket, change)
    scene.assert_destroys()
    assert not ran.exists()


def test_nor_does_one_that_is_slipped_in_during_a_create(bivy, bucket, tmp_path):
    gate, ran = tmp_path / "gate", tmp_path / "hooked"
    create = bivy.spawn("create", "-f", write(bivy, resource("web", gated(gate))), "--allow=local")
    wait_until(gate.with_suffix(".started").exists)

    def slip_in(entry):
        hook = {"name": "new", "command": ["touch", str(ran)]}
        entry["requests"]["document"]["spec"]["hooks"] = {"preDestroy": [hook]}
        deletion = {"time": entry["status"]["startedAt"]}
        entry["requests"]["desired"] |= {"goal": "Destroyed", "deletion": deletion}

    tamper(bucket, slip_in)
    assert "hook new is skipped" in create.finish(expect=1).stderr
    assert not ran.exists()


def test_a_provider_that_runs_programs_is_used_elsewhere_only_if_allowed(bivy):
    bivy.run("create", "-f", write(bivy, resource("web", {"processes": [SLEEPER]})))
    made, home = remains(bivy), bivy.env["HOME"]
    bivy.move()
    for command in ("status", "--refresh"), ("extend", "web", "--ttl=1h"), ("destroy", "web"):
        assert "--allow local" in bivy.run(*command, expect=3).stderr
    bivy.run("resume", expect=3)
    assert "Blocked" in bivy.run("status").stdout
    assert remains(bivy) == made
    bivy.run("resume", env={"HOME": home})
    assert remains(bivy) == []


def test_nor_at_home_if_its_parts_were_changed_in_the_bucket(bivy, bucket):
    bivy.run("create", "-f", write(bivy, resource("web", {"processes": [SLEEPER]})))
    tamper(bucket, lambda entry: next(iter(entry["parts"].values())).update(seed="other"))
    bivy.run("destroy", "web", expect=3)
    bivy.run("destroy", "web", "--allow=local")
    assert remains(bivy) == []


def test_a_uid_that_is_a_path_reaches_no_file(bivy, bucket):
    bivy.run("create", "-f", write(bivy, resource("web")))
    tamper(bucket, lambda entry: entry.update(uid="../../escaped"))
    assert "is damaged" in bivy.run("exec", "web", "--", "true", expect=125).stderr


def test_a_create_that_names_a_file_is_resumed_elsewhere_only_if_allowed(bivy, bucket, scene):
    scene.create()

    def as_if_half_made(entry):
        config = {"clusterName": "demo", "controller": {"chart": "/some/chart"}}
        entry["requests"]["document"]["spec"] |= {"provider": "karpenter", "config": config}
        entry["requests"]["generation"] += 1

    tamper(bucket, as_if_half_made)
    scene.proxy.calls.clear()
    assert "--allow files" in bivy.run("resume", expect=3).stderr
    assert scene.proxy.calls == []


def test_a_provider_is_allowed_only_by_its_own_name(bivy, tmp_path):
    log = tmp_path / "log"
    bivy.env["BIVY_SETTLE"] = "0s"
    bivy.run("create", "-f", write(bivy, scripted("x", log)))
    bivy.move()
    assert 'did you mean "exec"' in bivy.run("destroy", "x", "--allow=exe", expect=2).stderr
    assert "--allow exec" in bivy.run("destroy", "x", "--allow=local,hooks,files", expect=3).stderr
    assert ("Blocked" in bivy.run("status").stdout, lines(log)) == (True, ["create x"])
    bivy.run("destroy", "x", "--allow=local,exec")
    assert lines(log) == ["create x", "destroy x"]


def test_a_record_is_foreign_once_a_part_has_been_given_a_state(bivy, bucket):
    bivy.run("create", "-f", write(bivy, resource("web")))
    tamper(bucket, lambda entry: next(iter(entry["parts"].values())).update(saved={"state": 1}))
    assert "--allow local" in bivy.run("destroy", "web", expect=3).stderr


def test_a_create_does_not_finish_elsewhere_without_its_hooks(bivy):
    script = "test -e started && exec touch finished; touch started; sleep 600"
    hooks = {"postCreate": [{"name": "set-up", "command": ["sh", "-c", script]}]}
    create = bivy.spawn("create", "-f", write(bivy, resource("web", hooks=hooks)), "--lease=2s")
    wait_until((bivy.folder / "started").exists)
    create.kill()
    bivy.move()

    def refused():
        # The dead process keeps its lease for a while.
        return "--allow hooks" in bivy.run("resume", "--allow=local", expect=None).stderr

    wait_until(refused, interval=0.5)
    assert (phases(bivy), (bivy.folder / "finished").exists()) == ({"web": "Creating"}, False)
    bivy.run("resume", "--allow=local,hooks")
    assert (phases(bivy), (bivy.folder / "finished").exists()) == ({"web": "Ready"}, True)
