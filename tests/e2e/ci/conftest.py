import pytest

from local.documents import kill_processes_in


@pytest.fixture(autouse=True)
def _end_what_the_test_left(bivy):
    yield
    kill_processes_in(bivy.root)
