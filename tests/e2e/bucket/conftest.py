import pytest

from local.documents import kill_processes_in


@pytest.fixture(autouse=True)
def _use_the_bucket(bivy, bucket):
    """Automatic, so that no test runs bivy without the lab's endpoint."""
    bivy.env |= {"AWS_ENDPOINT_URL": bucket.gateway.endpoint} | bucket.variables()
    yield
    kill_processes_in(bivy.root)
