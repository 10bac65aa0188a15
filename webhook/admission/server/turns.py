"""Each connection has a thread, and the threads take turns.

Left alone they would pass the GIL around at every system call, which takes a fifth more CPU.
"""

import contextlib
import socket
import threading
from _thread import LockType
from typing import Any

_PATIENCE = 0.03
_FULL_RECORD = 16 * 1024  # Of TLS. A read returns one at most.


class Turns:
    """A queue in which each thread waits for the one before it."""

    def __init__(self) -> None:
        self._last, self._lock = threading.Lock(), threading.Lock()

    def take(self) -> LockType:
        """Return the lock to release. One that holds the others up, as a costly pod may, is overtaken."""
        (own := threading.Lock()).acquire()
        with self._lock:
            before, self._last = self._last, own
        before.acquire(timeout=_PATIENCE)
        return own


class TurnTaker:
    """A socket that has the turn from one read to the next, and sends an answer's headers and body as one."""

    def __init__(self, client: socket.socket, turns: Turns) -> None:
        self.client, self._turns = client, turns
        self._turn: LockType | None = None
        self._parts: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self.client, name)

    def recv(self, size: int) -> bytes:
        self._end_turn()
        data = self.client.recv(size)
        if len(data) < min(size, _FULL_RECORD):  # Or a large body would queue once for each of its pieces.
            self._turn = self._turns.take()
        return data

    def sendall(self, data: bytes) -> None:
        self._parts.append(data)

    def flush(self) -> None:
        parts, self._parts = self._parts, []
        self.client.sendall(b"".join(parts))

    def close(self) -> None:
        self._end_turn()
        with contextlib.suppress(OSError):
            self.flush()

    def _end_turn(self) -> None:
        if self._turn:
            self._turn.release()
            self._turn = None
