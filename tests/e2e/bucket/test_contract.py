"""The store in a bucket passes the tests that SQLite does, and some of its own."""

import subprocess

import pytest

from awslab.clients import aws_variables, client
from harness import BUILD, SANITIZERS


@pytest.fixture(params=["minio", "moto"])
def endpoint(request, minio):
    if request.param == "minio":
        return minio.endpoint
    endpoint = request.getfixturevalue("account").endpoint
    client("s3", endpoint, "us-east-1").create_bucket(Bucket=minio.bucket)
    return endpoint


def test_the_store_on_a_server(endpoint, minio):
    env = aws_variables(endpoint) | SANITIZERS | {"BIVY_TEST_BUCKET": minio.bucket}
    program = BUILD / "tests/test_bucket_store"
    done = subprocess.run([program], env=env, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "OK ] Bucket/AnyStore." in done.stdout
