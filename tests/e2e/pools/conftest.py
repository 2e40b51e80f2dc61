import contextlib

import pytest

from local.documents import kill_processes_in
from pools.site import Site


@pytest.fixture(params=["folder", "bucket", pytest.param("server", marks=pytest.mark.uses_bivyd)])
def way(request):
    return request.param


@pytest.fixture
def site(way, bivy, request):
    with contextlib.ExitStack() as stack:
        user = bivy
        if way == "bucket":
            bucket = request.getfixturevalue("bucket")
            bivy.env |= bucket.variables() | {"AWS_ENDPOINT_URL_S3": bucket.minio.endpoint}
        elif way == "server":
            from bivyd import Daemon  # A build without bivyd has no stubs to import.

            user = stack.enter_context(Daemon(bivy)).start("--allow=local,hooks").user()
        yield Site(user, way)
    kill_processes_in(bivy.root)


@pytest.fixture
def gate(tmp_path):
    return tmp_path / "gate"
