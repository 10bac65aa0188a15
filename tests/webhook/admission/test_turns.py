"""Which connection's thread runs."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from podspread.webhook.admission.server import turns
from podspread.webhook.admission.server.turns import Turns, TurnTaker


def test_one_that_keeps_its_turn_is_overtaken_once_and_then_holds_nobody_up(monkeypatch):
    queue = Turns()
    kept = queue.take()
    queue.take().release()

    monkeypatch.setattr(turns, "_PATIENCE", 3600)
    queue.take().release()

    assert kept.locked()


def test_a_connection_has_the_turn_from_one_read_to_the_next_and_not_while_it_waits(monkeypatch):
    monkeypatch.setattr(turns, "_PATIENCE", 60)
    queue, (ours, theirs) = Turns(), socket.socketpair()
    with ours, theirs, ThreadPoolExecutor(2) as threads:
        taker = TurnTaker(ours, queue)
        theirs.send(b"a")
        assert taker.recv(9) == b"a"
        other = threads.submit(queue.take)
        with pytest.raises(TimeoutError):
            other.result(0.05)

        waiting = threads.submit(taker.recv, 9)
        other.result(30).release()

        theirs.send(b"b")
        assert waiting.result(30) == b"b"
