"""Reuses connections: with so many small calls, handshakes would take most of the time."""

import contextlib
import http.client
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from kubelab.api import PATIENCE, Api

_LONGEST_IDLE = 20.0  # The API server hangs up after 90 s.


@dataclass(frozen=True)
class KeptApi(Api):
    _idle: deque[tuple[float, http.client.HTTPSConnection]] = field(default_factory=deque)

    @contextlib.contextmanager
    def connection(self) -> Iterator[http.client.HTTPSConnection]:
        try:
            since, kept = self._idle.pop()
            if time.monotonic() > since + _LONGEST_IDLE:
                kept.close()  # It connects again by itself.
        except IndexError:
            kept = http.client.HTTPSConnection(
                "127.0.0.1", self.port, context=self.tls, timeout=PATIENCE
            )
        try:
            yield kept
        except BaseException:
            kept.close()
            raise
        self._idle.append((time.monotonic(), kept))

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()
