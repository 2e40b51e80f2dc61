"""Runs the real bivyd in a user's sandbox, and talks to it through the generated stubs."""

import contextlib
import hashlib
import json
import re
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import grpc
from google.protobuf import json_format

from harness import BUILD, PATIENCE, Argument, Bivy, Process, wait_until

STUBS = BUILD / "stubs" / "python"
sys.path.append(str(STUBS))

from bivy.v1alpha1 import provisioner_pb2 as api  # noqa: E402
from bivy.v1alpha1 import provisioner_pb2_grpc as rpc  # noqa: E402

Message = dict[str, Any]
GRPCURL = shutil.which("grpcurl", path=Path(sys.executable).parent) or shutil.which("grpcurl")


class Refused(Exception):
    def __init__(self, error: Any) -> None:
        super().__init__(f"{error.code().name}: {error.details()}")
        self.code: str = error.code().name
        self.message: str = error.details()
        refusal = api.Refusal()
        if trailer := dict(error.trailing_metadata() or ()).get("grpc-status-details-bin"):
            api.StatusDetails.FromString(trailer).details[0].Unpack(refusal)
        self.reason: str = api.Reason.Name(refusal.reason).removeprefix("REASON_")
        self.violations: list[Message] = list(map(as_dict, refusal.violations))


def as_dict(message: Any) -> Message:
    return dict(json_format.MessageToDict(message))


def slow(name: str, spec: Mapping[str, Any] | None = None, **config: Any) -> Message:
    """A document for the plugin in tests/plugins/slow.cpp."""
    return {
        "metadata": {"name": name},
        "spec": {"provider": "slow", "config": config, **(spec or {})},
    }


def account(name: str, **fields: Any) -> Message:
    """An entry of the config's `accounts`. Its token is its name."""
    return {"name": name, "tokenSha256": [hashlib.sha256(name.encode()).hexdigest()], **fields}


def phase_of(resource: Message) -> str:
    return str(resource["status"]["phase"]).removeprefix("PHASE_")


class Client:
    """`client.Get(name="a")` takes and returns messages in their JSON form."""

    def __init__(self, port: int, token: str = "", credentials: Any = None) -> None:
        address = f"127.0.0.1:{port}"
        options = [
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.enable_http_proxy", 0),
            ("grpc.initial_reconnect_backoff_ms", 100),
            ("grpc.max_reconnect_backoff_ms", 100),
            # A window that stays small, so that a watcher which stops reading soon shows.
            ("grpc.http2.bdp_probe", 0),
        ]
        self.channel = (
            grpc.secure_channel(address, credentials, options)
            if credentials
            else grpc.insecure_channel(address, options)
        )
        self.stub = rpc.ProvisionerStub(self.channel)
        self.metadata = [("authorization", f"Bearer {token}")] if token else []

    def request(self, method: str, **fields: Any) -> Any:
        return json_format.ParseDict(fields, getattr(api, f"{method}Request")())

    def __getattr__(self, method: str) -> Callable[..., Message]:
        def call(deadline: float = PATIENCE, **fields: Any) -> Message:
            request = self.request(method, **fields)
            try:
                return as_dict(getattr(self.stub, method)(request, deadline, self.metadata))
            except grpc.RpcError as error:
                raise Refused(error) from None

        return call

    def refused(self, code: str, method: str, **fields: Any) -> Refused:
        __tracebackhide__ = True
        try:
            response = getattr(self, method)(**fields)
        except Refused as refusal:
            assert refusal.code == code, refusal  # noqa: PT017
            return refusal
        raise AssertionError(f"{method} was not refused: {response}")

    def reachable(self) -> bool:
        try:
            self.ListProviders()
        except Refused as refusal:
            return refusal.code != "UNAVAILABLE"
        return True

    def watch(self, **fields: Any) -> Any:
        return self.stub.Watch(self.request("Watch", **fields), PATIENCE, self.metadata)

    def start(self, method: str, **fields: Any) -> Any:
        """Returns the future of a call, which can be cancelled."""
        request = self.request(method, **fields)
        return getattr(self.stub, method).future(request, PATIENCE, self.metadata)

    def create(self, *documents: Message, **fields: Any) -> list[Message]:
        return list(self.Create(resources=list(documents), **fields)["resources"])

    def ready(self, *documents: Message, **fields: Any) -> list[Message]:
        names = [each["metadata"]["name"] for each in self.create(*documents, **fields)]
        return [self.wait(name, "READY") for name in names]

    def phase(self, name: str) -> str:
        return phase_of(self.Get(name=name))

    def wait(self, name: str, phase: str) -> Message:
        """Until it has that phase, and no create is owed."""

        def reached() -> Message | None:
            resource = self.Get(name=name)
            if phase_of(resource) == phase and not resource["status"].get("reconciling"):
                return resource
            assert phase_of(resource) not in ("DESTROYED", "RELEASED"), resource
            return None

        return wait_until(reached)

    def names(self, **fields: Any) -> list[str]:
        names: list[str] = []
        token = ""
        while True:
            page = self.List(page_token=token, **fields)
            names += [each["metadata"]["name"] for each in page.get("resources", [])]
            if not (token := page.get("nextPageToken", "")):
                return names


class Daemon:
    """One bivyd, with the state and environment of `bivy`. It keeps its port across restarts."""

    def __init__(self, bivy: Bivy) -> None:
        self.bivy = bivy
        self.cloud = bivy.folder / "cloud"
        bivy.env |= {
            "BIVY_SLOW_CLOUD": str(self.cloud),
            "BIVY_PLUGIN_PATH": str(BUILD / "tests" / "plugins"),
        }
        # The kernel gives a bound port to nobody else, even while bivyd is down. bivyd can still
        # listen on it, as this socket does not.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind(("127.0.0.1", 0))
        self.port: int = self._reservation.getsockname()[1]
        self.flags: tuple[Argument, ...] = ()
        self.runs: list[Process] = []
        self._clients: list[Client] = []
        self._users = contextlib.ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._users.close()
        for client in self._clients:
            client.channel.close()
        for process in self.runs:
            with process:
                process.kill()
        self._reservation.close()

    @property
    def process(self) -> Process:
        return self.runs[-1]

    def spawn(self, *flags: Argument, listen: str = "", **options: Any) -> Process:
        address = listen or f"127.0.0.1:{self.port}"
        argv = [BUILD / "bin" / "bivyd", "--state", self.bivy.state, "--listen", address, *flags]
        folder = self.bivy.folder / "bivyd" / str(len(self.runs))
        self.runs.append(Process(list(map(str, argv)), folder, env=self.bivy.env, **options))
        return self.process

    def start(self, *flags: Argument, **options: Any) -> Self:
        """With no flags, as it was started last."""
        self.flags = flags or self.flags
        process = self.spawn(*self.flags, "--metrics", "127.0.0.1:0", **options)
        wait_until(lambda: '"listening"' in process.log or process.poll() is not None)
        assert '"listening"' in process.log, process.log
        (line,) = (line for line in self.log() if line["message"] == "listening")
        self.metrics_port = line["metricsPort"]
        return self

    def client(self, token: str = "", credentials: Any = None) -> Client:
        self._clients.append(Client(self.port, token, credentials))
        return self._clients[-1]

    def user(self, token: str = "") -> Bivy:
        """The `bivy` command on another machine, with no store and no cloud credentials."""
        folder = Path(tempfile.mkdtemp(prefix="user-", dir=self.bivy.folder))
        user = self._users.enter_context(Bivy(folder))
        del user.env["BIVY_STATE"], user.env["BIVY_LOCAL_ROOT"]
        user.env |= {"BIVY_SERVER": f"127.0.0.1:{self.port}", "TMPDIR": str(user.home)}
        if token:
            user.env["BIVY_TOKEN"] = token
        user.root = self.bivy.root
        return user

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def stop(self) -> None:
        self.process.send_signal(signal.SIGTERM)
        self.process.finish(0)

    def log(self) -> list[Message]:
        return [json.loads(line) for line in self.process.log.split("\n")[:-1]]

    def metrics(self, timeout: float = PATIENCE) -> dict[str, float]:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://127.0.0.1:{self.metrics_port}/metrics", timeout=timeout) as reply:
            lines = re.findall(r"^(bivy_.*) (\S+)$", reply.read().decode(), re.MULTILINE)
        return {name: float(value) for name, value in lines}

    def grpcurl(self, method: str, **fields: Any) -> list[Message]:
        """All the messages of the answer."""
        assert GRPCURL
        target = [f"127.0.0.1:{self.port}", f"bivy.v1alpha1.Provisioner/{method}"]
        argv = [GRPCURL, "-plaintext", "-d", json.dumps(fields), *target]
        done = subprocess.run(argv, capture_output=True, text=True, timeout=600, env={})
        assert done.returncode == 0, done.stderr
        return list(json.loads("[" + done.stdout.replace("}\n{", "},{") + "]"))

    def objects(self) -> list[Message]:
        """The marks of all that the slow cloud holds."""
        return [json.loads(file.read_text()) for file in self.cloud.glob("*/*")]

    def flag(self, name: str) -> Path:
        return self.cloud.with_suffix(f".{name}")
