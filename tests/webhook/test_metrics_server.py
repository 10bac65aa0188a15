"""The port for metrics and probes, and what its clients can take."""

import socket
import threading
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import pytest

from podspread.webhook import metrics_server
from podspread.webhook.metrics_server import MAX_CONNECTIONS, MAX_HEAD, StatusServer
from tests.sandbox.waiting import wait_for

ADDRESS = "127.0.0.1"
LARGE = b"x" * (32 << 20)  # More than the kernel buffers.
SCRAPE = b"GET /metrics HTTP/1.1\r\n\r\n"


class Port(ExitStack):
    def start(self, metrics=lambda: b"up 1\n"):
        server = StatusServer(port=0, metrics=metrics, ready=lambda: False, knows_move="a b".__eq__)
        server.start()
        self.number = server.port

    def get(self, path, method="GET"):
        with closing(HTTPConnection(ADDRESS, self.number, timeout=60)) as connection:
            connection.request(method, path)
            response = connection.getresponse()
            return response.status, response.read()

    def send(self, start: bytes) -> socket.socket:
        client = self.enter_context(socket.create_connection((ADDRESS, self.number), timeout=60))
        client.sendall(start)
        return client


@pytest.fixture
def port(monkeypatch, caplog):
    monkeypatch.setenv("PODSPREAD_ADDRESS", ADDRESS)
    monkeypatch.setattr(metrics_server, "TIMEOUT", 3600)
    with Port() as port:
        yield port
    assert not caplog.get_records("call")


def is_closed(client: socket.socket) -> bool:
    """Sends one more byte, as a client that drips would."""
    try:
        client.send(b"x")
    except ConnectionError:
        return True
    return False


def test_it_answers_scrapes_probes_and_questions_about_moves(port):
    port.start()
    assert port.get("/metrics?a=b") == (200, b"up 1\n")
    expected = {"/healthz": 200, "/readyz": 503, "/moves/a%20b": 200, "/moves/a": 404, "a%20b": 404}
    assert {path: port.get(path)[0] for path in expected} == expected
    assert port.get("/metrics", "POST")[0] == 501


def test_a_large_answer_arrives_whole(port):
    port.start(lambda: LARGE)
    assert port.get("/metrics")[1] == LARGE


@pytest.mark.parametrize("start", [b"GET /hea", SCRAPE], ids=["stalled", "waiting for a slow scrape"])
def test_a_crowd_takes_two_threads_and_its_oldest_give_way_to_a_probe(port, start):
    before, rendered = set(threading.enumerate()), threading.Event()
    port.callback(rendered.set)
    port.start(lambda: rendered.wait(60) and b"")
    crowd = []
    for _ in range(MAX_CONNECTIONS + 20):
        crowd.append(port.send(start))
        assert port.get("/healthz")[0] == 200

    wait_for(lambda: all([is_closed(each) for each in crowd[:20]]))  # noqa: C419
    assert not is_closed(crowd[-1])
    assert len(set(threading.enumerate()) - before) <= 2


@pytest.mark.parametrize("start", [b"GET /", SCRAPE], ids=["dripping", "not reading"])
def test_a_slow_client_is_disconnected_in_time(port, monkeypatch, start):
    monkeypatch.setattr(metrics_server, "TIMEOUT", 0.2)
    port.start(lambda: LARGE)
    client = port.send(start)
    wait_for(lambda: is_closed(client))


def test_endless_headers_end_the_connection(port):
    port.start()
    client = port.send(b"GET /healthz HTTP/1.1\r\n" + b"A: b\r\n" * (MAX_HEAD // 5))
    with suppress(ConnectionResetError):
        assert client.recv(1) == b""
