"""A patch that is offered to a user."""

from typing import Any

import msgspec


class Fix(msgspec.Struct, frozen=True, gc=False):
    message: str  # What it does, to follow "The fix", as in "spreads its pods over zones".
    patch: dict[str, Any]  # A strategic merge patch.
