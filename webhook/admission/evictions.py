"""The pods that someone has lately tried to evict. No Kubernetes object shows a refused eviction."""

import time
from collections import deque
from collections.abc import Callable

from podspread.webhook.admission.review import Request

_KEPT_FOR = 60
_MOST = 2000  # A drain asks again every few seconds, so nothing that is dropped is missed for long.
_LONGEST_NAME = 63 + 1 + 253


class RecentEvictions:
    """Safe to share between threads."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._asked: deque[tuple[float, str]] = deque(maxlen=_MOST)

    def note(self, request: Request) -> None:
        if request.sub_resource == "eviction" and not request.dry_run:
            self._asked.append((self._clock(), f"{request.namespace}/{request.name}"[:_LONGEST_NAME]))

    def pods(self) -> list[str]:
        """As NAMESPACE/NAME."""
        since = self._clock() - _KEPT_FOR
        return sorted({pod for at, pod in self._asked.copy() if at > since})
