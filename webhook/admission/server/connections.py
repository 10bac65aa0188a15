"""The open connections. A thread may be blocked on any of them, so one that must end is shut down here."""

import contextlib
import socket
import threading
from typing import NamedTuple

MAX_CONNECTIONS = 256
# The API server keeps an idle connection for 90 s, and does not retry a request that meets a closed one.
IDLE_TIMEOUT = 120
REQUEST_TIMEOUT = 30  # The longest that the API server can be told to wait for a webhook.
_STALLED_AFTER = 1.0


class _State(NamedTuple):
    since: float
    busy: bool  # Between a request's headers and the end of its answer.


class Connections:
    """Times are arguments, in seconds of one monotonic clock."""

    def __init__(self) -> None:
        self._states: dict[socket.socket, _State] = {}
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._states)

    def add(self, client: socket.socket, *, now: float) -> None:
        with self._lock:
            self._states[client] = _State(now, busy=False)

    def mark(self, client: socket.socket, *, busy: bool, now: float) -> None:
        with self._lock:
            if client in self._states:
                self._states[client] = _State(now, busy)

    def remove(self, client: socket.socket) -> None:
        with self._lock:
            self._states.pop(client, None)

    def end_overdue(self, *, now: float, idle_timeout: float = IDLE_TIMEOUT) -> None:
        with self._lock:
            for client, (since, busy) in list(self._states.items()):
                if now - since >= (REQUEST_TIMEOUT if busy else idle_timeout):
                    self._end(client)

    def make_room(self, *, now: float) -> bool:
        """Whether one more fits. At the limit, end the one that has gone longest without progress."""
        with self._lock:
            if len(self._states) >= MAX_CONNECTIONS:
                client, state = min(self._states.items(), key=lambda item: item[1].since)
                if now - state.since < _STALLED_AFTER:
                    return False  # This is a burst of real requests, and the kernel queues the rest.
                self._end(client)
            return True

    def _end(self, client: socket.socket) -> None:
        del self._states[client]
        with contextlib.suppress(OSError):
            # SSLSocket.shutdown would take the TLS state away from under the connection's thread.
            socket.socket.shutdown(client, socket.SHUT_RDWR)
