"""The real controller and its agents as processes, on a control plane that has no node.

A pod costs seconds, and would take the local provider's root with it when it ends.
"""

import contextlib
import itertools
import json
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from agents.driver import SETTLE_FLAG, resource
from harness import BUILD, SANITIZERS, wait_until
from kube.installation import CHART, SYSTEM
from kubelab import ApiError, Lab, Object

PROGRAM = BUILD / "bin/bivy-kube"
POLL = 0.05
"""Seconds between reads, each of which costs the API server a TLS handshake."""


class Cluster:
    def __init__(self, lab: Lab, folder: Path) -> None:
        self.lab, self.folder, self.root = lab, folder, folder / "root"
        self.system = lab.api.within(SYSTEM)
        self.log_path = folder / "log"
        """The controller and all agents write to it."""
        self._agents: dict[str, subprocess.Popen[bytes]] = {}
        self._waiters: list[threading.Thread] = []
        self._running = contextlib.ExitStack()
        self._probes = itertools.count(1)
        lab.kubectl("apply", "--server-side", "--force-conflicts", "-f", CHART / "crds")
        for plural in "resources", "resourcetemplates":
            lab.api.wait_for("CustomResourceDefinition", f"{plural}.bivy.dev", "Established")
        lab.api.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM}})
        self.system.apply(resource("probe", dependsOn=["absent"]))

    def start(self, lease: str = "2m") -> None:
        """The default lease is long, so that a busy machine does not look like a dead agent."""
        self._running.enter_context(self._kubelet())
        self._running.enter_context(self._controller(lease))

    def stop(self) -> None:
        """Kills the controller, and then its agents."""
        self._running.close()

    def probe_controller(self) -> None:
        """Returns once the controller has looked at all that was queued before this call."""
        edit = {"spec": {"timeout": f"{next(self._probes)}h"}}
        generation = self.system.patch("Resource", "probe", edit)["metadata"]["generation"]
        self._wait_for_probe(lambda p: p.get("status", {}).get("observedGeneration") == generation)

    def probe_gates(self) -> None:
        """The same for the gates, which remove the finalizer of a test that does not exist."""
        stale = {"metadata": {"finalizers": ["in-use.bivy.dev/absent"]}}
        self.system.patch("Resource", "probe", stale)
        self._wait_for_probe(lambda p: not p["metadata"].get("finalizers"))

    @contextlib.contextmanager
    def _controller(self, lease: str) -> Iterator[None]:
        flags = "--image=unused", f"--lease={lease}", '--agent-pod={"schedulerName": "nobody"}'
        where = f"--kubeconfig={self.lab.kubeconfig}", f"--namespace={SYSTEM}"
        with self._spawn("controller", "--identity=test", SETTLE_FLAG, *flags, *where) as process:
            try:
                yield
                assert process.poll() is None, self.log_path.read_text()
            finally:
                process.kill()

    @contextlib.contextmanager
    def _kubelet(self) -> Iterator[None]:
        """Runs the command of each agent's pod, with the rights of the pod's service account."""
        api = self.lab.api.within("")
        connection = HTTPSConnection("127.0.0.1", api.port, context=api.tls)
        connection.request("GET", f"{api.path('Pod')}?watch=true&labelSelector=bivy.dev/task")
        stream = connection.sock

        def follow() -> None:
            with contextlib.suppress(OSError, HTTPException):  # The watch has been shut down.
                for line in connection.getresponse():
                    self._on_pod(**json.loads(line))

        follower = threading.Thread(target=follow)
        follower.start()
        try:
            yield
        finally:
            socket.socket.shutdown(stream, socket.SHUT_RDWR)
            follower.join()
            connection.close()
            for agent in self._agents.values():
                agent.kill()
            for waiter in self._waiters:
                waiter.join()

    def _wait_for_probe(self, predicate: Callable[[Object], bool]) -> None:
        time.sleep(POLL)  # The controller gathers changes for a moment before it looks.
        wait_until(lambda: predicate(self.system.get("Resource", "probe")), interval=POLL)

    def _spawn(self, *args: str) -> subprocess.Popen[bytes]:
        env = SANITIZERS | {"BIVY_LOCAL_ROOT": str(self.root)}
        env["BIVY_PLUGIN_PATH"] = str(BUILD / "tests/plugins")
        env["BIVY_SLOW_CLOUD"] = str(self.folder / "cloud")
        with self.log_path.open("a") as log:
            return subprocess.Popen([PROGRAM, *args], env=env, cwd=self.folder, stderr=log)

    def _on_pod(self, type: str, object: Object) -> None:
        uid, spec = object["metadata"]["uid"], object["spec"]
        if type == "ADDED" and object["status"]["phase"] == "Pending":
            account = object["metadata"]["namespace"], spec["serviceAccountName"]
            kubeconfig = self.lab.write_kubeconfig(self.folder / f"{uid}.json", *account)
            args = *spec["containers"][0]["args"], f"--kubeconfig={kubeconfig}"
            self._agents[uid] = self._spawn(*args)
            self._waiters.append(threading.Thread(target=self._report_end, args=(object,)))
            self._waiters[-1].start()
        elif type == "DELETED" and uid in self._agents:
            self._agents[uid].terminate()

    def _report_end(self, pod: Object) -> None:
        metadata = pod["metadata"]
        phase = "Succeeded" if self._agents[metadata["uid"]].wait() == 0 else "Failed"
        with contextlib.suppress(ApiError):  # The pod has been deleted.
            api = self.lab.api.within(metadata["namespace"])
            api.patch("Pod", metadata["name"], {"status": {"phase": phase}}, status=True)
