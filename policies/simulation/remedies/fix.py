"""A patch that is offered to a user, and what the API server would make of it."""

from typing import Any

import msgspec

Json = dict[str, Any]

# Of the lists that a fix may touch, these are merged by a key. Any other is replaced whole.
_MERGE_KEYS = {"topologySpreadConstraints": "topologyKey", "webhooks": "name"}


class Fix(msgspec.Struct, frozen=True, gc=False):
    message: str  # What it does, to follow "The fix", as in "spreads its pods over zones".
    patch: Json  # A strategic merge patch.
    spreads_over: str = ""  # A topology key, if it helps by where the rollout puts the pods.

    def __add__(self, other: "Fix") -> "Fix":
        patch = merged(self.patch, other.patch, keep_nulls=True)
        return Fix(f"{self.message}, and {other.message}", patch, self.spreads_over or other.spreads_over)


def merged(obj: Json, patch: Json, *, keep_nulls: bool = False) -> Json:
    """The object after a strategic merge patch. With `keep_nulls`, one patch that does the work of two."""
    result = dict(obj)
    for field, value in patch.items():
        if value is None and not keep_nulls:
            result.pop(field, None)
        elif isinstance(value, dict):
            result[field] = merged(obj.get(field) or {}, value, keep_nulls=keep_nulls)
        elif key := _MERGE_KEYS.get(field):
            changes, items = {each[key]: each for each in value}, obj.get(field) or []
            kept = [merged(it, changes.pop(it.get(key), {}), keep_nulls=keep_nulls) for it in items]
            result[field] = [*kept, *changes.values()]
        else:
            result[field] = value
    return result
