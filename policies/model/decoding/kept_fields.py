"""Cuts an object down to the fields that its `Kind` lists."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from podspread.policies.kinds import FOR_DUMP, Kind

_Tree = dict[str, "_Tree"]  # An empty one keeps the whole value.

_METADATA = "name namespace uid labels creationTimestamp deletionTimestamp"
_OURS = "podspread.dev/"
_CUT_DOWN = {kind.qualified: kind.fields for kind in FOR_DUMP}


def as_stored(kind: Kind, obj: dict[str, Any]) -> dict[str, Any]:
    """What a snapshot holds of the object. Of the kinds that only the core reads, that is their `fields`."""
    return only_fields(fields, obj) if (fields := _CUT_DOWN.get(kind.qualified)) else obj


def store_whole(wanted: Iterable[Kind]) -> None:
    """A filter may read any field. Objects are decoded apart from any snapshot, so this holds for all."""
    for kind in wanted:
        _CUT_DOWN.pop(kind.qualified, None)


def only_fields(fields: str, obj: dict[str, Any]) -> dict[str, Any]:
    """`fields` is written as `Kind.fields` is. The object's identity and our own annotations always stay."""
    kept: dict[str, Any] = _pruned(obj, _tree(fields))
    annotations = (obj.get("metadata") or {}).get("annotations") or {}
    if ours := {key: text for key, text in annotations.items() if key.startswith(_OURS)}:
        kept["metadata"]["annotations"] = kept["metadata"].get("annotations", {}) | ours
    return kept


@cache
def _tree(fields: str) -> _Tree:
    root: _Tree = {"apiVersion": {}, "kind": {}, "metadata": {key: {} for key in _METADATA.split()}}
    for path in fields.split():
        dotted, _, key = path.removesuffix("]").partition("[")
        branch = root
        for step in filter(None, (*dotted.split("."), key)):
            branch = branch.setdefault(step, {})
    root["metadata"]["ownerReferences"] = {}  # A part of one could not be read again.
    return root


def _pruned(value: Any, tree: _Tree) -> Any:
    if tree and isinstance(value, list):
        return [_pruned(each, tree) for each in value]
    if tree and isinstance(value, dict):
        return {key: _pruned(value[key], branch) for key, branch in tree.items() if key in value}
    return value
