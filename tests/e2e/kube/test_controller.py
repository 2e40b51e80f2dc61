"""The controller is killed after each of its writes, and frozen."""

import signal
import threading

import pytest

from kube.outside import controller, without_the_charts_controller
from kube.tenant import MARKER, until


@pytest.fixture
def vacancy(tenant):
    with without_the_charts_controller(tenant.lab):
        yield


def test_a_controller_killed_after_every_write_creates_once_and_lets_go(tenant, vacancy, tmp_path):
    writes, lock, armed = [], threading.Lock(), threading.Event()

    def crash(*write):
        with lock:
            if armed.is_set() and write not in writes:
                writes.append(write)
                running.crash()

    with controller(tenant.lab, tmp_path, "mortal", crash) as running:
        armed.set()
        try:
            tenant.add("a")
            tenant.wait_ready("a")
            assert len(tenant.items("a")) == 1
            tenant.delete("a")
            tenant.assert_nothing_left()
        finally:
            with lock:
                armed.clear()

    def places(*words):
        texts = (f"{path} {body.decode()}" for path, body in writes)
        return [i for i, text in enumerate(texts) if all(word in text for word in words)]

    uid = tenant.uids["a"]
    copied, marked = places("POST", f"bivy-credentials-{uid}"), places("PATCH", MARKER)
    create, destroy = places("POST", "/jobs", uid)
    assert copied[0] < marked[0] < create < destroy


def test_only_the_leader_writes_and_a_frozen_one_is_replaced_and_steps_down(
    tenant, vacancy, tmp_path
):
    writers = []

    def start(name):
        def note(path, body):
            if tenant.api.namespace in f"{path} {body.decode()}":
                writers.append(name)

        return controller(tenant.lab, tmp_path, name, note)

    with start("first") as first:
        until(lambda: "leading" in first.log)
        with start("second") as second:
            until(lambda: "waiting for the lead" in second.log)
            tenant.add("a")
            tenant.wait_ready("a")
            assert set(writers) == {"first"}

            first.process.send_signal(signal.SIGSTOP)
            until(lambda: "leading" in second.log)
            writers.clear()
            tenant.delete("a")
            first.process.send_signal(signal.SIGCONT)
            until(lambda: first.process.poll() == 1)
            tenant.assert_nothing_left()
            assert set(writers) == {"second"}
