"""One lab for all of pytest's workers."""

import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from openstacklab.lab import Lab


def shared_lab(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Lab]:
    """The first worker to come starts it, and the last to leave stops it."""
    if running := os.environ.get("BIVY_TEST_OPENSTACK"):
        yield Lab(Path(running))
        return
    shared = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        shared = shared.parent
    lab = Lab(shared / "openstack")
    with (shared / "door").open("w") as door, (shared / "users").open("w") as users:
        fcntl.flock(door, fcntl.LOCK_EX)
        fcntl.flock(users, fcntl.LOCK_SH)
        if not lab.processes.running():
            lab.start()
        fcntl.flock(door, fcntl.LOCK_UN)
        yield lab
        fcntl.flock(door, fcntl.LOCK_EX)
        try:
            fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return
        lab.processes.stop_all()
