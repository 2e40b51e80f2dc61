"""The driver for the `bivy` command."""

import json
from subprocess import CompletedProcess

from agents.driver import SETTLE_FLAG, CreateFailedError, Driver, RefusedError
from agents.world import Object
from harness import BUILD, Argument, Bivy, Process, wait_until

REFUSED = 2
RUN_LEFT_SOMETHING = 123


class CliDriver(Driver):
    def __init__(self, bivy: Bivy) -> None:
        super().__init__(bivy.root)
        self.bivy = bivy
        self._flags = SETTLE_FLAG, "-n", self.namespace, "--plugin-dir", BUILD / "tests/plugins"
        self._destroys: list[Process] = []

    def create(self, *documents: Object) -> None:
        done = self._run("create", "-f", "-", input=json.dumps(documents), statuses=(0, 1, 3))
        if done.returncode != 0:
            raise CreateFailedError(done.stderr)

    def edit(self, document: Object) -> None:
        self.create(document)

    def request_destroy(self, name: str, *dependents: str) -> None:
        self._destroys.append(self.bivy.spawn(*self._flags, "destroy", name, *dependents))

    def destroy(self, name: str, *dependents: str) -> None:
        self._run("destroy", name, *dependents)

    def protect(self, name: str) -> None:
        self._run("protect", name)

    def unprotect(self, name: str) -> None:
        self._run("unprotect", name)

    def release(self, name: str) -> None:
        self._run("release", name)

    def extend(self, name: str, seconds: int | None) -> None:
        self._run("extend", name, "--ttl", f"{seconds}s" if seconds else "never")

    def add_finalizer(self, name: str, finalizer: str) -> None:
        self._run("finalizer", "add", name, finalizer)

    def remove_finalizer(self, name: str, finalizer: str) -> None:
        self._run("finalizer", "remove", name, finalizer)

    def run_test(self, *documents: Object, passes: bool) -> None:
        file = self.bivy.write(json.dumps(documents))
        command, status = ("true", 0) if passes else ("false", 1)
        self._run("run", "-f", file, "--", command, statuses=(status, RUN_LEFT_SOMETHING))

    def phase(self, name: str) -> str:
        return str(self.bivy.json(*self._flags, "status", name)["status"]["phase"])

    def events(self, name: str) -> list[str]:
        events = self.bivy.json(*self._flags, "events", name)
        return [event["message"] for event in events if event["type"] != "Requested"]

    def catch_up(self) -> None:
        while self._destroys:
            self._destroys.pop().finish()
        self._run("resume")

    def wait_gone(self, name: str) -> None:
        """Nothing expires while no command runs, so this repeats `resume`."""

        def gone() -> bool:
            self.catch_up()
            return name not in self.world.names()

        wait_until(gone, interval=0.25)

    def _run(
        self, *args: Argument, input: str | None = None, statuses: tuple[int, ...] = (0,)
    ) -> CompletedProcess[str]:
        done = self.bivy.run(*self._flags, *args, input=input, expect=None)
        if done.returncode == REFUSED:
            raise RefusedError(done.stderr)
        assert done.returncode in statuses, done
        return done
