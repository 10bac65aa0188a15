"""Which of a ReplicaSet's pods must be off spot, so that every size that it may scale to meets its floor.

The pods are taken in the order in which they stay: the first is the last to be deleted. A share asks for one
more on-demand pod every few places. Taking it only then could crowd a zone, so each zone takes it in its last
turn before that place.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from podspread.policies.config.pods_or_share import MinOnDemand


class Seat(NamedTuple):
    """Where a pod is."""

    zone: str  # Its domain of the first key.
    is_spot: bool


class FloorPace:
    def __init__(
        self, minimum: MinOnDemand, seats: Sequence[Seat], kept: Sequence[Seat], held: Mapping[str, int]
    ) -> None:
        """`seats` are to be ordered. `kept` outlast them, and `held` counts those and any siblings."""
        self._minimum, self._size = minimum, len(kept)
        self._on_demand = sum(not each.is_spot for each in kept)
        self._taken: Counter[str] = Counter()  # On-demand pods, by zone.
        self._due = self._deadlines(seats, held) if minimum.percent else {}

    @property
    def needs_on_demand(self) -> bool:
        """Whether the next pod must be off spot."""
        return self._on_demand < self._minimum.of(self._size + 1)

    def is_due(self, zone: str, held: int) -> bool:
        """Whether the zone's next pod must be off spot, given how many pods it holds."""
        due, taken = self._due.get(zone, ()), self._taken[zone]
        return taken < len(due) and due[taken] <= held

    def take(self, seat: Seat) -> None:
        self._size += 1
        if not seat.is_spot:
            self._on_demand += 1
            self._taken[seat.zone] += 1

    def _deadlines(self, seats: Sequence[Seat], held: Mapping[str, int]) -> dict[str, list[int]]:
        """For each on-demand pod that the floor will need of a zone, how many pods may come before it."""
        reserve = iter(_evenly([each for each in seats if not each.is_spot], held))
        due, promised = defaultdict(list), self._on_demand
        for size, (level, _) in enumerate(_evenly(seats, held), self._size + 1):
            if promised < self._minimum.of(size) and (found := next(reserve, None)):
                due[found[1]].append(level)
                promised += 1
        for levels in due.values():  # Two cannot share a turn.
            for at in reversed(range(len(levels) - 1)):
                levels[at] = min(levels[at], levels[at + 1] - 1)
        return due


def _evenly(seats: Sequence[Seat], held: Mapping[str, int]) -> list[tuple[int, str]]:
    """Each goes to the emptiest zone in turn: how many pods that holds by then, and the zone."""
    counts = Counter(each.zone for each in seats)
    return sorted((held.get(zone, 0) + at, zone) for zone, count in counts.items() for at in range(count))
