"""Reads JSON that is too large to hold in memory, by decoding a List's items in runs of about one chunk.

Finding exactly where an item ends would take a second pass over every byte. So the reader guesses where a
run ends, and decoding checks the guess: a run that is cut in the wrong place is not valid JSON.

msgspec's `Raw` over a mapped file is no faster, and keeps the file resident: 143 MB against 61, for 89 MB.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import msgspec

from podspread.policies.errors import InputError
from podspread.policies.formats.documents import is_cut_short, read_json
from podspread.policies.formats.yaml_stream import MAX_OBJECT, TOO_DEEP, TOO_LARGE, VALUE_SIZE, duplicate

# Takes a JSON array and the List's keys so far. Raises msgspec.DecodeError if it is not JSON.
DecodeRun = Callable[[bytes, dict[str, Any]], list[Any]]

_BETWEEN_OBJECTS = re.compile(r'\}\s*,\s*(\{)\s*"(?:apiVersion|kind|metadata)"')
_TOKEN = re.compile(rb"\S")
_TAILS = (1 << 15, 1 << 16, 1 << 19)
_CUT_SHORT = "it is cut short: the JSON ends in the middle of a value"
_MOST_AHEAD = 1 << 20
_MOST_KEYS = 100
_first_value = json.JSONDecoder(parse_int=float).raw_decode


def read_large_json(pieces: Iterator[bytes], decode_run: DecodeRun) -> Iterator[Any]:
    """Yield each document, with its `items` replaced by the results of `decode_run`."""
    reader = _Reader(pieces, decode_run)
    try:
        while token := reader.peek():
            yield reader.items({}) if token == b"[" else reader.document()
    except RecursionError:
        raise InputError(TOO_DEEP) from None


class _Reader:
    def __init__(self, pieces: Iterator[bytes], decode_run: DecodeRun) -> None:
        self._pieces = pieces
        self._decode_run = decode_run
        self._buffer = b""
        self._at = 0
        self._dropped = 0
        self._text = ""  # The buffer, a character for each byte; made when first needed.

    def document(self) -> dict[str, Any]:
        document: dict[str, Any] = {}
        start = self._position
        self._take(b"{")
        while self.peek() != b"}":
            if document:
                self._take(b",")
            if not isinstance(key := self._value(), str) or len(document) > _MOST_KEYS:
                raise InputError(f"byte {self._position:,}: not a Kubernetes object or List")
            if key in document:
                raise InputError(duplicate(key))
            self._take(b":")
            if key == "items" and self.peek() == b"[":
                document[key], start = self.items(document), self._position
            else:
                document[key] = self._value()
            if self._position - start > MAX_OBJECT:
                raise InputError(TOO_LARGE)
        self._take(b"}")
        return document

    def items(self, document: dict[str, Any]) -> list[Any]:
        items: list[Any] = []
        self._take(b"[")
        if self.peek() == b"]":
            self._take(b"]")
            return items
        while True:
            while (run := self._guessed_run(document)) is not None:
                items += run
            # At the List's end, or after a wrong guess or bad JSON, read the buffer one item at a time.
            end = self._dropped + len(self._buffer)
            while self._position <= end:
                items += self._one_item(document)
                if self._take(b",]") == b"]":
                    return items

    def peek(self) -> bytes:
        while not (token := _TOKEN.search(self._buffer, self._at)):
            self._at = len(self._buffer)
            if not self._fill():
                return b""
        self._at = token.start()
        return token[0]

    @property
    def _position(self) -> int:
        return self._dropped + self._at

    def _guessed_run(self, document: dict[str, Any]) -> list[Any] | None:
        """The items up to near the end of the next piece, which is buffered if the guess fails."""
        if len(self._buffer) - self._at > _MOST_AHEAD:  # Among many short Lists, every guess fails.
            return None
        piece = next(self._pieces, b"")
        if gap := _last_gap(piece):
            run = b"".join((b"[", memoryview(self._buffer)[self._at :], memoryview(piece)[: gap[0]], b"]"))
            with suppress(msgspec.DecodeError):
                items = self._decode_run(run, document)
                self._dropped += len(self._buffer)
                self._buffer, self._at, self._text = piece, gap[1], ""
                return items
        self._append(piece)
        return None

    def _one_item(self, document: dict[str, Any]) -> list[Any]:
        try:
            return self._decode_run(b"[%b]" % self._raw_value(), document)
        except msgspec.DecodeError as error:
            raise InputError(f"before byte {self._position:,}: not valid JSON: {error}") from None

    def _value(self) -> Any:
        return next(read_json(self._raw_value().decode()))

    def _raw_value(self) -> bytes:
        self.peek()
        while True:
            self._text = self._text or self._buffer.decode("latin-1")
            try:
                end = _first_value(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                self._read_more(error)
                continue
            if end < len(self._buffer) or not self._fill():  # A number may go on in the next piece.
                start, self._at = self._at, end
                return self._buffer[start:end]

    def _read_more(self, error: json.JSONDecodeError) -> None:
        if not is_cut_short(error):
            raise InputError(f"byte {self._dropped + error.pos:,}: not valid JSON: {error.msg.lower()}")
        values = sum(self._buffer.count(mark, self._at) for mark in b",[{")
        if len(self._buffer) - self._at + values * VALUE_SIZE > MAX_OBJECT:
            raise InputError(TOO_LARGE)
        if not self._fill():
            raise InputError(_CUT_SHORT)

    def _take(self, expected: bytes) -> bytes:
        if not (token := self.peek()):
            raise InputError(_CUT_SHORT)
        if token not in expected:
            choices = " or ".join(map(repr, expected.decode()))
            raise InputError(f"byte {self._position:,}: not valid JSON: expecting {choices}")
        self._at += 1
        return token

    def _fill(self) -> bool:
        if piece := next(self._pieces, b""):
            self._append(piece)
        return bool(piece)

    def _append(self, piece: bytes) -> None:
        self._dropped += self._at
        self._buffer, self._at, self._text = self._buffer[self._at :] + piece, 0, ""


def _last_gap(piece: bytes) -> tuple[int, int] | None:
    """Find the last boundary between two items. A complete object with metadata must follow it."""
    for size in _TAILS:
        start = max(0, len(piece) - size)
        tail = piece[start:].decode("latin-1")
        for gap in reversed(list(_BETWEEN_OBJECTS.finditer(tail))):
            with suppress(json.JSONDecodeError):
                if "metadata" in _first_value(tail, gap.start(1))[0]:
                    return start + gap.start() + 1, start + gap.start(1)
    return None
