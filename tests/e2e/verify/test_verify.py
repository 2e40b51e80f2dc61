"""The command itself, on the local provider and on a toy that can be told to break a rule."""

import json
import re
import shlex
import signal
import threading
from collections import Counter
from xml.etree import ElementTree

import pytest

from harness import BUILD, EXAMPLES, wait_until
from local.documents import SLEEPER, remains, resource, write
from verify.passing import verify
from verify.toy_cloud import ToyCloud


@pytest.fixture
def cloud(bivy):
    bivy.env |= {"BIVY_PLUGIN_PATH": str(BUILD / "tests/plugins/verify"), "BIVY_SETTLE": "0s"}
    with ToyCloud() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def toy(bivy, cloud, **config):
    return write(bivy, resource("env", {"endpoint": cloud.endpoint, **config}, provider="toy"))


def sweep_named_in(log):
    return shlex.split(re.findall(r"run: bivy (sweep .*)", log)[-1])


def test_the_local_provider_passes(bivy, pytestconfig):
    config = {"files": {"a/b.txt": "text"}, "processes": [SLEEPER]}
    verify(bivy, write(bivy, resource("env", config)), pytestconfig, 7, skipped={"denials"})
    assert remains(bivy) == []
    assert not bivy.state.exists()


def test_a_dependency_is_kept_for_the_checks(bivy):
    done = bivy.run("verify", "-f", EXAMPLES / "local.yaml", "--only", "lose-state")
    assert "site (local): made once" in done.stderr
    assert done.stdout.splitlines()[-2:] == [
        "passed  web: lose-state",
        "11 passed, 0 failed, 1 skipped, 0 not run; nothing is left",
    ]
    assert remains(bivy) == []


@pytest.mark.parametrize(
    ("flaw", "rule", "part"),
    [
        ("marksAfterCreating", "markedAtCreation", "network"),
        ("secondDestroyFails", "idempotentDestroy", "network"),
        ("omits-server", "discoverable", "server"),
        ("deniedIsAbsent", "deniedIsNotAbsent", "disk"),
        ("matchesByName", "onlyOurs", "network"),
    ],
)
def test_a_broken_provider_fails_with_the_right_rule(bivy, cloud, flaw, rule, part):
    done = bivy.run("verify", "-f", toy(bivy, cloud, flaw=flaw), "--junit", "out.xml", expect=1)
    (line,) = (each for each in done.stdout.splitlines() if each.startswith("FAILED"))
    assert f": rule {rule}, part {part}: " in line
    assert cloud.ever_made
    assert cloud.things == {}

    suite = ElementTree.parse(bivy.folder / "out.xml").find("testsuite")
    assert [each.get("type") for each in suite.iter("failure")] == [rule]
    tallies = [len(list(suite.iter(tag))) for tag in ("testcase", "failure", "skipped")]
    assert tallies == [int(suite.get(name)) for name in ("tests", "failures", "skipped")]


def test_it_makes_what_it_said_it_would(bivy, cloud):
    arguments = ("verify", "-f", toy(bivy, cloud), "--sample", "3", "--seed", "3")
    (estimate,) = bivy.json(*arguments, "--dry-run")["estimates"]
    assert cloud.ever_made == []

    done = bivy.run(*arguments, "-o", "json")
    assert f"at most {len(cloud.ever_made)} real creates" in done.stderr.splitlines()[0]
    assert Counter(thing["kind"] for thing in cloud.ever_made) == estimate["createsByKind"]
    assert [each["check"] for each in json.loads(done.stdout)["checks"]] == estimate["checks"]
    assert all(thing["mark"]["terms"]["expires"] for thing in cloud.ever_made)
    assert cloud.things == {}


def test_a_sample_has_each_family_and_follows_its_seed(bivy, cloud):
    def faulty_checks(*flags):
        (estimate,) = bivy.json("verify", "-f", toy(bivy, cloud), "--dry-run", *flags)["estimates"]
        return tuple(estimate["checks"][estimate["checks"].index("destroy-again") + 1 :])

    assert len(faulty_checks()) == len(faulty_checks("--sample", "99")) == 4 + 3 * 3
    assert faulty_checks("--sample", "0") == ()
    assert len({name.split(":")[0] for name in faulty_checks("--sample", "7")}) == 7
    assert len({faulty_checks("--sample", "2", "--seed", str(seed)) for seed in range(5)}) > 1
    assert faulty_checks("--only", "kill-create:disk", "--only", "repeat") == (
        "repeat",
        "kill-create:disk",
    )


def test_a_name_that_the_user_chose_admits_no_neighbour(bivy, cloud):
    done = bivy.run("verify", "-f", toy(bivy, cloud, name="chosen"), "--sample", "0")
    assert "passed  env: neighbour: a second one is refused" in done.stdout
    assert cloud.things == {}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "kill-create:dusk"], 'no check "kill-create:dusk"'),
        (["--sample", "-1"], "--sample"),
        (["--sample", "1", "--seed", "x"], "--seed"),
        (["--junit", "absent/out.xml"], "cannot write absent/out.xml"),
        (["--var", "size=1"], "size"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(bivy, cloud, flags, message):
    assert message in bivy.run("verify", "-f", toy(bivy, cloud), *flags, expect=2).stderr
    assert cloud.ever_made == []


def test_an_interrupt_cleans_up(bivy, cloud):
    cloud.slow_kind = "server"
    process = bivy.spawn("verify", "-f", toy(bivy, cloud))
    wait_until(lambda: len(cloud.things) == 2)
    process.send_signal(signal.SIGINT)
    assert process.finish(expect=1).stdout.endswith("not run; nothing is left\n")
    assert cloud.things == {}


def test_an_interrupt_lets_a_create_of_two_requests_finish(bivy, cloud):
    answer, posted, interrupted = cloud.answer, threading.Event(), threading.Event()

    def hold_the_reply_to_a_post(method, path, body):
        if method == "POST":
            posted.set()
            interrupted.wait()
        return answer(method, path, body)

    cloud.answer = hold_the_reply_to_a_post
    process = bivy.spawn("verify", "-f", toy(bivy, cloud, flaw="marksAfterCreating"))
    wait_until(posted.is_set)
    process.send_signal(signal.SIGINT)
    threading.Timer(1, interrupted.set).start()
    process.finish(expect=1)
    assert cloud.ever_made
    assert cloud.things == {}


def test_after_a_kill_the_sweep_that_it_named_cleans_up(bivy, cloud):
    cloud.slow_kind = "server"
    process = bivy.spawn("verify", "-f", toy(bivy, cloud))
    wait_until(lambda: len(cloud.things) == 2)
    process.kill()
    process.wait()
    bivy.run(*sweep_named_in(process.log))
    assert cloud.things == {}


def test_what_is_left_is_named_with_a_command_that_removes_it(bivy, cloud):
    cloud.locked_kind = "server"
    log = bivy.run("verify", "-f", toy(bivy, cloud), expect=3).stderr
    assert cloud.things
    for id, thing in cloud.things.items():
        assert f"{thing['kind']} {id} may still exist" in log

    cloud.locked_kind = ""
    for command in re.findall(r"put right, run: (.*)", log)[0].split(" && "):
        bivy.run(*shlex.split(command)[1:])
    assert cloud.things == {}
