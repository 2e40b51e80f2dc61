"""The recording relay between a client and moto."""

import contextlib
import copy
import dataclasses
import itertools
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

from awslab.backend import send
from awslab.call import Call, Request, Response
from awslab.clients import ACCOUNT_HEADER, HOST, OTHER_ACCOUNT, OTHER_KEY, require_loopback
from awslab.errors import AwsError, Violation
from awslab.hooks import DROP, Hook, Verdict
from awslab.server import HOP_BY_HOP, Server
from awslab.strict import auth
from awslab.strict.cloud import Cloud
from awslab.strict.config import Strict
from awslab.wire import replies, requests


class Proxy:
    """Serves moto through the strict layer or, with `strict=None`, as it is.

    Calls land one at a time; hooks run concurrently. An exception in a hook or in the lab drops
    that call and is raised again when the proxy closes.
    """

    def __init__(
        self, upstream: str, strict: Strict | None = None, on_call: Hook | None = None
    ) -> None:
        require_loopback(upstream)
        self.upstream = upstream
        self.on_call = on_call  # may be replaced at any time
        self.calls: list[Call] = []
        self.violations: list[str] = []
        self._cloud = Cloud(upstream, strict) if strict else None
        self._mutations = itertools.count(1)
        self._crashes: list[BaseException] = []
        self._closed = False
        self._landing = threading.Lock()
        self._progress = threading.Condition()

    def __enter__(self) -> Self:
        self._server = Server(self._serve)
        self.endpoint = f"http://{HOST}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._landing:  # nothing may land in the next test's account
            self._closed = True
        self._server.shutdown()
        self._server.server_close()
        if self._crashes:
            raise self._crashes[0]

    def find(self, pattern: str) -> list[Call]:
        """The calls so far that match, as in Call.matches."""
        return [call for call in self.calls if call.matches(pattern)]

    @property
    def mutations(self) -> list[Call]:
        return [call for call in self.calls if call.mutating]

    def configure(self, **changes: Any) -> None:
        """Changes fields of Strict. Transitions under way keep their deadlines."""
        with self._landing:
            world = self._strict_cloud().world
            world.configure(dataclasses.replace(world.strict, **changes))

    def advance(self, seconds: float = 0) -> None:
        """Moves the cloud's clock on, and finishes in moto whatever is then due."""
        with self._landing:
            self._strict_cloud().world.timeline.advance(seconds)

    def paused(self) -> contextlib.AbstractContextManager[object]:
        """No call lands inside this context, so an inventory taken there is of one instant."""
        return self._landing

    @contextlib.contextmanager
    def diverted(self, upstream: str) -> Iterator[None]:
        """Serves a copy of the cloud, which `Moto.copy` has made, and then the original again."""
        original = self._strict_cloud()
        assert original.world.timeline.idle(), "a transition would finish in the original"
        self._cloud = Cloud(upstream, original.world.strict)
        self._cloud.world = copy.deepcopy(original.world)
        try:
            yield
        finally:
            self.wait_idle()
            self._cloud = original

    def wait_idle(self, timeout: float = 60) -> None:
        """Waits for the calls in flight, such as those of a client that was just killed."""
        with self._progress:
            if not self._progress.wait_for(lambda: all(c.finished for c in self.calls), timeout):
                raise TimeoutError(f"in flight: {[c.name for c in self.calls if not c.finished]}")

    def pass_through(
        self, call: Call, land: Callable[[], Verdict], refuse: Callable[[AwsError], None]
    ) -> Response | None:
        """Records a call and runs the hooks around `land`, which sets its response. A server of
        another protocol can put its calls in the same sequence this way."""
        with self._progress:
            call.started = time.monotonic()
            call.mutation = next(self._mutations) if call.mutating else None
            self.calls.append(call)
        try:
            verdict = self._run(call, land)
        except BaseException as crash:  # pytest.fail does not raise an Exception
            self._crashes.append(crash)
            verdict = DROP
        if isinstance(verdict, AwsError):
            refuse(verdict)
        with self._progress:
            call.dropped = verdict == DROP
            call.finished = time.monotonic()
            self._progress.notify_all()
        return None if call.dropped else call.response

    def signer_of(self, request: Request) -> str:
        """The access key that signed a request. Raises AwsError if STS would refuse it."""
        call, _ = requests.decode(request)
        auth.authenticate(call, self._strict_cloud().world)
        return call.key

    def _strict_cloud(self) -> Cloud:
        if self._cloud is None:
            raise RuntimeError("this proxy has no strict layer")
        return self._cloud

    def _serve(self, request: Request) -> Response | None:
        call, malformed = requests.decode(request)

        def land() -> Verdict:
            with self._landing:
                if self._closed:
                    return DROP
                self._land(call, malformed)
                return DROP if self._cloud and self._cloud.loses_reply(call) else None

        return self.pass_through(call, land, lambda error: _refuse(call, error))

    def _run(self, call: Call, land: Callable[[], Verdict]) -> Verdict:
        hook = self.on_call or (lambda call, phase: None)
        if verdict := hook(call, "before"):
            return verdict
        if self._closed:
            return DROP
        lost = land()
        return hook(call, "after") or lost

    def _land(self, call: Call, malformed: Violation | None) -> None:
        try:
            call.response = (
                self._cloud.answer(call, malformed) if self._cloud else self._relay(call)
            )
            call.status = call.response.status
            if call.status >= 300 and (error := replies.parse_error(call.service, call.response)):
                call.error = error.code
        except AwsError as error:
            if isinstance(error, Violation):
                self.violations.append(f"{call.name}: {error}")
            _refuse(call, error)

    def _relay(self, call: Call) -> Response:
        request = call.request
        headers = {k: v for k, v in request.headers.items() if k.lower() not in HOP_BY_HOP}
        if call.key == OTHER_KEY:
            headers[ACCOUNT_HEADER] = OTHER_ACCOUNT
        return send(self.upstream, request.method, request.target, headers, request.body)


def _refuse(call: Call, error: AwsError) -> None:
    call.response = replies.render_error(call.service, error)
    call.status, call.error = error.status, error.code
