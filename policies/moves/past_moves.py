"""What the ledger remembers of moves that have ended, to back off and to notice when they are undone."""

from collections.abc import Mapping

import msgspec

from podspread.policies.model import OwnerRef
from podspread.policies.moves.facts import Mark
from podspread.policies.moves.record import FOR_SPREAD, ZoneMove

HOUR = 3600
DAY = 24 * HOUR


class BoughtNodes(msgspec.Struct, frozen=True):
    """The nodes that requests have brought for one ReplicaSet."""

    controller: OwnerRef
    nodes: tuple[str, ...]  # Those that came since the latest loss.
    last: float  # When the latest came.
    losses: int = 0  # As in `NodeRequest`.


class Balanced(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A finished move for the zones' balance. It is kept for a day, to see whether it lasts."""

    workload: OwnerRef
    replicas: int
    zones: ZoneMove
    ended: float
    failed: bool = False


class Rest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A back-off that holds only optional moves. It is remembered for a day after its end."""

    why: str = ""
    until: float = 0
    failures: int = 0  # In a row.
    undone: int = 0


class Peak(msgspec.Struct, frozen=True):
    """The most replicas that a workload lately had when its floor needed a move."""

    replicas: int
    until: float


class LastMove(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """How a workload's last move went."""

    workload: OwnerRef
    ended: float
    failure: str = ""  # Why it did not help.
    failures: int = 0  # In a row.
    until: float = 0  # The end of its back-off.
    replicas_before: int = msgspec.field(default=0, name="owed")  # Set if the move cost it a replica.
    generation: int = 0
    controller: str = ""  # Its name, if there are `marks`.
    crowding: Mark = ()  # The spread's mark.
    marks: Mapping[str, Mark] = {}  # The other purposes'.
    undone: int = 0  # How many of its moves something has undone.
    rest: Rest | None = None  # This and `peak` outlast later moves.
    peak: Peak | None = None

    @property
    def short_until(self) -> float:
        """Until then, a missing replica is blamed on the failed move. Later, on a scale-in."""
        return self.ended + DAY if self.replicas_before else 0

    def lasting(self, now: float) -> "LastMove":
        """Only what outlasts later moves, and still matters."""
        rest = self.rest if self.rest and now < self.rest.until + DAY else None
        peak = self.peak if self.peak and now < self.peak.until else None
        return LastMove(workload=self.workload, ended=now, rest=rest, peak=peak)

    def still_matters(self, now: float) -> bool:
        ends = (
            self.short_until,
            self.rest.until + DAY if self.rest else 0,
            self.peak.until if self.peak else 0,
        )
        return self.recent(now) or now < max(ends)

    def mark_of(self, purpose: str) -> Mark:
        return self.crowding if purpose == FOR_SPREAD else self.marks.get(purpose, ())

    def recent(self, now: float) -> bool:
        return now < max(self.ended, self.until) + 2 * HOUR
