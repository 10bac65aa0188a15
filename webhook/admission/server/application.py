"""Runs the app on gunicorn. This is the only module that imports it, and it is pinned to one minor version.

One worker gives each replica a single cache. gunicorn reads and answers the requests. Our worker only
gives each connection a thread and a time limit. gunicorn's threaded worker takes 15 to 30%
more CPU and three times the p99 latency, and clients that stall within a request hold its threads for ever.
"""

import contextlib
import gc
import logging
import os
import select
import socket
import ssl
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NoReturn

from flask import Flask
from gunicorn import glogging
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.workers.base_async import AsyncWorker

from podspread.webhook.admission.server.connections import IDLE_TIMEOUT, Connections
from podspread.webhook.admission.server.turns import Turns, TurnTaker
from podspread.webhook.logs import log

_SHARED_MEMORY = "/dev/shm"  # Writable in every pod, even under a read-only root.
# A request waits for the GIL after each system call. Python's default is 5 ms for each busy thread.
_SWITCH_INTERVAL = 0.001
_LAST_CALL = 1.0  # When stopping, how long a connection may stay idle, for a request that is on its way.
_STOP_TIMEOUT = 6
_CHECK_EVERY = 0.1


class Server(BaseApplication):  # type: ignore[misc]
    """The gunicorn application. It calls `start` in the worker, because threads do not survive a fork."""

    def __init__(
        self,
        app: Flask,
        listener: socket.socket,
        *,
        tls: Callable[[], ssl.SSLContext],
        start: Callable[[], None],
        drain: float,
        draining: threading.Event,
    ) -> None:
        self._app = app
        self.tls, self.drain, self.draining = tls, drain, draining
        self._settings = {
            "bind": f"fd://{listener.detach()}",
            "worker_class": _Worker,
            "workers": 1,
            "keepalive": IDLE_TIMEOUT,
            "graceful_timeout": int(drain) + _STOP_TIMEOUT + 2,
            # The API server sends at most ten headers. Every connection may hold this much.
            "limit_request_fields": 20,
            "limit_request_field_size": 4096,
            "forwarded_allow_ips": "",
            "post_worker_init": lambda _worker: start(),
            "logger_class": _Logger,
            "loglevel": "warning",
            "control_socket_disable": True,
            "worker_tmp_dir": _SHARED_MEMORY if os.access(_SHARED_MEMORY, os.W_OK) else None,
        }
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._settings.items():
            self.cfg.set(name, value)
        # gunicorn looks up some thirty settings for each request, all through `__getattr__`.
        self.cfg.__dict__.update({name: setting.get() for name, setting in self.cfg.settings.items()})

    def load(self) -> Flask:
        return self._app

    def run(self) -> NoReturn:
        gc.freeze()  # Otherwise the worker's collector would copy every page of the master's memory.
        Arbiter(self).run()
        raise SystemExit


class _Worker(AsyncWorker):  # type: ignore[misc]
    """Like gunicorn's gevent worker, with a thread in place of a greenlet."""

    app: Server

    def run(self) -> None:
        sys.setswitchinterval(_SWITCH_INTERVAL)
        self._connections, self._turns = Connections(), Turns()
        [listener] = self.sockets
        listener.setblocking(False)
        self._serve_while(listener, lambda: self.alive)
        # After SIGTERM, keep serving until the Service has dropped this endpoint. Meanwhile gunicorn
        # answers with `Connection: close`, so that each client reconnects.
        self.app.draining.set()
        log("draining", seconds=self.app.drain)
        drained = time.monotonic() + self.app.drain
        self._serve_while(listener, lambda: time.monotonic() < drained)
        self._finish_requests()

    def _serve_while(self, listener: socket.socket, wanted: Callable[[], bool]) -> None:
        while wanted() and self.ppid == os.getppid():
            self.notify()
            self._connections.end_overdue(now=time.monotonic())
            if select.select([listener], [], [], _CHECK_EVERY)[0] and not self._accept(listener):
                time.sleep(_CHECK_EVERY)

    def _accept(self, listener: socket.socket) -> bool:
        if not self._connections.make_room(now=time.monotonic()):
            return False
        try:
            plain, address = listener.accept()
            client = self.app.tls().wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
        except OSError:  # The client has left already.
            return False
        self._connections.add(client, now=time.monotonic())
        client.setblocking(True)
        try:
            threading.Thread(target=self._serve, args=(listener, client, address), daemon=True).start()
        except RuntimeError as error:  # The kubelet may limit a pod's threads.
            log("thread not started", level="warning", error=str(error))
            self._connections.close(client)
        return True

    def _serve(self, listener: socket.socket, client: ssl.SSLSocket, address: Any) -> None:
        if _shake_hands(client, address[0]):
            self.handle(listener, TurnTaker(client, self._turns), address)
        self._connections.close(client)

    def timeout_ctx(self) -> contextlib.nullcontext[None]:
        """`Connections` ends the idle ones."""
        return contextlib.nullcontext()

    def handle_request(self, local_address: Any, request: Any, taker: TurnTaker, address: Any) -> None:
        self._connections.mark(taker.client, busy=True, now=time.monotonic())
        try:
            super().handle_request(local_address, request, taker, address)
        finally:
            taker.flush()
            # Discard the rest of a refused body, or its sender would see a reset in place of the answer.
            with contextlib.suppress(Exception):
                while not request.body.failed and request.body.read(2**16):
                    pass
        if request.body.failed:
            raise StopIteration  # Nobody knows where the next request starts, so gunicorn must close.
        self._connections.mark(taker.client, busy=False, now=time.monotonic())

    def _finish_requests(self) -> None:
        deadline = time.monotonic() + _STOP_TIMEOUT
        while self._connections and time.monotonic() < deadline:
            self._connections.end_overdue(now=time.monotonic(), idle_timeout=_LAST_CALL)
            time.sleep(_CHECK_EVERY)


def _shake_hands(client: ssl.SSLSocket, address: str) -> bool:
    try:
        client.do_handshake()
    except OSError as error:
        # A TCP probe just hangs up.
        if isinstance(error, ssl.SSLError) and not isinstance(
            error, ssl.SSLEOFError | ssl.SSLZeroReturnError
        ):
            log("handshake failed", level="warning", client=address, error=str(error))
        return False
    return True


class _Logger(glogging.Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        """Pass gunicorn's messages to the root logger, which formats them."""
        self.error_log.setLevel(logging.WARNING)
        self.error_log.propagate = True
