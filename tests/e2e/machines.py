"""One environment, used from machines that share no disk."""

import contextlib
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness import Bivy, timestamp

WAYS = ["bucket", pytest.param("server", marks=pytest.mark.uses_bivyd)]
PATIENCE = 900


@contextlib.contextmanager
def shared_store(way: str, bivy: Bivy, request: pytest.FixtureRequest) -> Iterator[Bivy]:
    """Returns a user of a bucket or a server. With a server, only that has `bivy`'s credentials."""
    with Bivy(bivy.folder / "user") as user:
        del user.env["BIVY_STATE"]
        if way == "bucket":
            user.env = bivy.env | request.getfixturevalue("bucket").variables()
            yield user
            return
        from bivyd import Daemon  # A build without bivyd has no stubs to import.

        with Daemon(bivy) as daemon:
            user.env["BIVY_SERVER"] = f"127.0.0.1:{daemon.start().port}"
            yield user


def from_four_machines(
    user: Bivy, manifest: Path, name: str, output: str, expiry: Callable[[], str]
) -> str:
    """Creates, enters, extends and destroys. `expiry` asks the cloud. Returns `$output`."""

    def elsewhere(*words: str | Path) -> str:
        user.move()
        return user.spawn(*words).finish(timeout=PATIENCE).stdout

    elsewhere("create", "-f", manifest)
    printed = elsewhere("exec", name, "--", "printenv", output)
    began = time.time()
    elsewhere("extend", name, "--ttl", "9h")
    assert began <= timestamp(expiry()) - 9 * 3600 <= time.time() + 1
    elsewhere("destroy", name)
    return printed.strip()
