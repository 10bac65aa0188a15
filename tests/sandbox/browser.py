"""A real Chromium, driven through its DevTools protocol over a pipe, so that it listens on no port."""

import base64
import json
import os
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tests.sandbox.tools import tool

_PATIENCE = 120
_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
_A4 = {"paperWidth": 8.27, "paperHeight": 11.69}


class Tab:
    def __init__(self, pipe: socket.socket) -> None:
        self._pipe, self._unread, self._session = pipe, b"", {}
        target = self._call("Target.createTarget", url="about:blank")
        self._session = self._call("Target.attachToTarget", flatten=True, **target)
        self._call("Page.enable")

    def open(self, file: Path, width: int, height: int) -> None:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)
        self._call("Page.navigate", url=file.as_uri())
        self.evaluate("document.readyState == 'complete' || new Promise(done => onload = () => done())")

    def evaluate(self, script: str):
        answer = self._call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def pdf(self) -> bytes:
        return base64.b64decode(self._call("Page.printToPDF", **_A4)["data"])

    def printed_text(self) -> str:
        read = [tool("pdftotext"), "-raw", "-", "-"]
        return subprocess.run(read, input=self.pdf(), capture_output=True, check=True).stdout.decode()

    def _call(self, method: str, **params) -> dict:
        request = {"id": 1, "method": method, "params": params} | self._session
        self._pipe.sendall(json.dumps(request).encode() + b"\0")
        while "id" not in (message := self._next_message()):
            pass  # An event.
        assert "error" not in message, message
        return message["result"]

    def _next_message(self) -> dict:
        while b"\0" not in self._unread:
            if not (more := self._pipe.recv(1 << 20)):
                raise ConnectionError("Chromium has ended; its standard error says why")
            self._unread += more
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)


@contextmanager
def browser(profile: Path) -> Iterator[Tab]:
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []  # It refuses to start as root otherwise.
    command = [tool("chromium"), *_FLAGS, *as_root, f"--user-data-dir={profile}"]
    ours, theirs = socket.socketpair()
    ours.settimeout(_PATIENCE)
    with theirs:
        # Chromium reads from descriptor 3 and writes to 4. It ends when they are closed.
        process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&0 </dev/null', "sh", *command], stdin=theirs
        )
    with process, ours:
        yield Tab(ours)
