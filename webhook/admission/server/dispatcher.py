"""Decides which thread serves a connection that has something to read.

A thread for each connection takes up to 30% more CPU, and twice the p99 latency, as they pass the GIL
around. So one thread, the poller, serves them all, until a slow client or a costly pod holds it up.
Then a new poller takes over, and for a while gives each request a thread of its own.
"""

import selectors
import socket
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from podspread.webhook.logs import log

CHECK_EVERY = 0.015
_CAREFUL_FOR = 1.0

# It may block. It returns whether the connection is still open.
Serve = Callable[[], bool]


class Dispatcher:
    def __init__(self) -> None:
        self._selector = selectors.DefaultSelector()
        self._lock = threading.Lock()
        self._poller: object = None  # Identifies the current poller.
        self._busy_since: float | None = None
        self._careful_until = 0.0

    def start(self) -> None:
        with self._lock:
            poller = object()
            if _in_thread(lambda: self._poll(poller)):
                self._poller, self._busy_since = poller, None

    def add(self, client: socket.socket, serve: Serve, *, first: Serve) -> None:
        """Call `first` on a new thread, and from then on `serve` whenever the client has sent something."""

        def begin() -> None:
            if first():
                self._wait_for(client, serve)

        if not _in_thread(begin):
            self._wait_for(client, serve)

    def check(self) -> None:
        """Replace a poller that is held up. Call it every CHECK_EVERY seconds."""
        now, since = time.monotonic(), self._busy_since
        if since is not None and now - since > CHECK_EVERY:
            self._careful_until = now + _CAREFUL_FOR
            self.start()

    def _poll(self, poller: object) -> None:
        while True:
            for key, _ in self._selector.select():
                with self._lock:
                    if self._poller is not poller:
                        return  # The new poller is told of the same connections.
                    self._selector.unregister(key.fileobj)
                    now = time.monotonic()
                    self._busy_since = self._busy_since or now
                if now >= self._careful_until or not _in_thread(partial(self._serve, key)):
                    self._serve(key)
            with self._lock:
                if self._poller is not poller:
                    return
                self._busy_since = None

    def _serve(self, key: selectors.SelectorKey) -> None:
        if key.data():
            self._wait_for(key.fileobj, key.data)

    def _wait_for(self, client: Any, serve: Serve) -> None:
        with self._lock:
            self._selector.register(client, selectors.EVENT_READ, serve)


def _in_thread(work: Callable[[], None]) -> bool:
    try:
        threading.Thread(target=work, daemon=True).start()
    except RuntimeError as error:  # The kubelet may limit a pod's threads.
        log("thread not started", level="warning", error=str(error))
        return False
    return True
