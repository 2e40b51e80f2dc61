"""pytest fixtures: one MinIO per test process, and a prefix of its own for each test."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.util import find_spec

import pytest

from s3lab.gateway import Gateway
from s3lab.minio import PROGRAM, Minio


@dataclass(frozen=True)
class Bucket:
    minio: Minio
    gateway: Gateway
    prefix: str

    @property
    def address(self) -> str:
        return f"s3://{self.minio.bucket}/{self.prefix}"

    def variables(self) -> dict[str, str]:
        """Leads bivy to this store through the gateway, and says nothing about other services."""
        from awslab.clients import aws_variables

        variables = aws_variables(self.gateway.endpoint)
        variables["AWS_ENDPOINT_URL_S3"] = variables.pop("AWS_ENDPOINT_URL")
        return variables | {"BIVY_STATE": self.address}

    def list_keys(self, folder: str = "") -> list[str]:
        return [key for key in self.minio.list_keys(self.prefix) if key.startswith(folder)]


@pytest.fixture(scope="session")
def minio(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Minio]:
    if not PROGRAM.exists() or not find_spec("botocore"):
        pytest.skip("this needs MinIO: run ./dev labs aws minio")
    with Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def bucket(minio: Minio) -> Iterator[Bucket]:
    with Gateway(minio.endpoint) as gateway:
        yield Bucket(minio, gateway, f"team/{secrets.token_hex(6)}")
