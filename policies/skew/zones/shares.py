"""Each zone's share of the chosen pods and of the room, and the moves that bring the two closer."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import NamedTuple, Self

import msgspec

from podspread.policies import names
from podspread.policies.model import NodeSet

_MOST_ZONES = 8  # Of more zones, pods go only from so many of the fullest to so many of the emptiest.


class Route(NamedTuple):
    """From one zone to another."""

    source: str
    target: str


class Shares(msgspec.Struct, frozen=True):
    """Both mappings have the same zones. No method's cost depends on more than their number."""

    pods: Mapping[str, int] = {}
    room: Mapping[str, int] = {}  # Never zero.

    def of_pods(self, zone: str) -> float:
        return self.pods.get(zone, 0) / (sum(self.pods.values()) or 1)

    def of_room(self, zone: str) -> float:
        return self.room.get(zone, 0) / (sum(self.room.values()) or 1)

    def moved(self, source: str | None, target: str | None) -> Self:
        """None stands for a node that does not count."""
        pods = dict(self.pods)
        for zone, step in ((source, -1), (target, 1)):
            if zone is not None and zone in pods:
                pods[zone] += step
        return type(self)(pods, self.room)

    def in_tiers(self, nodes: NodeSet, *, fullest_first: bool = False) -> Iterator[NodeSet]:
        """The nodes by how far their zone is above its share. One in no known zone is at par."""
        surpluses = self._surpluses(nodes.domains(names.ZONE) & self.room.keys())
        for level in sorted({0, *surpluses.values()}, reverse=fullest_first):
            tier = nodes.labelled(names.ZONE, [zone for zone, it in surpluses.items() if it == level])
            if level == 0:
                tier |= nodes - nodes.labelled(names.ZONE, surpluses)
            if tier:
                yield tier

    def outside(self, tolerance: int) -> list[str]:
        """The zones whose two shares differ by more than so many points, furthest first."""
        surpluses, allowed = self._surpluses(self.room), self._allowed(tolerance)
        zones = (zone for zone, surplus in surpluses.items() if abs(surplus) > allowed)
        return sorted(zones, key=lambda zone: (-abs(surpluses[zone]), zone))

    def routes(self, tolerance: int) -> list[Route]:
        """The moves of one pod that lower the sum of how far the zones are outside the tolerance, best first.

        Each lowers that sum, so no series of them goes on for ever.
        """
        surpluses, allowed, pod = (
            self._surpluses(self.room),
            self._allowed(tolerance),
            100 * sum(self.room.values()),
        )
        if all(abs(surplus) <= allowed for surplus in surpluses.values()):
            return []

        def change(zone: str, step: int) -> int:
            before, after = (max(0, abs(surpluses[zone] + each) - allowed) for each in (0, step))
            return after - before

        rising = sorted(surpluses, key=lambda zone: (surpluses[zone], zone))
        ranked = (
            (
                change(source, -pod) + change(target, pod),
                surpluses[target] - surpluses[source],
                source,
                target,
            )
            for source, target in product(rising[-_MOST_ZONES:], rising[:_MOST_ZONES])
            if source != target
        )
        return [Route(source, target) for gain, _, source, target in sorted(ranked) if gain < 0]

    def _surpluses(self, zones: Iterable[str]) -> dict[str, int]:
        """Each zone's share of the pods less its share of the room, scaled so that it is a whole number."""
        pods, room = sum(self.pods.values()), sum(self.room.values())
        return {zone: 100 * (self.pods[zone] * room - self.room[zone] * pods) for zone in zones}

    def _allowed(self, tolerance: int) -> int:
        return tolerance * sum(self.pods.values()) * sum(self.room.values())
