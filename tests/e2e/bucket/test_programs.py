"""A provider's program does not outlast the lease under which it was started."""

import signal

from harness import wait_until
from local.documents import is_running, pid_in, resource, write


def test_the_program_of_a_stalled_bivy_is_killed_and_its_work_is_done_again(bivy):
    bivy.env |= {"BIVY_LEASE": "4s", "BIVY_SETTLE": "300ms"}
    create = "echo create >>log; [ -e child ] && exit; sleep 600 & echo $! >child; wait"
    config = {"create": ["sh", "-c", create], "destroy": ["sh", "-c", "echo destroy >>log"]}
    process = bivy.spawn("create", "-f", write(bivy, resource("thing", config, provider="exec")))
    child = pid_in(bivy.folder / "child")

    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not is_running(child))
    process.send_signal(signal.SIGCONT)
    assert "as the lease had lapsed" in process.finish().stderr
    steps = (bivy.folder / "log").read_text().split()
    assert (steps[:2], steps[-2:]) == (["create", "destroy"], ["destroy", "create"])


def test_so_is_its_hook(bivy):
    bivy.env["BIVY_LEASE"] = "4s"
    script = "echo hook >>log; [ -e child ] && exit; sleep 600 & echo $! >child; wait"
    hooks = {"postCreate": [{"name": "fill", "command": ["sh", "-c", script]}]}
    process = bivy.spawn("create", "-f", write(bivy, resource("thing", hooks=hooks)))
    child = pid_in(bivy.folder / "child")

    process.send_signal(signal.SIGSTOP)
    wait_until(lambda: not is_running(child))
    process.send_signal(signal.SIGCONT)
    process.finish()
    assert (bivy.folder / "log").read_text().split()[:2] == ["hook", "hook"]


def test_a_program_runs_on_while_its_lease_is_renewed(bivy):
    bivy.env["BIVY_LEASE"] = "6s"
    config = {"create": ["sh", "-c", "echo create >>log; sleep 8"], "destroy": ["true"]}
    bivy.run("create", "-f", write(bivy, resource("thing", config, provider="exec")))
    assert (bivy.folder / "log").read_text() == "create\n"
