"""A relay before etcd that delays watch events, as a busy machine sometimes does.

Every cache then lags behind what is stored: those of admission, the controllers, the scheduler and podspread.
A test that takes "stored" for "seen" fails often, and not once in a hundred runs.
"""

import random
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import BinaryIO, NamedTuple

from tests.sandbox.relay import Address, Link, Relay

# etcd speaks gRPC over HTTP/2, and a watch is a stream on which the client has not finished sending.
_PREFACE_SIZE, _HEADER_SIZE = 24, 9
_DATA, _END_STREAM = 0, 1


class Frame(NamedTuple):
    is_data: bool
    is_last: bool
    stream: bytes
    content: bytes


class LateWatches(Relay):
    """Holds half of the events for `seconds`. Each kind has its own connection, and keeps its order."""

    def __init__(self, etcd: Address, seconds: float):
        self._etcd, self._seconds = etcd, seconds
        super().__init__((etcd[0], 0))

    def _serve(self, link: Link) -> None:
        etcd = link.own(socket.create_connection(self._etcd))
        watches, held, sending = set(), SimpleQueue(), threading.Lock()

        def answer(content: bytes) -> None:
            with sending:
                link.client.sendall(content)

        def forward_requests() -> None:
            with suppress(OSError), link.client.makefile("rb") as requests:
                etcd.sendall(requests.read(_PREFACE_SIZE))
                for frame in _frames(requests):
                    if frame.is_data:
                        (watches.discard if frame.is_last else watches.add)(frame.stream)
                    etcd.sendall(frame.content)
            link.drop()

        def deliver_held() -> None:
            with suppress(OSError):
                for due, content in iter(held.get, None):
                    time.sleep(max(0, due - time.monotonic()))
                    answer(content)

        for work in (forward_requests, deliver_held):
            threading.Thread(target=work, daemon=True).start()
        try:
            with etcd.makefile("rb") as answers:
                for frame in _frames(answers):
                    if frame.is_data and frame.stream in watches:
                        held.put((time.monotonic() + random.choice((0, self._seconds)), frame.content))
                    else:
                        answer(frame.content)
        finally:
            held.put(None)


def _frames(source: BinaryIO) -> Iterator[Frame]:
    while len(header := source.read(_HEADER_SIZE)) == _HEADER_SIZE:
        payload = source.read(int.from_bytes(header[:3]))
        yield Frame(header[3] == _DATA, bool(header[4] & _END_STREAM), header[5:], header + payload)
