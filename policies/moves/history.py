"""The last moves that ended, as `podspread status` shows them. Stored as versioned JSON."""

from collections.abc import Iterable
from itertools import accumulate

import msgspec

from podspread.policies.errors import InputError

VERSION = 1
MOST_MOVES = 500
_MOST_BYTES = 1_000_000  # A ConfigMap holds 1 MiB. Only text that JSON must escape can come this far.


class FinishedMove(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    time: float  # When it ended, in seconds since the epoch.
    namespace: str
    kind: str
    name: str
    pod: str
    replacement: str = ""  # Empty if none was seen. Added later, so a stored move may lack it.
    source: str
    target: str  # The replacement's node. Empty if it got none.
    method: str
    result: str
    why: str
    message: str


class _Versioned(msgspec.Struct):
    version: int


class _Stored(_Versioned):
    moves: list[FinishedMove]


def loads(text: str) -> list[FinishedMove]:
    """An empty text is an empty history."""
    if not text:
        return []
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).version) != VERSION:
            raise InputError(f"the history has format version {version}; this podspread reads {VERSION}")
        return msgspec.json.decode(text, type=_Stored).moves
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"the history is unreadable: {error}") from None


def dumps(moves: list[FinishedMove]) -> str:
    return msgspec.json.encode(_Stored(VERSION, moves)).decode()


def merged(stored: Iterable[FinishedMove], new: Iterable[FinishedMove]) -> list[FinishedMove]:
    """Each move once, oldest first, less the oldest ones that do not fit."""
    by_id = {move.id: move for move in (*stored, *new)}
    latest = sorted(by_id.values(), key=lambda move: move.time)[-MOST_MOVES:]
    sizes = accumulate(len(msgspec.json.encode(move)) for move in reversed(latest))
    return latest[len(latest) - sum(size <= _MOST_BYTES for size in sizes) :]
