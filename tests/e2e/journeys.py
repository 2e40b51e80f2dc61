"""Ways to take resources from create to gone through bivyd, for any provider's tests."""

import random
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from bivyd import GRPCURL, STUBS, Daemon, Message, Refused, phase_of
from harness import EXAMPLES, wait_until


def with_grpcurl(daemon: Daemon, manifest: Path, while_ready: Callable[[], object]) -> None:
    (created,) = daemon.grpcurl("Create", manifest=manifest.read_text())
    first, *_ = names = [each["metadata"]["name"] for each in created["resources"]]
    name = names[-1]
    wait_until(lambda: phase_of(daemon.grpcurl("Get", name=name)[0]) == "READY", 600)
    assert daemon.grpcurl("GetOutputs", name=name)[0]["outputs"]
    while_ready()
    daemon.grpcurl("Destroy", name=first, cascade=True)
    assert daemon.grpcurl("Watch", name=first)[-1]["event"]["type"] == "EVENT_TYPE_DESTROYED"


def with_python(daemon: Daemon, manifest: Path, while_ready: Callable[[], object]) -> None:
    """The example's test command says that it runs, and then waits for a line."""
    test = ["sh", "-c", 'echo "testing $OUTPUTS"; read -r line']
    address = f"127.0.0.1:{daemon.port}"
    argv = [sys.executable, str(EXAMPLES / "orchestrator.py"), address, str(manifest), *test]
    with subprocess.Popen(
        argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env={"PYTHONPATH": STUBS}
    ) as process:
        assert process.stdout
        assert process.stdout.readline().startswith('testing {"')
        while_ready()
        process.communicate("\n", 600)
    assert process.returncode == 0


JOURNEYS = [
    pytest.param(with_grpcurl, marks=pytest.mark.skipif(not GRPCURL, reason="run ./dev labs aws")),
    with_python,
]


def through_kills(
    daemon: Daemon,
    spec: Message,
    count: int,
    kills: int,
    seed: int,
    while_ready: Callable[[list[str]], object],
    uptime: float,
) -> None:
    """Kills the server at random, half the times during the creates and half during the destroys.

    A request is repeated only if it got no answer, so the server alone must finish the others.
    """
    dice = random.Random(seed)
    client = daemon.client()
    names = [f"r{number}" for number in range(count)]

    def answered(method: str, **fields: object) -> Message:
        def attempt() -> Message | None:
            try:
                return dict(getattr(client, method)(**fields)["resources"][0])
            except Refused as refusal:
                assert refusal.code == "UNAVAILABLE", refusal  # noqa: PT017
                return None

        return wait_until(attempt)

    def send(request: Callable[[str], Message], phase: str) -> list[str]:
        with ThreadPoolExecutor(32) as clients:
            answers = clients.map(request, names)
            for _ in range(kills // 2):
                time.sleep(dice.uniform(0, uptime))
                daemon.kill()
                daemon.start()
            uids = [each["metadata"]["uid"] for each in answers]
        wait_until(client.reachable)
        busy = ["PHASE_PENDING", "PHASE_CREATING", "PHASE_DESTROYING"]
        wait_until(lambda: not client.names(phases=busy), 1800, interval=0.3)
        assert len(client.names(phases=[phase])) == count
        return uids

    def create(name: str) -> Message:
        document = {"metadata": {"name": name}, "spec": spec}
        return answered("Create", resources=[document], request_id=name)

    uids = send(create, "PHASE_READY")
    while_ready(uids)
    assert send(lambda name: answered("Destroy", name=name), "PHASE_DESTROYED") == uids
