"""The plain-HTTP port of a long-running command: metrics and probes. Also, where listeners bind."""

import asyncio
import json
import os
import socket
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import unquote

from podspread.policies.errors import InputError

MAX_CONNECTIONS = 128
MAX_HEAD = 16 * 1024
TIMEOUT = 10.0  # For a whole connection, which carries one request.
_SCRAPES_AT_ONCE = 4  # Each holds its answer, of megabytes, until the client has read it.


def listen(port: int) -> socket.socket:
    """A socket listening on PODSPREAD_ADDRESS or, without one, on every address of both IP families."""
    address = os.environ.get("PODSPREAD_ADDRESS", "").strip("[]")
    both = not address and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address else socket.AF_INET
    try:
        return socket.create_server((address, port), family=family, dualstack_ipv6=both, backlog=1024)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"cannot listen on port {port} of {address or 'all addresses'}: {error}. "
            "Choose another port, or set PODSPREAD_ADDRESS to an address of this machine."
        ) from error


class StatusServer:
    """Answers /metrics, /healthz, /readyz, /moves/ID and /evictions. It takes its port when made.

    One thread serves all connections, and another renders the metrics, so no client can hold up a probe.
    The servers of http.server and prometheus_client would start a thread for each client, without a bound.
    """

    def __init__(
        self,
        *,
        port: int,
        metrics: Callable[[], bytes],
        ready: Callable[[], bool],
        healthy: Callable[[], bool] = lambda: True,
        knows_move: Callable[[str], bool] = lambda _: False,
        evictions: Callable[[], list[str]] = list,
    ) -> None:
        self._metrics, self._knows_move, self._evictions = metrics, knows_move, evictions
        self._probes = {"/readyz": ready, "/healthz": healthy}
        self._listener = listen(port)
        self.port: int = self._listener.getsockname()[1]
        self._open: dict[asyncio.Timeout, None] = {}  # Each connection's deadline, oldest first.
        self._scrapes = asyncio.Semaphore(_SCRAPES_AT_ONCE)
        self._renderer = ThreadPoolExecutor(1, "metrics")

    def start(self) -> None:
        threading.Thread(target=lambda: asyncio.run(self._run()), name="status", daemon=True).start()

    async def _run(self) -> None:
        server = await asyncio.start_server(self._serve, sock=self._listener, limit=MAX_HEAD)
        await server.serve_forever()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._open) >= MAX_CONNECTIONS:
            del self._open[oldest := next(iter(self._open))]
            if not oldest.expired():
                oldest.reschedule(0)
        self._open[deadline := asyncio.timeout(TIMEOUT)] = None
        try:
            with suppress(OSError, EOFError, asyncio.LimitOverrunError):  # The client's failures, not ours.
                async with deadline:
                    await self._answer(await reader.readuntil(b"\r\n\r\n"), writer)
        finally:
            self._open.pop(deadline, None)
            writer.transport.abort()

    async def _answer(self, head: bytes, writer: asyncio.StreamWriter) -> None:
        method, _, rest = head.decode("latin-1").partition(" ")
        path = rest.partition(" ")[0].partition("?")[0]
        if (method, path) == ("GET", "/metrics"):
            async with self._scrapes:
                body = await asyncio.get_running_loop().run_in_executor(self._renderer, self._metrics)
                await _send(writer, HTTPStatus.OK, "text/plain; version=0.0.4", body)
        elif (method, path) == ("GET", "/evictions"):
            async with self._scrapes:
                await _send(writer, HTTPStatus.OK, "application/json", json.dumps(self._evictions()).encode())
        else:
            status = self._status(path) if method == "GET" else HTTPStatus.NOT_IMPLEMENTED
            await _send(writer, status, "text/plain", f"{status.phrase}\n".encode())

    def _status(self, path: str) -> HTTPStatus:
        if probe := self._probes.get(path):
            return HTTPStatus.OK if probe() else HTTPStatus.SERVICE_UNAVAILABLE
        known = path.startswith("/moves/") and self._knows_move(unquote(path.removeprefix("/moves/")))
        return HTTPStatus.OK if known else HTTPStatus.NOT_FOUND


async def _send(writer: asyncio.StreamWriter, status: HTTPStatus, content_type: str, body: bytes) -> None:
    headers = f"Content-Type: {content_type}; charset=utf-8\r\nContent-Length: {len(body)}"
    writer.write(f"HTTP/1.0 {status} {status.phrase}\r\n{headers}\r\n\r\n".encode() + body)
    writer.transport.set_write_buffer_limits(0)  # So that `drain` waits for the last byte.
    await writer.drain()
