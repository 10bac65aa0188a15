"""Writing for people. Text from a cluster or a file must reach their terminal as text and nothing more."""

import json
import os
import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import Self

import click

from podspread.policies import names
from podspread.policies.kinds import Kind

BLOCK, ARROW = "█", "→"

_NOT_ASCII = re.compile(r"[^\x00-\x7e]+")
_REDRAW_AFTER = 0.1


def printable(text: str) -> str:
    """With control characters, line breaks and direction marks spelled out."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Sequence[str], *, most: int) -> str:
    """Such as "a, b and c", or "a, b and 5 more"."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most + 1 else items
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def key_noun(topology_key: str) -> str:
    """What one of its domains is called, such as "zone"."""
    return "node" if topology_key == names.HOSTNAME else topology_key.rpartition("/")[2]


def zone_letters(zones: Sequence[str]) -> list[str]:
    """The zones' last letters, if their names differ in nothing else."""
    return [zone[-1:] for zone in zones] if len(zones) > 1 == len({zone[:-1] for zone in zones}) else []


def ascii_json(encoded: bytes) -> bytes:
    """The same value. msgspec escapes only what JSON demands, and some terminals obey U+009B."""
    if encoded.isascii():
        return encoded
    return _NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], encoded.decode()).encode()


def note(message: str) -> None:
    click.echo(printable(message), err=True)


def show(lines: Iterable[str]) -> None:
    """To standard output, in whatever encoding that has, and styled only for a terminal."""
    text, encoding = "\n".join(lines), sys.stdout.encoding
    if not encoding.lower().startswith("utf"):
        text = text.replace(BLOCK, "#").replace(ARROW, ">")
        text = text.encode(encoding, "backslashreplace").decode(encoding)
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)


class Progress:
    """One line on standard error, if that is a terminal, which is gone when the work is done."""

    def __init__(self, *, enabled: bool = True) -> None:
        self._enabled = enabled and sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._drawn = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.show("")

    def show(self, text: str) -> None:
        if self._enabled:
            self._drawn = time.monotonic()
            click.echo(f"\r\x1b[K{printable(text)}", err=True, nl=False)

    def reading(self, kind: Kind, count: int) -> None:
        self.show(f"Reading {kind.plural}: {count:,}" if count else f"Reading {kind.plural}")

    def planning(self, done: int, total: int) -> None:
        self._update(f"Planning: {done:,} of {total:,} workloads")

    def drilling(self, done: int, total: int) -> None:
        self._update(f"Losing nodes: {done / total:.0%}")

    def draining(self, share: float) -> None:
        self._update(f"Draining nodes: {share:.0%}")

    def _update(self, text: str) -> None:
        if self._enabled and time.monotonic() > self._drawn + _REDRAW_AFTER:
            self.show(text)
