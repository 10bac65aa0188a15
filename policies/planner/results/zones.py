"""The balance of the whole cluster's zones, as users see it."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec.structs import replace

from podspread.policies.config.schema import ZoneBalance
from podspread.policies.model import OwnerRef
from podspread.policies.planner.purposes.balance import BALANCE
from podspread.policies.reasons import Block, Reason
from podspread.policies.skew.zones.shares import Shares


class Obstacles:
    """What kept workloads from moving for the balance. It is said once for the cluster, and not for each."""

    def __init__(self) -> None:
        self._held: dict[Reason, dict[OwnerRef, Block]] = {}
        self.retry_at = math.inf  # When time alone may end one.

    def add(self, top: OwnerRef, blocks: Iterable[Block]) -> None:
        for block in blocks:
            held = self._held.setdefault(block.reason, {})
            held.setdefault(top, next(iter(held.values()), block))  # Only the first is shown, and so kept.
            self.retry_at = min(self.retry_at, block.until or math.inf)

    def update(self, other: "Obstacles") -> None:
        for held in other._held.values():
            for top, block in held.items():
                self.add(top, [block])

    def blocks(self) -> tuple[Block, ...]:
        """One for each reason, the commonest first."""
        blocks = []
        for held in sorted(self._held.values(), key=len, reverse=True):
            top, block = next(iter(held.items()))
            others = f" and {len(held) - 1:,} more" if len(held) > 1 else ""
            blocks.append(replace(block, message=f"{top}{others}: {block.message}"))
        return tuple(blocks)


class ZoneReport(NamedTuple):
    settings: ZoneBalance
    now: Shares
    planned: Shares
    blocks: tuple[Block, ...] = ()  # Why the planned shares are outside the tolerance.

    def to_dict(self) -> dict[str, Any]:
        tolerance = self.settings.tolerance
        return {
            "enabled": self.settings.enabled,
            "tolerance": tolerance / 100,
            "balanced": not self.now.outside(tolerance),
            "zones": [self._zone(zone) for zone in self.now.room],
            "blocked": [block.to_dict() for block in self.blocks],
        }

    def _zone(self, zone: str) -> dict[str, Any]:
        shares = {
            "room": self.now.of_room(zone),
            "now": self.now.of_pods(zone),
            "planned": self.planned.of_pods(zone),
        }
        return {
            "zone": zone,
            "pods": self.now.pods[zone],
            **{key: round(it, 4) for key, it in shares.items()},
        }


def why_uneven(shares: Shares, tolerance: int, found: tuple[Block, ...]) -> tuple[Block, ...]:
    """`found` is what stood in the way of the moves that would help."""
    if not shares.outside(tolerance):
        return ()
    if not (routes := shares.routes(tolerance)):
        message = "with so few pods, moving one would bring the zones no nearer"
        return (Block(Reason.WOULD_WORSEN, message, BALANCE.advise("Accept it")),)
    source, target = routes[0]
    message = (
        f"no workload has more replicas in zone {source} than in zone {target}, so a move would crowd it"
    )
    return found or (Block(Reason.WOULD_WORSEN, message, BALANCE.advise("Make the zones' room more alike")),)
