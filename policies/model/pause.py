"""The annotation `podspread.dev/paused`."""

from collections.abc import Mapping
from typing import NamedTuple

from podspread.policies import names

_ALL, _REBALANCE, _NONE = "true", "rebalance", "false"


class Pause(NamedTuple):
    """A value that we do not know stops all moves, since whoever wrote it meant to stop something."""

    value: str

    @property
    def stops_evacuation(self) -> bool:
        return self.value != _REBALANCE

    def __str__(self) -> str:
        if self.value == _ALL:
            return names.PAUSED
        if self.value == _REBALANCE:
            return f"{names.PAUSED}={_REBALANCE}"
        return f"{names.PAUSED}={self.value[:40]!r} (not {_ALL}, {_REBALANCE} or {_NONE}, so taken as {_ALL})"


def pause_in(annotations: Mapping[str, str]) -> Pause | None:
    value = annotations.get(names.PAUSED, _NONE)
    return None if value == _NONE else Pause(value)
