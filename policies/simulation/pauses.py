"""Lets whoever runs a long simulation on a thread make way for other threads."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

_T = TypeVar("_T")
_ITEMS_BETWEEN_PAUSES = 256

Pause = Callable[[], None]  # Called between short pieces of the work. It may sleep, or raise to end the work.


def no_pause() -> None:
    pass


def with_pauses(items: Iterable[_T], pause: Pause) -> Iterator[_T]:
    for number, item in enumerate(items, start=1):
        yield item
        if number % _ITEMS_BETWEEN_PAUSES == 0:
            pause()
