"""A block of loopback addresses for each sandbox, so that several run side by side on the same ports."""

import itertools
import socket
from ipaddress import IPv4Network


class Network:
    """127.N.0.0/16: Services in 127.N.0.0/24, the control plane on 127.N.1.1, pods in 127.N.128.0/17."""

    def __init__(self):
        self._lock, number = _claim()
        self.services = f"127.{number}.0.0/24"
        self.control_plane = f"127.{number}.1.1"
        self._pods = itertools.cycle(IPv4Network(f"127.{number}.128.0/17").hosts())
        self._uncalled = itertools.cycle(IPv4Network("198.51.100.0/24").hosts())

    def next_address(self) -> str:
        return str(next(self._pods))

    def next_endpoint_address(self) -> str:
        """For a pod that nothing calls. EndpointSlices refuse loopback, so it is one for documentation."""
        return str(next(self._uncalled))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._lock.close()


def _claim() -> tuple[socket.socket, int]:
    # An abstract socket is a lock that all users share, and that the kernel frees when its holder dies.
    for number in range(100, 200):
        lock = socket.socket(socket.AF_UNIX)
        try:
            lock.bind(f"\0podspread-sandbox-{number}")
        except OSError:
            lock.close()
        else:
            return lock, number
    raise RuntimeError("100 sandboxes are running on this machine; stop some")
