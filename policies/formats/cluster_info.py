"""Takes the pods' logs out of what `kubectl cluster-info dump` prints, which leaves plain JSON or YAML.

A log is raw bytes between two markers, and may hold anything, markers too. So it ends only at its own end
marker, and only where what kubectl prints next follows that.
"""

import re
from collections.abc import Iterator

from podspread.policies.errors import InputError

_START = b"==== START logs for container "
_FIRST_LINE = re.compile(rb"==== START (logs for container \S{1,253} of pod \S{1,317}) ==== *\r?\n")
_WHAT_FOLLOWS = re.compile(
    rb'\s*\Z| *\r?\n(==== START logs for |\{\s+"kind": "EventList"|---\s+apiVersion: v1\s+items:)'
)
_AHEAD = 1024  # More than any marker, and than what follows one.


def without_logs(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """Until there is a log, this costs one search of each piece, and no copy."""
    before = b"\n"  # The last byte that was yielded.
    for piece in pieces:
        while _may_end_in_a_marker(before, piece) and (more := next(pieces, b"")):
            piece += more
        if before == b"\n" and piece.startswith(_START):
            yield from filter(None, _Reader(b"\n" + piece, pieces).documents())
        elif b"\n" + _START in piece:
            yield from filter(None, _Reader(piece, pieces).documents())
        else:
            yield piece
        before = piece[-1:]


def _may_end_in_a_marker(before: bytes, piece: bytes) -> bool:
    _, newline, last = (before + piece[-len(_START) :]).rpartition(b"\n")
    return bool(newline and last) and _START.startswith(last)


class _Reader:
    def __init__(self, first: bytes, rest: Iterator[bytes]) -> None:
        self._buffer, self._at, self._rest = first, 0, rest
        self._ended = False

    def documents(self) -> Iterator[bytes]:
        while True:
            start = self._buffer.find(b"\n" + _START, self._at)
            if start >= 0:
                yield self._take_until(start + 1)
                self._skip_log()
            elif self._ended:
                yield self._take_until(len(self._buffer))
                return
            else:
                yield self._take_until(len(self._buffer) - _AHEAD)
                self._read_more()

    def _skip_log(self) -> None:
        self._look_ahead()
        if not (first_line := _FIRST_LINE.match(self._buffer, self._at)):
            raise InputError("it is cut short or damaged where a pod's log starts")
        end, self._at = b"==== END %b ====" % first_line[1], first_line.end()
        while True:
            if (found := self._buffer.find(end, self._at)) >= 0:
                self._at = found + len(end)
                self._look_ahead()
                if _WHAT_FOLLOWS.match(self._buffer, self._at):
                    return
            elif self._ended:
                which = first_line[1].decode(errors="replace")
                raise InputError(f"it is cut short or damaged: the {which} never end")
            else:
                self._at = max(self._at, len(self._buffer) - _AHEAD)
                self._read_more()

    def _take_until(self, end: int) -> bytes:
        start, self._at = self._at, max(self._at, end)
        return self._buffer[start : self._at]

    def _look_ahead(self) -> None:
        while len(self._buffer) - self._at < _AHEAD and not self._ended:
            self._read_more()

    def _read_more(self) -> None:
        piece = next(self._rest, b"")
        self._buffer, self._at, self._ended = self._buffer[self._at :] + piece, 0, not piece
