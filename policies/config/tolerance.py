"""How far a zone's share of the pods may lie from its share of the room."""

import re
from typing import Annotated

import msgspec

from podspread.policies.config.validate import WrittenAs
from podspread.policies.errors import InputError

_PATTERN = r"(100|[0-9]{1,2})%"
_WANTED = "a whole percentage from 0% to 100%, such as 10%"


def _points(given: str | float) -> int:
    """A bare number is refused, as it could mean pods, points or a fraction."""
    if isinstance(given, str) and (match := re.fullmatch(_PATTERN, given.strip())):
        return int(match[1])
    raise InputError(f"expected {_WANTED}, found {str(given)[:60]!r}")


_WRITTEN = msgspec.Meta(
    description=_WANTED, extra_json_schema={"not": {"type": "number"}, "pattern": rf"^\s*{_PATTERN}\s*$"}
)
Tolerance = Annotated[
    int, WrittenAs(Annotated[str | int | float, _WRITTEN], _points)
]  # In percentage points.
