"""The cloud's clock, and the transitions that wait on it."""

import heapq
import time
from collections.abc import Callable


class Timeline:
    """Has no thread: what is due runs in `advance`, which precedes every call."""

    def __init__(self) -> None:
        self._skipped = 0.0
        self._order = 0
        self._pending: list[tuple[float, int, Callable[[], None]]] = []

    def now(self) -> float:
        return time.monotonic() + self._skipped

    def after(self, seconds: float, finish: Callable[[], None]) -> None:
        self._order += 1
        heapq.heappush(self._pending, (self.now() + seconds, self._order, finish))

    def idle(self) -> bool:
        return not self._pending

    def advance(self, seconds: float = 0) -> None:
        self._skipped += seconds
        while self._pending and self._pending[0][0] <= self.now():
            heapq.heappop(self._pending)[2]()
