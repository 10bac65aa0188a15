import os
import socket

import pytest
import urllib3

from tests.sandbox.waiting import TIMEOUT
from tests.webhook.cluster.servers import ApiServer, Cluster, listening


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    """No test sees this machine's proxies, and none can resolve a name."""
    resolve = socket.getaddrinfo

    def only_loopback(host, *arguments, **options):
        assert host == "127.0.0.1"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """A handshake has only seconds, and on a busy machine the server's thread may stall for longer."""
    timeout = urllib3.Timeout(TIMEOUT)
    monkeypatch.setattr(urllib3, "Timeout", lambda **_: timeout)


@pytest.fixture
def cluster(tmp_path):
    with listening(ApiServer) as server:
        yield Cluster(server, tmp_path)
