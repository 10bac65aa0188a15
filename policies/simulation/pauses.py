"""Lets whoever runs a long simulation on a thread make way for other threads."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

_T = TypeVar("_T")
_ITEMS_BETWEEN_PAUSES = 256

Pause = Callable[[], None]  # Called between short pieces of the work. It may sleep, or raise to end the work.


def no_pause() -> None:
    pass


def with_pauses(items: Iterable[_T], pause: Pause) -> Iterator[_T]:
    return chain.from_iterable(_pieces(iter(items), pause))


def _pieces(items: Iterator[_T], pause: Pause) -> Iterator[list[_T]]:
    while len(piece := list(islice(items, _ITEMS_BETWEEN_PAUSES))) == _ITEMS_BETWEEN_PAUSES:
        yield piece
        pause()
    yield piece
