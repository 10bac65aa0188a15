"""A copy of the objects of one kind, which a watch keeps up to date."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

from podspread.policies.kinds import Kind
from podspread.webhook.cluster.api import Api, Json
from podspread.webhook.cluster.watch import Watch

T = TypeVar("T")


class Mirror(Generic[T]):
    """Only the watch's thread writes, and any thread may read."""

    def __init__(self, key: Callable[[T], Hashable]) -> None:
        self._key = key
        self._objects: dict[Hashable, T] = {}
        self.changed = threading.Event()

    def watch(self, api: Api, kind: Kind, decode: Callable[[Json], T]) -> Watch[T]:
        return Watch(api, kind, decode=decode, listed=self.replace, changed=self.put, deleted=self.drop)

    def get(self, key: Hashable) -> T | None:
        return self._objects.get(key)

    def objects(self) -> list[T]:
        return list(self._objects.copy().values())  # No other thread runs during `copy`.

    def replace(self, objects: list[T]) -> None:
        self._objects = {self._key(each): each for each in objects}
        self.changed.set()

    def put(self, obj: T) -> None:
        if self._objects.get(key := self._key(obj)) != obj:
            self._objects[key] = obj
            self.changed.set()

    def drop(self, obj: T) -> None:
        self._objects.pop(self._key(obj), None)
        self.changed.set()
