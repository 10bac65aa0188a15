"""Runs the app on gunicorn. This is the only module that imports it, and it is pinned to one minor version.

One worker gives each replica a single cache. gunicorn reads and answers the requests. Our worker only
decides on which thread, and how long a connection may take. gunicorn's threaded worker takes 15 to 30%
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
from functools import partial
from typing import Any, NoReturn

from flask import Flask
from gunicorn import glogging, http
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.workers.base_async import AsyncWorker

from podspread.webhook.admission.server.connections import IDLE_TIMEOUT, Connections
from podspread.webhook.admission.server.dispatcher import CHECK_EVERY, Dispatcher
from podspread.webhook.logs import log

_SHARED_MEMORY = "/dev/shm"  # Writable in every pod, even under a read-only root.
# A request waits for the GIL after each system call. Python's default is 5 ms for each busy thread.
_SWITCH_INTERVAL = 0.001
_LAST_CALL = 1.0  # When stopping, how long a connection may stay idle, for a request that is on its way.
_STOP_TIMEOUT = 6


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
    """Overrides only `run`, as gunicorn asks of a worker."""

    app: Server

    def run(self) -> None:
        sys.setswitchinterval(_SWITCH_INTERVAL)
        self._connections, self._dispatcher = Connections(), Dispatcher()
        self._dispatcher.start()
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
            self._dispatcher.check()
            self._connections.end_overdue(now=time.monotonic())
            if select.select([listener], [], [], CHECK_EVERY)[0] and not self._accept(listener):
                time.sleep(CHECK_EVERY)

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
        serve = partial(
            self._serve, client, http.get_parser(self.cfg, client, address), listener.getsockname()
        )
        self._dispatcher.add(
            client, serve, first=lambda: _shake_hands(client, address[0]) or self._close(client)
        )
        return True

    def _serve(self, client: ssl.SSLSocket, parser: Any, local_address: Any) -> bool:
        """Answer the requests that have begun to arrive. Return whether the connection stays open."""
        request = None
        try:
            while True:
                request = next(parser)
                self._answer(request, client, local_address)
                if not (parser.unreader.buf.getvalue() or client.pending()):
                    return True
        except (StopIteration, OSError):
            pass  # The client has left, or either side wants to close.
        except Exception as error:
            self.handle_error(request, client, parser.source_addr, error)
        return self._close(client)

    def _answer(self, request: Any, client: ssl.SSLSocket, local_address: Any) -> None:
        self._connections.mark(client, busy=True, now=time.monotonic())
        writer = _OneWrite(client)
        try:
            self.handle_request(local_address, request, writer, request.peer_addr)
        finally:
            writer.flush()
            # Discard the rest of a refused body, or its sender would see a reset in place of the answer.
            with contextlib.suppress(Exception):
                while not request.body.failed and request.body.read(2**16):
                    pass
        if request.body.failed:
            raise ConnectionError("nobody knows where the next request starts")
        self._connections.mark(client, busy=False, now=time.monotonic())

    def _close(self, client: ssl.SSLSocket) -> bool:
        self._connections.remove(client)
        client.close()
        return False

    def _finish_requests(self) -> None:
        deadline = time.monotonic() + _STOP_TIMEOUT
        while self._connections and time.monotonic() < deadline:
            self._dispatcher.check()
            self._connections.end_overdue(now=time.monotonic(), idle_timeout=_LAST_CALL)
            time.sleep(CHECK_EVERY)


class _OneWrite:
    """A socket that sends an answer's headers and body together, which saves a packet."""

    def __init__(self, client: ssl.SSLSocket) -> None:
        self._client = client
        self._parts: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._client, name)

    def sendall(self, data: bytes) -> None:
        self._parts.append(data)

    def flush(self) -> None:
        self._client.sendall(b"".join(self._parts))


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
