import pytest


@pytest.fixture
def strict():
    """No waits: a test turns on the one that it is about, and skips the clock past it."""
    from awslab import INSTANT  # late, so that a missing lab can be skipped

    return INSTANT


@pytest.fixture
def aws(proxy):
    from lab_steps import Steps

    return Steps(proxy.endpoint)
