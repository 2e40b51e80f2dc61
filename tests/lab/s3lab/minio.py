"""A private MinIO server, which accepts the AWS lab's key."""

import os
import re
import subprocess
import time
from pathlib import Path
from typing import Any, Self

PROGRAM = (
    Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "bivy/labs/minio/bin/minio"
)
PATIENCE = 120


class Minio:
    """Keeps its data in `folder`, and has one bucket."""

    bucket = "bivy-state"
    endpoint = ""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def __enter__(self) -> Self:
        from awslab.clients import KEY, SECRET, client  # Only this needs the AWS lab's Python.

        env = {
            "HOME": str(self._folder),
            "MINIO_ROOT_USER": KEY,
            "MINIO_ROOT_PASSWORD": SECRET,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_CI_CD": "on",
        }
        deadline = time.monotonic() + PATIENCE
        log = self._folder / "log"
        with log.open("wb") as file:
            argv = [str(PROGRAM), "server", "--address", "127.0.0.1:0", f"{self._folder}/data"]
            self._process = subprocess.Popen(argv, env=env, stdout=file, stderr=file)
        while not (found := re.search(r"API: (http://127.0.0.1:\d+)", log.read_text())):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise RuntimeError(f"MinIO did not start:\n{log.read_text()}")
            time.sleep(0.05)
        self.endpoint = found[1]
        self.client: Any = client("s3", self.endpoint)
        self.client.create_bucket(Bucket=self.bucket)
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def list_keys(self, prefix: str) -> list[str]:
        """The keys below `prefix`, without it."""
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.bucket, Prefix=f"{prefix}/"
        )
        return [
            each["Key"][len(prefix) + 1 :] for page in pages for each in page.get("Contents", [])
        ]

    def read(self, key: str) -> bytes:
        return bytes(self.client.get_object(Bucket=self.bucket, Key=key)["Body"].read())

    def write(self, key: str, body: bytes) -> None:
        self.client.put_object(Bucket=self.bucket, Key=key, Body=body)
