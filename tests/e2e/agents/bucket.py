"""The driver for the `bivy` command with its store in a bucket."""

from subprocess import CompletedProcess

from agents.cli import CliDriver
from harness import Argument, Bivy
from s3lab.fixtures import Bucket


class BucketDriver(CliDriver):
    """Each command runs on a machine that has seen none of the others."""

    def __init__(self, bivy: Bivy, bucket: Bucket) -> None:
        bivy.env |= bucket.variables() | {"BIVY_ALLOW": "local,hooks"}
        super().__init__(bivy)

    def _run(
        self, *args: Argument, input: str | None = None, statuses: tuple[int, ...] = (0,)
    ) -> CompletedProcess[str]:
        self.bivy.move()
        return super()._run(*args, input=input, statuses=statuses)
