"""What was accepted is finished, however the server stops."""

import resource
import signal
import time
from collections import Counter

import grpc
import pytest

from bivyd import Refused, slow
from harness import wait_until
from journeys import through_kills


def test_200_resources_survive_20_kills(daemon, request):
    def while_ready(uids):
        parts = Counter((mark["uid"], mark["part"]) for mark in daemon.objects())
        assert parts == {(uid, part): 1 for uid in uids for part in "012"}

    spec = slow("", parts=3, latency="40ms", readyAfter="300ms")["spec"]
    seed = request.config.getoption("--seed")
    through_kills(daemon.start(), spec, 200, 20, seed, while_ready, uptime=0.3)
    assert daemon.objects() == []


def test_an_accepted_resume_is_not_lost(client, daemon):
    client.ready(slow("a"))
    daemon.flag("denied").touch()
    client.Resume(name="a", config={"parts": 2})
    daemon.kill()
    daemon.flag("denied").unlink()
    daemon.start().client().wait("a", "READY")
    assert len(daemon.objects()) == 2


def test_a_rollback_after_a_restart_takes_the_whole_request(client, daemon):
    top = slow("top", {"dependsOn": ["base"]}, parts=2, fails=True, readyAfter="2s")
    client.create(slow("base"), top)
    wait_until(lambda: len(daemon.objects()) == 2)
    daemon.kill()
    daemon.start().client().wait("base", "DESTROYED")
    assert daemon.objects() == []


def test_it_finishes_what_a_dead_command_left(daemon, bivy):
    text = "{apiVersion: bivy.dev/v1alpha1, kind: Resource, metadata: {name: a},\n"
    text += " spec: {provider: slow, config: {parts: 2, readyAfter: 1s}}}"
    command = bivy.spawn("create", "-f", bivy.write(text))
    wait_until(daemon.objects)
    command.kill()
    command.wait()
    daemon.start().client().wait("a", "READY")
    assert len(daemon.objects()) == 2


def test_sigterm_lets_calls_return_and_rolls_nothing_back(client, daemon, bivy):
    client.create(slow("a", parts=2, latency="1s"))
    watch = client.watch()
    watch.initial_metadata()
    wait_until(daemon.objects)
    daemon.stop()
    with pytest.raises(grpc.RpcError, match="the server is stopping"):
        list(watch)
    (made,) = daemon.cloud.glob("*/*")
    status = bivy.json("status", "a")["status"]
    assert (status["phase"], status["parts"][0]["id"]) == ("Creating", made.name)
    daemon.start().client().wait("a", "READY")
    assert len(daemon.objects()) == 2


def restart_until(daemon, settled):
    """As a supervisor would. Returns a client, and how often the server died."""
    client, deaths = daemon.client(), 0

    def poll():
        nonlocal deaths
        if daemon.process.poll() is not None:
            deaths += 1
            assert deaths < 10
            daemon.start()
        try:
            return settled(client)
        except Refused as refusal:
            assert refusal.code == "UNAVAILABLE"  # noqa: PT017
            return False

    wait_until(poll)
    return client, deaths


@pytest.mark.parametrize("verb", ["create", "status"])
def test_a_create_that_keeps_killing_the_server_is_set_aside(client, daemon, verb):
    # Their calls are out at every death.
    others = [f"r{number}" for number in range(4)]
    client.create(*(slow(name, latency="200ms") for name in others))
    client.create(
        slow("gate", readyAfter="300ms"),
        slow("fatal", {"dependsOn": ["gate"]}, crashIn=verb),
        keep_on_failure=True,
    )
    client, deaths = restart_until(daemon, lambda each: each.phase("fatal") == "FAILED")
    status = client.Get(name="fatal")["status"]
    assert (deaths, status["setAside"]) == (3, True)
    assert f"kept killing the server in `{verb}`" in status["failure"]["message"]
    assert daemon.metrics()["bivy_set_aside_calls"] == 1
    assert "default/fatal" in daemon.process.log
    for name in others:
        client.wait(name, "READY")

    daemon.flag("fixed").touch()
    client.Resume(name="fatal")
    assert "setAside" not in client.wait("fatal", "READY")["status"]
    assert len(daemon.objects()) == 6


def test_kills_from_outside_do_not_set_a_waiting_call_aside(client, daemon):
    client.create(slow("a", latency="2s"))
    for _ in range(4):
        time.sleep(0.5)
        daemon.kill()
        daemon.start()
    daemon.client().wait("a", "READY")


def test_a_destroy_that_keeps_killing_the_server_stays_named(client, daemon):
    client.ready(slow("fatal", crashIn="destroy"))
    client.AddFinalizer(name="fatal", finalizer="wait")
    client.Destroy(name="fatal")

    def blocked(each):
        each.RemoveFinalizer(name="fatal", finalizer="wait")
        return "set aside" in str(each.Get(name="fatal")["status"].get("blockers"))

    client, deaths = restart_until(daemon, blocked)
    assert (deaths, len(daemon.objects())) == (3, 1)
    daemon.flag("fixed").touch()
    client.Resume(name="fatal")
    client.wait("fatal", "DESTROYED")
    assert daemon.objects() == []


def test_a_request_that_keeps_killing_the_server_is_refused(daemon):
    def refused(client):
        try:
            client.create(slow("fatal", crashIn="plan"))
        except Refused as refusal:
            return "set aside" in refusal.message

    assert restart_until(daemon.start(), refused)[1] == 3


def test_a_full_disk_refuses_requests_and_the_work_goes_on_afterwards(client, daemon):
    client.create(slow("a", parts=2, readyAfter="1s"))
    wait_until(daemon.objects)
    unlimited = resource.RLIM_INFINITY
    # Above the size of its log, and below that of the store's.
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (30_000, unlimited))
    client.refused("UNAVAILABLE", "Create", resources=[slow("b")])
    assert client.names() == ["a"]
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    client.wait("a", "READY")
    assert len(daemon.objects()) == 2


def test_a_second_server_is_refused_the_state_and_the_port(daemon, bivy):
    first = daemon.start().process
    assert "another bivyd" in daemon.spawn(listen="127.0.0.1:0").finish(2).stderr
    bivy.state = bivy.folder / "second"
    assert "cannot listen" in daemon.spawn().finish(2).stderr
    first.send_signal(signal.SIGINT)
    first.finish(0)
