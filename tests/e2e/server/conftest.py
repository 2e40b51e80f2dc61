import pytest

from bivyd import Daemon


@pytest.fixture
def daemon(bivy):
    """Not started yet."""
    with Daemon(bivy) as each:
        yield each


@pytest.fixture
def client(daemon):
    return daemon.start().client()
