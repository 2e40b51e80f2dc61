"""`bivy --server`: the same commands as on one machine, through restarts and signals."""

import json
import re
import signal
import subprocess
import time

import pytest

from bivyd import account
from harness import EXAMPLES, PROGRAM, Bivy, timestamp, wait_until
from local.documents import (
    BROKEN,
    SLEEPER,
    gated,
    phases,
    remains,
    resource,
    start_run,
    write,
)

PASSWORD = "correct-horse"


def slow(name, config=None, **spec):
    return resource(name, config, provider="slow", **spec)


@pytest.fixture
def user(daemon):
    return daemon.start("--allow=local,hooks").user()


@pytest.fixture
def both(daemon, user, tmp_path):
    """Runs a command on one machine and through the server, and compares all that it prints."""
    with Bivy(tmp_path / "alone") as alone:
        alone.env |= {"BIVY_PLUGIN_PATH": daemon.bivy.env["BIVY_PLUGIN_PATH"]}
        alone.env["BIVY_SLOW_CLOUD"] = str(alone.folder / "cloud")

        def general(text):
            for pattern, word in [
                (rf" --server \S+:{daemon.port}", ""),
                (r" --state \S+", ""),
                (r"\d{4}-\d\d-\d\dT[\d:.]+Z", "TIME"),
                (r"\d{13}-[0-9a-f]+", "ID"),
                (r"[0-9a-f]{12,32}", "UID"),
                (r"\[\d\d:\d\d\]| \([\d.]+m?s\)|after [\d.]+m?s", ""),
                (r" +", " "),
            ]:
                text = re.sub(pattern, word, text)
            return text

        def run(*words, expect=0, documents=()):
            results = []
            for each in alone, user:
                if documents:
                    write(each, *documents, name="m.yaml")
                done = each.run(*words, expect=expect)
                # Resources that do not depend on each other make progress in any order.
                results.append((general(done.stdout), sorted(general(done.stderr).splitlines())))
            assert results[1] == results[0], words
            return done

        run.flag = lambda name: [alone.folder / f"cloud.{name}", daemon.flag(name)]
        run.clouds = [alone.folder / "cloud", daemon.cloud]
        yield run


def test_a_life_reads_the_same(both, daemon):
    base = slow("base", {"password": "${var.password}", "note": 1.5}, ttl="2h")
    top = slow("top", {"note": "${base.id}"})
    manifest = "-f", "m.yaml", "--var", f"password={PASSWORD}"
    assert PASSWORD not in both("validate", *manifest, "-o", "json", documents=[base, top]).stdout
    assert PASSWORD in both("validate", *manifest, "-o", "json", "--show-secrets").stdout
    both("plan", *manifest)
    both("create", *manifest, "-l", "job=7", "-o", "json")
    uids = {mark["uid"] for mark in daemon.objects()}
    both("create", *manifest)
    assert {mark["uid"] for mark in daemon.objects()} == uids
    for words in [
        ("status", "-A", "-l", "job=7"),
        ("status", "base", "--refresh"),
        ("status", "top", "-o", "json"),
        ("outputs", "base", "-o", "env"),
        ("extend", "top", "--ttl", "5h"),
        ("protect", "base"),
        ("finalizer", "add", "top", "example.com/x"),
        ("finalizer", "remove", "top", "example.com/x"),
        ("sweep", "--provider", "slow", "-l", "job=0"),
        ("plugins", "slow"),
        ("resume",),
    ]:
        assert PASSWORD not in both(*words).stdout
    assert PASSWORD in both("outputs", "base", "--show-secrets").stdout
    assert PASSWORD in both("exec", "top", "--", "printenv", "BIVY_BASE_PASSWORD").stdout
    both("destroy", "top", "base", expect=2)
    assert len(daemon.objects()) == 2
    both("unprotect", "base")
    both("destroy", "base", expect=2)
    both("destroy", "base", "--cascade")
    both("destroy", "--all")
    assert daemon.objects() == []


def test_mistakes_read_the_same(both):
    both("create", "-f", "m.yaml", documents=[slow("one")])
    wrong = [slow(f"r{number}", {"parts": 0}) for number in range(12)]
    assert "m.yaml:23:" in both("create", "-f", "m.yaml", documents=wrong, expect=2).stderr
    changed = [slow("one", {"latency": "1ms"})]
    assert "--replace" in both("create", "-f", "m.yaml", documents=changed, expect=2).stderr
    both("create", "-f", "m.yaml", "--replace")
    both("status", "onee", expect=2)
    both("outputs", "one", "password", expect=2)
    both("kubeconfig", "one", expect=2)
    both("destroy", "absent", expect=3)
    both("destroy", "-l", "job=none", expect=3)
    both("release", "one")
    both("extend", "one", "--ttl", "1h", expect=2)


def test_failures_read_the_same(both):
    failing = [slow("one", {"parts": 2, "fails": True})]
    both("run", "-f", "m.yaml", "--", "sh", "-c", "exit 7", documents=[slow("one")], expect=7)
    both("run", "-f", "m.yaml", "--keep-failed", "1h", "--", "false", expect=1)
    both("create", "-f", "m.yaml", "--keep-on-failure", documents=failing, expect=3)
    both("create", "-f", "m.yaml", documents=[slow("one")])
    both("create", "-f", "m.yaml", documents=[slow("two", {"fails": True})], expect=1)

    for file in both.flag("denied"):
        file.touch()
    both("extend", "one", "--ttl", "1h", expect=3)
    both("status", "one", "--refresh", expect=3)
    for file in both.flag("denied"):
        file.unlink()
    for file in [file for cloud in both.clouds for file in cloud.glob("*/*")]:
        file.unlink()
    both("status", "one", "--refresh", expect=1)
    both("protect", "one", expect=1)


def test_halted_work_is_reported_and_goes_on_later(user, daemon):
    user.run("create", "-f", write(user, slow("one")))
    daemon.flag("denied").touch()
    halted = user.run("destroy", "one", expect=3).stderr
    assert "may still exist: locked out" in halted
    assert f"bivy destroy one --server 127.0.0.1:{daemon.port}" in halted
    user.run("resume", expect=3)
    daemon.flag("denied").unlink()
    user.run("resume")
    assert daemon.objects() == []


def test_a_create_that_halts_is_not_rolled_back(user, daemon):
    documents = slow("base", {"readyAfter": "1h"}), slow("top", dependsOn=["base"])
    process = user.spawn("create", "-f", write(user, *documents))
    wait_until(daemon.objects)
    daemon.flag("denied").touch()
    log = process.finish(3).stderr
    assert re.search("may still exist: .*locked out", log)
    assert 'top was not started: "base"' in log
    assert (len(daemon.objects()), phases(user)["base"]) == (1, "Creating")


def test_an_earlier_life_that_is_half_destroyed_goes_first(user, daemon):
    gate = user.folder / "gate"
    hook = {"name": "gate", "command": ["test", "-e", str(gate)], "onError": "block"}
    document = slow("one", ttl="1s", protected=True, hooks={"preDestroy": [hook]})
    user.run("create", "-f", write(user, document))
    user.run("unprotect", "one", expect=None)  # Its expiry may overtake it.
    wait_until(lambda: "(Blocked)" in user.run("status").stdout, interval=0.3)
    (earlier,) = daemon.objects()
    assert "earlier life" in user.run("create", "-f", "manifest.yaml", expect=3).stderr
    gate.touch()
    user.run("create", "-f", "manifest.yaml")
    (later,) = daemon.objects()
    assert later["uid"] != earlier["uid"]


def test_a_sweep_destroys_what_is_live_and_says_so(user, daemon):
    user.run("create", "-f", write(user, slow("one")), "-l", "job=7")
    (group,) = user.json("sweep", "--provider", "slow", "-l", "job=7", "--delete")
    assert (group["name"], group["removed"], daemon.objects()) == ("default/one", True, [])


def test_other_tools_files_are_read_on_the_client(user):
    key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5 me"
    user.write(key, "id.pub")
    text = """
        apiVersion: eksctl.io/v1alpha5
        kind: ClusterConfig
        metadata: {name: demo, region: us-west-2}
        managedNodeGroups:
          - name: ng
            ssh: {allow: true, publicKeyPath: id.pub}
            desiredCapacity: %d
    """
    assert key in user.run("validate", "-f", user.write(text % 1), "-o", "json").stdout
    refused = user.run("validate", "-f", user.write(text % -1, "c.yaml").name, expect=2)
    assert "c.yaml:7:" in refused.stderr
    user.run("plan", "-f", EXAMPLES / "testsys.yaml")


def start_create(user, *flags):
    """Returns once the create is under way. It ends when the file `gate` is made."""
    gate = user.folder / "gate"
    process = user.spawn("create", "-f", write(user, resource("one", gated(gate))), *flags)
    wait_until(lambda: gate.with_suffix(".started").exists() and "slow: creating" in process.log)
    return process, gate


def test_an_interrupted_create_is_rolled_back(user):
    process, _ = start_create(user)
    process.send_signal(signal.SIGINT)
    assert "one: failed: interrupted" in process.finish(1).stderr
    assert remains(user) == []


def test_a_destroy_during_a_create_rolls_its_batch_back(user):
    gate = user.folder / "gate"
    process = user.spawn("create", "-f", write(user, resource("one", gated(gate)), resource("two")))
    wait_until(lambda: "two: ready" in process.log)
    user.run("destroy", "one")
    assert "was destroyed while it was being created" in process.finish(1).stderr
    assert remains(user) == []


def test_a_create_that_times_out_is_rolled_back(user):
    manifest = write(user, resource("one", gated(user.folder / "gate")))
    assert "timed out" in user.run("create", "-f", manifest, "--timeout", "1s", expect=1).stderr
    assert remains(user) == []


def test_a_create_times_out_while_another_command_creates_its_dependency(user):
    first, gate = start_create(user)
    later = write(user, resource("two", dependsOn=["one"]), name="two.yaml")
    done = user.run("create", "-f", later, "--timeout", "1s", expect=1)
    assert 'timed out, waiting for "one"' in done.stderr
    gate.touch()
    first.finish()
    assert phases(user) == {"one": "Ready"}


def test_a_second_create_waits_for_the_first_which_outlives_its_client(user):
    first, gate = start_create(user)
    first.kill()
    second = user.spawn("create", "-f", "manifest.yaml")
    wait_until(lambda: "waiting for another" in second.log)
    gate.touch()
    second.finish()
    assert gate.with_suffix(".started").read_text() == "\n"
    user.run("destroy", "one")


def test_resume_waits_for_a_create_whose_client_has_died(user):
    create, gate = start_create(user)
    create.kill()
    resume = user.spawn("resume", "-v")
    wait_until(lambda: "WaitRequest" in resume.log or resume.poll() is not None)
    gate.touch()
    assert "one: ready" in resume.finish().stderr
    user.run("destroy", "one")


def test_a_create_that_the_server_may_still_start_is_not_called_gone(user):
    first, gate = start_create(user)
    later = write(user, resource("two", dependsOn=["one"]), name="later.yaml")
    second = user.spawn("create", "-f", later, "--keep-on-failure", "-v")
    wait_until(lambda: "WaitRequest" in second.log)
    second.send_signal(signal.SIGINT)
    assert "bivy destroy two" in second.finish(3).stderr
    gate.touch()
    first.finish()
    user.run("destroy", "--all")


def test_heartbeats_do_not_put_off_the_retry_of_a_halted_create(user, daemon):
    client, run = daemon.client(), "run-0123456789ab"
    document = {"metadata": {"name": "x"}, "spec": {"provider": "slow"}}
    document["spec"]["config"] = {"readyAfter": "2s"}
    made = client.Create(namespace=run, run={"heartbeat": "600s"}, resources=[document])
    revisions = {made["resources"][0]["metadata"]["uid"]: 0}
    wait_until(daemon.objects)
    daemon.flag("denied").touch()
    wait_until(lambda: client.Wait(revisions=revisions, at_once=True).get("done"))
    daemon.flag("denied").unlink()

    def beats_until_it_ends():
        client.Heartbeat(namespace=run)
        return not client.names(namespace=run, phases=["PHASE_CREATING"])

    wait_until(beats_until_it_ends, interval=0.2)


def test_an_interrupt_ends_the_wait_for_a_server_that_is_away(user, daemon):
    process, _ = start_create(user)
    daemon.kill()
    wait_until(lambda: "waiting for the server" in process.log)
    process.send_signal(signal.SIGINT)
    assert "interrupted while the server" in process.finish(3).stderr
    daemon.start()
    user.run("destroy", "one")
    assert remains(user) == []


def test_a_destroy_that_is_given_up_is_finished_by_the_server(user):
    user.run("create", "-f", write(user, resource("one", metadata={"finalizers": ["f"]})))
    assert "timed out" in user.run("destroy", "one", "--timeout", "300ms", expect=3).stderr
    process = user.spawn("destroy", "one", "-v")
    wait_until(lambda: "WaitRequest" in process.log)
    process.send_signal(signal.SIGINT)
    assert "may still exist: interrupted" in process.finish(3).stderr
    user.run("finalizer", "remove", "one", "f")
    wait_until(lambda: remains(user) == [])


@pytest.mark.parametrize("ending", ["kill", "stop"])
def test_a_create_survives_a_restart_of_the_server(user, daemon, ending):
    process, gate = start_create(user)
    getattr(daemon, ending)()
    wait_until(lambda: "waiting for the server" in process.log)
    daemon.start()
    gate.touch()
    log = process.finish().stderr
    assert (log.count("one: creating\n"), log.count("one: ready")) == (1, 1)
    user.run("destroy", "one")
    assert remains(user) == []


def test_a_server_that_stays_away_means_that_something_may_exist(user, daemon):
    user.run("create", "-f", write(user, slow("one", metadata={"finalizers": ["f"]})))
    process = user.spawn("destroy", "one", "--timeout", "3s")
    wait_until(lambda: "finalizer f" in process.log)
    daemon.kill()
    # On a loaded machine, the time may be up before the server is gone.
    assert re.search("has not answered|timed out", process.finish(3).stderr)
    assert "cannot reach the server" in user.run("destroy", "one", expect=2).stderr


def test_a_run_survives_a_restart_and_takes_what_its_command_made(user, daemon):
    write(user, resource("inner"), name="inner.yaml")
    script = "touch running; read -r line; bivy create -f inner.yaml && bivy status -l job=7"
    process = start_run(user, "-l", "job=7", script=script)
    before = remains(user)
    daemon.kill()
    daemon.bivy.run("resume")
    daemon.start()
    user.run("resume")
    assert (phases(user), remains(user)) == ({"env": "Ready"}, before)
    assert "inner" in process.finish(input="go\n").stdout
    assert remains(user) == []
    assert list(user.home.iterdir()) == []


def test_a_failed_create_of_a_run_runs_no_command(user):
    manifest = write(user, resource("env", {"processes": [SLEEPER, BROKEN]}))
    assert user.run("run", "-f", manifest, "--", "echo", "ran", expect=125).stdout == ""
    assert remains(user) == []


def test_the_guardian_ends_a_killed_run(user):
    start_run(user).kill()
    wait_until(lambda: not user.guardian_pids())
    assert remains(user) == []
    assert list(user.home.iterdir()) == []


def test_a_run_lives_by_its_heartbeat_and_no_longer(user):
    process = start_run(user, "--heartbeat", "9s")
    time.sleep(11)
    assert phases(user) == {"env": "Ready"}
    user.kill_guardians()
    process.kill()
    wait_until(lambda: remains(user) == [])


def test_an_expiry_stops_the_command_of_a_run(user):
    script = "touch running; until bivy extend env --ttl 2s; do :; done; exec sleep 600"
    process = start_run(user, script=script)
    assert "the environment has expired" in process.finish(125).stderr
    assert remains(user) == []


def test_a_run_has_a_heartbeat_by_default(user):
    manifest = write(user, slow("env"))
    printed = user.run("run", "-f", manifest, "--", "bivy", "status", "env", "-o", "json").stdout
    status = json.loads(printed)["status"]
    assert 14 * 60 < timestamp(status["expires"]) - timestamp(status["startedAt"]) < 30 * 60


def test_a_flag_beats_a_variable_and_equals_are_refused(user, daemon):
    address, state = user.env["BIVY_SERVER"], str(user.folder / "own")
    user.run("create", "-f", write(user, resource("theirs")))
    assert user.json("status", "--state", state) == []
    assert user.json("status", "--server", address, env={"BIVY_STATE": state}) != []
    assert "BIVY_STATE and BIVY_SERVER" in (
        user.run("status", env={"BIVY_STATE": state}, expect=2).stderr
    )
    user.run("status", "--state", state, "--server", address, expect=2)
    assert "only on this machine" in user.run("doctor", expect=2).stderr
    # The command of `exec` and `run` reaches the same backend, whatever else is set.
    inner = "--", "bivy", "status", "theirs"
    user.run("exec", "--server", address, *inner, env={"BIVY_STATE": state})
    env = {"BIVY_LOCAL_ROOT": str(user.folder / "root")}
    user.run("run", "--state", state, "-f", "manifest.yaml", *inner, env=env)


def test_without_a_server_grpc_is_not_loaded():
    assert "grpc" not in subprocess.check_output(["ldd", PROGRAM], text=True)


def test_tls_with_a_context_and_a_certificate(daemon, bivy, issue):
    issue("ca")
    issue("server", "ca", "IP:127.0.0.1")
    issue("alice", "ca")
    config = {
        "tls": {"certificate": "server.crt", "key": "server.key", "clientCa": "ca.crt"},
        "accounts": [{"name": "alice", "certificateNames": ["alice"]}, account("bob")],
    }
    user = daemon.start("--config", bivy.write(json.dumps(config))).user()
    assert "--server-ca" in user.run("status", expect=2).stderr
    user.run("status", "--server-ca", bivy.folder / "alice.crt", expect=2)
    anonymous = user.run("status", "--server-ca", bivy.folder / "ca.crt", expect=2)
    assert "BIVY_TOKEN" in anonymous.stderr

    files = {"serverCa": "ca.crt", "clientCert": "alice.crt", "clientKey": "alice.key"}
    context = {"server": user.env["BIVY_SERVER"]} | {k: f"../{v}" for k, v in files.items()}
    bivy.write(json.dumps({"contexts": {"team": context}}), "bivy/config.yaml")
    user.env["XDG_CONFIG_HOME"] = str(bivy.folder)
    assert 'mean "team"' in user.run("status", "--context", "teem", expect=2).stderr
    manifest = write(user, slow("one"))
    assert "--context team" in user.run("create", "-f", manifest, "--context", "team").stderr
    assert [mark["name"] for mark in daemon.objects()] == ["alice/one"]
    user.run("exec", "--context", "team", "--", "bivy", "destroy", "one")
    assert daemon.objects() == []


def test_only_a_loopback_address_gets_plain_text(user, daemon):
    """This spelling leads to the same server, and is not known to be loopback."""
    address = f"[::ffff:127.0.0.1]:{daemon.port}"
    assert "cannot reach" in user.run("status", "--server", address, expect=2).stderr
    assert not [name for name in daemon.metrics() if name.startswith("bivy_requests_total")]
