"""Typed, cached access to the objects that only filters need."""

from collections.abc import Iterator
from math import inf
from typing import Any, Generic, TypeVar

import msgspec
from msgspec import inspect

from podspread.policies.errors import CannotPredict
from podspread.policies.kinds import Kind
from podspread.policies.scheduler.view import ClusterView

_T = TypeVar("_T")


class Unschedulable(Exception):
    """The pod can run on no node at all. The message is the filter's explanation."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"cannot run the pod, as {cause}")


class Fields(msgspec.Struct, frozen=True, rename="camel", gc=False):
    """The part of an API object that a filter reads, under the API's names."""


class Reference(Fields, frozen=True):
    name: str = ""
    uid: str = ""


class Metadata(Fields, frozen=True):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    creation_timestamp: str = ""
    deletion_timestamp: str = ""
    owner_references: tuple[Reference, ...] = ()


def fields_of(struct: type[Fields]) -> str:
    """The struct's fields as `Kind.fields`, so that a dump holds just what is read."""
    return " ".join(path.removeprefix(".") for path in _paths(inspect.type_info(struct)))


def _paths(shape: inspect.Type) -> list[str]:
    match shape:
        case inspect.StructType(fields=fields):
            return [f".{each.encode_name}{rest}" for each in fields for rest in _paths(each.type)] or [".{}"]
        case inspect.CollectionType(item_type=item):
            return _paths(item)
        case inspect.UnionType(types=(present, inspect.NoneType())):
            return _paths(present)
    return [""]


class Catalog(Generic[_T]):
    """The objects of one kind. The cache is never invalidated: a change replaces its owner."""

    def __init__(self, snapshot: ClusterView, kind: Kind, struct: type[_T], *, most: float = inf) -> None:
        """It keeps at `most` so many decoded objects."""
        self._snapshot, self._kind, self._struct, self._most = snapshot, kind, struct, most
        self._read: dict[tuple[str, str], _T | None] = {}

    def __iter__(self) -> Iterator[_T]:
        return map(self._convert, self._snapshot.all(self._kind))

    def get(self, name: str, namespace: str = "") -> _T | None:
        if (namespace, name) not in self._read:
            if len(self._read) >= self._most:
                self._read.clear()
            found = self._snapshot.get(self._kind, name, namespace=namespace)
            self._read[namespace, name] = None if found is None else self._convert(found)
        return self._read[namespace, name]

    def needed(self, name: str, namespace: str = "") -> _T:
        """Like `get`, but raises Unschedulable if the object does not exist."""
        if (found := self.get(name, namespace)) is None:
            self.require_known(f"the pod needs {self._kind.name} {name}")
            raise Unschedulable(f"{self._kind.name} {name} does not exist")
        return found

    def require_known(self, need: str) -> None:
        """Raises CannotPredict if the snapshot's source left the whole kind out."""
        if not self._snapshot.knows(self._kind):
            raise CannotPredict.for_lack_of(self._kind, need)

    def require_listed(self, need: str) -> None:
        """Like `require_known`, but lets a file lack the kind, as most files do."""
        if self._snapshot.why_unlisted(self._kind):
            self.require_known(need)

    def _convert(self, obj: dict[str, Any]) -> _T:
        try:
            return msgspec.convert(obj, self._struct)
        except msgspec.ValidationError as error:
            name = obj["metadata"].get("name")
            raise CannotPredict(f"{self._kind.name} {name} is unreadable: {error}") from None
