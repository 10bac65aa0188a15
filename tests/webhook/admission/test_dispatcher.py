"""Which thread serves a connection."""

import socket
import threading
from contextlib import ExitStack
from queue import SimpleQueue

from podspread.webhook.admission.server.dispatcher import Dispatcher
from tests.sandbox.waiting import wait_for


def test_one_thread_serves_all_until_it_is_held_up_and_then_no_request_is_lost_or_served_twice():
    dispatcher, served, released = Dispatcher(), SimpleQueue(), threading.Event()
    dispatcher.start()

    def connect():
        ours, theirs = map(stack.enter_context, socket.socketpair())

        def serve():
            served.put((request := ours.recv(1), threading.current_thread()))
            return bool(request) and (request != b"!" or released.wait(60))

        dispatcher.add(ours, serve, first=lambda: True)
        return theirs

    def ask(client, request):
        client.send(request)
        got, thread = served.get(timeout=60)
        assert got == request
        return thread

    with ExitStack() as stack:
        slow, quick = connect(), connect()
        [poller] = {ask(quick, b"a"), ask(slow, b"b"), ask(slow, b"!")}

        quick.send(b"c")
        wait_for(lambda: dispatcher.check() or not served.empty())
        assert served.get()[0] == b"c"

        released.set()
        assert ask(slow, b"d") is not poller
        poller.join(60)
        assert not poller.is_alive()
        assert served.empty()
        for client in (slow, quick):
            client.close()
            assert served.get(timeout=60)[0] == b""
