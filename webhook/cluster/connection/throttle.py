"""Enforces Retry-After for every caller, whatever its own schedule of retries."""

import threading
import time
from collections.abc import Callable, Hashable

from podspread.webhook.cluster.errors import ApiError


class Throttle:
    """Until a refused request may be repeated, it fails here with the same error. Thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._refused: dict[Hashable, tuple[float, Callable[[], ApiError]]] = {}

    def remember(self, request: Hashable, make_error: Callable[[], ApiError]) -> None:
        """Takes a function because one exception cannot safely be raised in several threads."""
        if seconds := make_error().retry_after:
            now = time.monotonic()
            with self._lock:
                self._refused = {key: entry for key, entry in self._refused.items() if entry[0] > now}
                self._refused[request] = now + seconds, make_error

    def check(self, request: Hashable) -> None:
        if (entry := self._refused.get(request)) and (remaining := entry[0] - time.monotonic()) > 0:
            error = entry[1]()
            error.retry_after = remaining
            raise error
