import contextlib
import os
import signal

import pytest

from local.documents import processes_in


@pytest.fixture(autouse=True)
def _end_what_the_test_left(bivy):
    yield
    for pid in processes_in(bivy.root):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"
