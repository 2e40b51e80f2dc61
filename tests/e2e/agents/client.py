"""The driver for `bivy --server`."""

from agents.cli import CliDriver
from harness import wait_until


class ClientDriver(CliDriver):
    def wait_gone(self, name: str) -> None:
        """The server destroys what expires, with no command running."""
        wait_until(lambda: name not in self.world.names())
        self.catch_up()
