"""Pools in bivyd: the calls, the queue, the rights of accounts, and crashes."""

import contextlib
import json
import random
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest

from bivyd import Refused, account, api, as_dict, phase_of, slow
from harness import timestamp, wait_until
from local.documents import gated, remains

PASSWORD = "correct-horse"


def local(name="env", config=None):
    return {"metadata": {"name": name}, "spec": {"provider": "local", "config": config or {}}}


def pool(*resources, name="small", **spec):
    return {"name": name, "spec": {"size": 1, "resources": list(resources or [local()]), **spec}}


def pool_file(user, *resources, **spec):
    document = {"apiVersion": "bivy.dev/v1alpha1", "kind": "Pool", "metadata": {"name": "small"}}
    return user.write(json.dumps(document | {"spec": pool(*resources, **spec)["spec"]}, indent=1))


def status(client, **fields):
    (only,) = client.ListPools(include_members=True, **fields)["pools"]
    return only["status"]


def await_status(client, **wanted):
    def reached():
        now = status(client)
        # The counts follow the records, and the list of members follows a moment later.
        states = [each["state"].removeprefix("MEMBER_STATE_") for each in now.get("members", [])]
        for key in ("ready", "filling", "claimed", "leaving"):
            if states.count(key.upper()) != now.get(key, 0):
                return None
        return now if all(now.get(key, 0) == value for key, value in wanted.items()) else None

    return wait_until(reached)


def fill(client, *resources, **spec):
    """Returns the namespaces of the members, oldest first."""
    document = pool(*resources, **spec)
    client.ApplyPool(pool=document)
    members = await_status(client, ready=document["spec"]["size"], leaving=0)["members"]
    return [each["namespace"] for each in members if each["state"] != "MEMBER_STATE_CLAIMED"]


def enqueue(client, ahead, **fields):
    """Returns the call once it waits behind that many others."""
    call = client.start("Claim", name="small", **fields)
    await_status(client, waiting=ahead + 1)
    return call


def give_up(client, claim):
    client.Destroy(uids=[each["metadata"]["uid"] for each in claim["resources"]])


def directories(bivy):
    """The members that the local provider has. All of them existed at one moment."""
    listed = list(bivy.root.glob("*"))
    return [each for each in listed if each.is_dir()]


@pytest.fixture
def client(daemon):
    return daemon.start("--allow=local", "--settle=50ms").client()


@pytest.fixture
def serve(daemon, bivy):
    """Returns clients of the accounts a, b, c and root. b may claim from the pools of a."""

    def start(a=None, b=None):
        accounts = [
            account("a", **(a or {})),
            account("b", claimPools=["a/s*"], **(b or {})),
            account("c"),
            account("root", operator=True),
        ]
        config = bivy.write(json.dumps({"accounts": accounts}), "config.json")
        daemon.start("--config", config, "--allow=local", "--settle=50ms")
        return [daemon.client(each["name"]) for each in accounts]

    return start


def test_a_pool_is_filled_claimed_refilled_and_deleted(client, daemon, bivy):
    oldest, _ = fill(client, size=2, claimTtl="600s")
    claim = client.Claim(name="small", request_id="job", labels={"job": "17"})
    assert claim["namespace"] == oldest
    assert timestamp(claim["expireTime"]) - time.time() == pytest.approx(600, abs=120)
    labels = {"job": "17", "bivy.dev/pool": "small", "bivy.dev/owner": "anonymous"}
    assert claim["resources"][0]["metadata"]["labels"] == labels
    assert client.Claim(name="small", request_id="job")["namespace"] == oldest
    await_status(client, ready=2, claimed=1, state="POOL_STATE_FULL")

    assert len(client.DeletePool(name="small")["uids"]) == 2
    wait_until(lambda: directories(bivy) == [Path(claim["outputs"]["env"]["directory"])])
    assert client.refused("NOT_FOUND", "Claim", name="small").reason == "NO_POOL"
    give_up(client, claim)
    wait_until(lambda: client.ListPools() == {})
    assert remains(bivy) == []
    assert client.refused("NOT_FOUND", "DeletePool", name="small").reason == "NO_POOL"

    audited = [(line["audit"], line["code"]) for line in daemon.log() if line.get("pool")]
    assert audited[:2] == [("ApplyPool", "OK"), ("Claim", "OK")]
    assert ("DeletePool", "OK") in audited
    events = client.ListEvents(namespace=oldest, name="env")["events"]
    assert [each.get("message") for each in events].count("Claim by anonymous") == 1


def test_mistakes_are_refused_with_their_place(client, daemon):
    for fields in ({}, {"pool": pool(size=2, max=1)}, {"pool": pool(slow("x", {"ttl": "5s"}))}):
        client.refused("INVALID_ARGUMENT", "ApplyPool", **fields)
    user = daemon.user()
    file = pool_file(user, local("one"), local("two", {"flies": {}}))
    line = file.read_text().split("flies")[0].count("\n") + 1
    for method in ("ApplyPool", "Plan"):
        refusal = client.refused("INVALID_ARGUMENT", method, manifest=file.read_text())
        assert [each["line"] for each in refusal.violations] == [line]
    assert f"{file}:{line}:" in user.run("create", "-f", file, expect=2).stderr
    refusal = client.refused("INVALID_ARGUMENT", "Create", manifest=file.read_text())
    assert "ApplyPool" in refusal.message
    assert client.ListPools() == {}

    fill(client)
    for fields in (
        {"request_id": "x" * 129},
        {"labels": {"bivy.dev/owner": "someone"}},
        {"run": {"heartbeat": "0.5s"}},
        {"timeout": "-1s"},
    ):
        client.refused("INVALID_ARGUMENT", "Claim", name="small", **fields)
    assert status(client)["ready"] == 1


def test_waiters_are_served_in_order_and_those_that_leave_lose_their_place(client, daemon):
    fill(client, max=1)
    held = client.Claim(name="small")
    for fields in ({"no_wait": True}, {"timeout": "0.1s"}):
        refusal = client.refused("RESOURCE_EXHAUSTED", "Claim", name="small", **fields)
        assert refusal.reason == "NONE_READY"

    cancelled = enqueue(client, 0)
    vanishing = daemon.client()
    disconnected = enqueue(vanishing, 1)
    waiting = [enqueue(client, ahead) for ahead in range(2, 6)]
    assert daemon.metrics()['bivy_pool_waiters{pool="default/small"}'] == 6
    cancelled.cancel()
    vanishing.channel.close()
    await_status(client, waiting=4)
    assert disconnected.done()

    while len(waiting) > 1:
        give_up(client, held)
        held = as_dict(waiting.pop(0).result())
        assert not any(each.done() for each in waiting)
    client.DeletePool(name="small")
    assert waiting[0].exception().code() == grpc.StatusCode.NOT_FOUND


def test_a_repeat_shares_the_place_and_the_member_of_its_id(client):
    fill(client, max=1)
    held = client.Claim(name="small")
    first = enqueue(client, 0, request_id="job")
    other = enqueue(client, 1)
    # Python shows the headers before the answer only for a stream.
    streaming = client.channel.unary_stream(
        "/bivy.v1alpha1.Provisioner/Claim",
        api.ClaimRequest.SerializeToString,
        api.ClaimResponse.FromString,
    )
    repeats = [streaming(api.ClaimRequest(name="small", request_id="job")) for _ in range(2)]
    assert [dict(each.initial_metadata())["bivy-ahead"] for each in repeats] == ["0", "0"]
    client.refused("RESOURCE_EXHAUSTED", "Claim", name="small", request_id="job", no_wait=True)
    first.cancel()
    give_up(client, held)
    assert next(repeats[0]).namespace == next(repeats[1]).namespace
    assert not other.done()


def test_the_command_leaves_the_queue_at_an_interrupt_and_waits_through_a_restart(client, daemon):
    fill(client, max=1)
    held = client.Claim(name="small")
    user = daemon.user()
    first = user.spawn("claim", "small")
    wait_until(lambda: "is ready; waiting\n" in first.log)
    second = user.spawn("claim", "small", "-o", "json")
    wait_until(lambda: "waiting behind 1" in second.log)
    first.send_signal(signal.SIGINT)
    assert "interrupted" in first.finish(1).stderr
    await_status(client, waiting=1)

    daemon.stop()
    daemon.start()
    wait_until(client.reachable)
    give_up(client, held)
    namespace = json.loads(second.finish().stdout)["namespace"]
    assert [each["namespace"] for each in status(client)["members"]] == [namespace]


def test_a_claim_that_outlasts_the_marks_rewrites_them_or_is_given_up(client, daemon):
    _, doomed = fill(client, slow("env"), size=2, max=2, maxAge="600s", claimTtl="600s")
    claim = client.Claim(name="small", ttl="86400s")
    (resource,) = claim["resources"]
    assert resource["status"]["expireTime"] == claim["expireTime"]
    (mark,) = (each for each in daemon.objects() if each["uid"] == resource["metadata"]["uid"])
    assert claim["expireTime"] in json.dumps(mark)

    daemon.flag("denied").touch()
    refusal = client.refused("UNAVAILABLE", "Claim", name="small", ttl="86400s", request_id="job")
    assert (refusal.reason, "given up" in refusal.message) == ("CLOUD_FAILED", True)
    assert phase_of(client.Get(namespace=doomed, name="env")) == "DESTROYING"
    refusal = client.refused("FAILED_PRECONDITION", "Claim", name="small", request_id="job")
    assert refusal.reason == "CLAIM_ENDED"


def test_a_member_is_nobodys_until_it_is_the_claimers(serve):
    a, b, c, root = serve()
    first, second = fill(a, slow("env", password=PASSWORD), size=2)

    def check_outsider(client, code, namespace):
        where = {"namespace": namespace, "name": "env"}
        for method in ("Get", "GetOutputs"):
            client.refused(code, method, show_secrets=True, **where)
        for method in ("Destroy", "Release", "Resume"):
            client.refused(code, method, **where)
        client.refused(code, "Extend", ttl="5s", **where)
        client.refused("PERMISSION_DENIED", "Create", namespace=namespace, resources=[slow("x")])

    check_outsider(a, "PERMISSION_DENIED", first)
    check_outsider(b, "NOT_FOUND", first)
    assert PASSWORD not in json.dumps([a.List(namespace="-", cli_view=True), a.ListPools()])
    assert root.Get(namespace=first, name="env", show_secrets=True)

    assert "members" not in status(b, namespace="a")
    assert c.ListPools(namespace="-") == {}
    c.refused("NOT_FOUND", "ListPools", namespace="a")
    c.refused("PERMISSION_DENIED", "Claim", namespace="a", name="small")
    b.refused("PERMISSION_DENIED", "Claim", namespace="a", name="large")
    b.refused("PERMISSION_DENIED", "ApplyPool", namespace="a", pool=pool())
    b.refused("NOT_FOUND", "DeletePool", namespace="a", name="small")

    theirs = b.Claim(namespace="a", name="small", request_id="same", show_secrets=True)
    assert (theirs["namespace"], theirs["outputs"]["env"]["password"]) == (first, PASSWORD)
    own = a.Claim(name="small", request_id="same", cli_view=True)
    assert own["namespace"] == second
    assert PASSWORD not in json.dumps(own)
    check_outsider(a, "PERMISSION_DENIED", first)
    check_outsider(b, "NOT_FOUND", second)
    check_outsider(c, "NOT_FOUND", first)

    b.refused("INVALID_ARGUMENT", "ApplyPool", namespace=first, pool=pool())
    b.refused("PERMISSION_DENIED", "Resume", namespace=first, name="env", config={"note": "x"})
    b.Extend(namespace=first, name="env", ttl="60s")
    give_up(b, theirs)
    wait_until(lambda: phase_of(b.Get(namespace=first, name="env")) == "DESTROYED")


def test_a_claim_can_be_a_run_of_the_claimer_through_a_restart(serve, daemon):
    a, b, _, _ = serve(b={"maxLive": 1})
    fill(a)
    space = b.Claim(namespace="a", name="small", run={"heartbeat": "600s"})["namespace"]
    daemon.kill()
    daemon.start()
    wait_until(lambda: a.reachable() and b.reachable())
    b.refused("RESOURCE_EXHAUSTED", "Create", resources=[local()])
    assert b.GetRun(namespace=space) == {"heartbeat": "600s"}
    assert len(b.Heartbeat(namespace=space)["uids"]) == 1
    failed = {"namespace": space, "outcome": "RUN_OUTCOME_TEST_FAILED"}
    a.refused("PERMISSION_DENIED", "EndRun", **failed)
    assert len(b.EndRun(keep_failed="1s", **failed)["keptUids"]) == 1
    wait_until(lambda: phase_of(b.Get(namespace=space, name="env")) == "DESTROYED")


def test_members_count_towards_the_limit_of_whoever_has_them(serve, daemon, bivy):
    a, b, _, _ = serve(a={"maxLive": 2}, b={"maxLive": 1})
    user = daemon.user("a")
    done = user.run("create", "-f", pool_file(user, size=3), expect=1)
    assert "2 of 3 ready" in done.stderr
    assert "may have 2 live resources" in done.stderr
    assert len(directories(bivy)) == 2
    a.refused("RESOURCE_EXHAUSTED", "Create", resources=[local()])

    theirs = b.Claim(namespace="a", name="small", request_id="job")
    await_status(a, ready=2, claimed=1)
    refusal = b.refused("RESOURCE_EXHAUSTED", "Claim", namespace="a", name="small")
    assert refusal.reason == "TOO_MANY_RESOURCES"
    assert (
        b.Claim(namespace="a", name="small", request_id="job")["namespace"] == theirs["namespace"]
    )

    own = a.Claim(name="small")
    assert "may have 2" in a.ApplyPool(pool=pool(size=3))["pool"]["status"]["obstacle"]
    assert len(directories(bivy)) == 3
    give_up(a, own)
    await_status(a, ready=2, claimed=1)

    # The old members must make room for the new ones.
    fill(a, local("env", {"files": {"new": ""}}), size=2)
    assert len(list(bivy.root.glob("*/new"))) == 2
    assert "obstacle" not in status(a)


def test_an_account_that_shares_the_namespace_keeps_to_its_own_limit(serve):
    a, b, _, _ = serve(b={"namespace": "a", "maxLive": 2})
    fill(a, max=5)
    for claimed in 1, 2:
        b.Claim(name="small")
        await_status(a, ready=1, claimed=claimed)
    b.refused("RESOURCE_EXHAUSTED", "Claim", name="small")


def test_a_namespace_has_a_limit_on_pools(client):
    for number in range(100):
        client.ApplyPool(pool=pool(name=f"p{number}", size=0))
    client.refused("RESOURCE_EXHAUSTED", "ApplyPool", pool=pool(size=0))
    client.ApplyPool(pool=pool(name="p0", size=0))


def test_the_command_gives_up_a_member_whose_marks_fail_on_its_own_repeat(client, daemon):
    (member,) = fill(client, slow("env", latency="1s"), max=1)
    claim = daemon.user().spawn("claim", "small", "--ttl", "7d")
    await_status(client, claimed=1)
    daemon.flag("denied").touch()
    claim.send_signal(signal.SIGINT)
    # The marks may have been rewritten just in time.
    wanted = "DESTROYING" if claim.finish(expect=None).returncode else "READY"
    assert phase_of(client.Get(namespace=member, name="env")) == wanted


def test_a_pool_keeps_to_what_its_account_may_have_now(serve, daemon, bivy):
    a, b, _, root = serve(a={"maxTtl": "3h"}, b={"maxTtl": "10m"})
    short = {"maxAge": "3600s", "claimTtl": "3600s"}
    hooked = slow("env", {"hooks": {"preDestroy": [{"name": "h", "command": ["true"]}]}})
    for client in (a, root):
        refusal = client.refused("INVALID_ARGUMENT", "ApplyPool", namespace="a", pool=pool())
        assert "longest ttl is 3h" in refusal.message
        for document in (hooked, slow("env", cloud="prod")):
            refused = pool(document, **short)
            client.refused("PERMISSION_DENIED", "ApplyPool", namespace="a", pool=refused)
    fill(a, **short)

    daemon.stop()
    a, b, _, _ = serve(a={"providers": ["slow"]}, b={"maxTtl": "10m"})
    b.refused("INVALID_ARGUMENT", "Claim", namespace="a", name="small", ttl="601s")
    assert b.Claim(namespace="a", name="small")["resources"][0]["spec"]["ttl"] == "600s"
    refusal = a.refused("FAILED_PRECONDITION", "Claim", name="small")
    assert (refusal.reason, "may use only: slow" in refusal.message) == ("POOL_STOPPED", True)
    assert "may use only: slow" in status(a)["obstacle"]
    assert len(directories(bivy)) == 1


def test_bad_credentials_end_a_create_and_the_server_goes_on_once_they_work(client, daemon, bivy):
    daemon.flag("denied").touch()
    user = daemon.user()
    for each, flags in ((bivy, ["--state", bivy.folder / "alone"]), (user, [])):
        done = each.run("create", "-f", pool_file(each, slow("env")), *flags, expect=1)
        assert "cannot be filled from here" in done.stderr
    assert "locked out" in user.run("claim", "small", expect=1).stderr
    daemon.flag("denied").unlink()
    await_status(client, ready=1, obstacle=0)


def test_a_member_that_has_drifted_is_replaced(client, bivy):
    (first,) = fill(client)
    shutil.rmtree(*directories(bivy))
    assert client.ApplyPool(pool=pool(checkEvery="1s"))["drifted"] == [first]
    await_status(client, ready=1, leaving=0)

    (lost,) = directories(bivy)
    shutil.rmtree(lost)
    (replacement,) = wait_until(lambda: directories(bivy))
    assert client.Claim(name="small")["outputs"]["env"]["directory"] == str(replacement)


def test_metrics_show_members_hits_waits_and_failures(client, daemon):
    fill(client, max=1)
    held = client.Claim(name="small")
    waiter = enqueue(client, 0)
    give_up(client, held)
    waiter.result()
    client.ApplyPool(pool=pool(slow("env", fails=True), name="broken"))
    wait_until(lambda: daemon.metrics()['bivy_pool_failures{pool="default/broken"}'])
    small = {
        name.replace('pool="default/small"', "").replace("{,", "{"): value
        for name, value in daemon.metrics().items()
        if "default/small" in name
    }
    wanted = {
        'bivy_pool_members{state="ready"}': 0,
        'bivy_pool_members{state="filling"}': 0,
        'bivy_pool_members{state="claimed"}': 1,
        'bivy_pool_members{state="leaving"}': 0,
        "bivy_pool_size{}": 1,
        "bivy_pool_waiters{}": 0,
        "bivy_pool_failures{}": 0,
        'bivy_pool_claims_total{result="hit"}': 1,
        'bivy_pool_claims_total{result="miss"}': 1,
        "bivy_pool_wait_seconds_count{}": 2,
    }
    assert {name: small[name] for name in wanted} == wanted
    assert small["bivy_pool_wait_seconds_sum{}"] > 0


def test_a_fill_goes_on_after_a_kill_unless_only_a_lost_waiter_wanted_it(client, daemon, bivy):
    gate = bivy.folder / "gate"
    user = daemon.user()
    file = pool_file(user, local("env", gated(gate)), size=2)
    assert "timed out" in user.run("create", "-f", file, "--timeout=1s", expect=3).stderr
    waiter = enqueue(client, 0)
    started = gate.with_suffix(".started")
    wait_until(lambda: started.exists() and started.read_text() == "\n" * 3)
    members = [each["namespace"] for each in status(client)["members"]]
    daemon.kill()
    assert waiter.exception().code() == grpc.StatusCode.UNAVAILABLE

    gate.touch()
    daemon.start()
    wait_until(client.reachable)
    after = await_status(client, ready=2, filling=0, leaving=0, waiting=0)["members"]
    assert [each["namespace"] for each in after] == members[:2]
    assert len(directories(bivy)) == 2
    client.DeletePool(name="small")
    wait_until(lambda: not remains(bivy))


def test_a_pool_that_a_command_wrote_to_the_store_is_kept_full(serve, bivy):
    a, _, _, _ = serve()
    bivy.run("create", "-n", "a", "-f", pool_file(bivy))
    taken = bivy.json("claim", "a/small")["namespace"]
    await_status(a, ready=1, claimed=1)
    assert a.Claim(name="small")["namespace"] != taken
    a.refused("PERMISSION_DENIED", "Destroy", namespace=taken, name="env")


def test_200_claimers_race_for_20_members_through_cancels_and_kills(client, daemon, bivy):
    fill(client, size=20, max=20)
    handed_out = []
    most = 0
    over = threading.Event()

    def watch_the_provider():
        nonlocal most
        while not over.wait(0.005):
            most = max(most, len(directories(bivy)))

    def insist(method, **fields):
        while True:
            try:
                return getattr(client, method)(**fields)
            except Refused as refusal:
                if refusal.code != "UNAVAILABLE":
                    raise
                time.sleep(0.1)

    def claimer(number):
        fields = {"name": "small", "request_id": f"job-{number}"}
        if number % 2:
            # A cancelled call may have been served, and only a repeat of its id can tell.
            call = client.start("Claim", **fields)
            time.sleep(random.Random(number).uniform(0, 2))
            call.cancel()
            fields["no_wait"] = number % 4 == 1
        try:
            claim = insist("Claim", **fields)
        except Refused as refusal:
            if fields.get("no_wait") and refusal.reason == "NONE_READY":
                return
            raise
        handed_out.append(claim["namespace"])
        # This fails if the member is gone, or another claimer has had it.
        Path(claim["outputs"]["env"]["directory"], "taken").touch(exist_ok=False)
        insist("Destroy", namespace=claim["namespace"], name="env")

    with ThreadPoolExecutor(201) as threads, contextlib.ExitStack() as cleanup:
        cleanup.callback(over.set)
        threads.submit(watch_the_provider)
        claimers = [threads.submit(claimer, number) for number in range(200)]
        for ended in (10, 50, 90):
            wait_until(lambda ended=ended: sum(each.done() for each in claimers) >= ended)
            daemon.kill()
            daemon.start()
        for each in claimers:
            each.result()
        insist("DeletePool", name="small")
        wait_until(lambda: not remains(bivy))

    assert len(set(handed_out)) == len(handed_out) >= 150
    assert most == 20
    wait_until(lambda: client.ListPools() == {})
