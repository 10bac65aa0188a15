"""Matches new pods to open moves, and limits how many pods are steered for each move."""

import threading

from podspread.policies.model import Pod
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.record import MoveRecord

# A record stays open until the reconciler has seen the replacement. A scale-up in that moment must not
# be steered to one place as well. The second pod allows for a first one that a quota refused.
_MAX_PODS_PER_SECOND = 2


class OpenMoves:
    def __init__(self) -> None:
        self._ledger: Ledger | None = None
        self._steered: dict[str, list[float]] = {}
        self._lock = threading.Lock()

    def update(self, ledger: Ledger | None) -> None:
        with self._lock:
            self._ledger = ledger
            self._steered = {move: times for move, times in self._steered.items() if self.knows(move)}

    def knows(self, move: str) -> bool:
        ledger = self._ledger
        return ledger is not None and move in ledger.moves

    def claim(self, pod: Pod, *, now: float, dry_run: bool = False) -> MoveRecord | None:
        """Find the move for which this pod is the replacement. A dry run does not count toward the limit."""
        ledger = self._ledger
        record = None if ledger is None else ledger.steering_for(pod, now)
        if record is None or dry_run:
            return record
        with self._lock:
            recent = [then for then in self._steered.get(record.id, ()) if 0 <= now - then < 1]
            if len(recent) >= _MAX_PODS_PER_SECOND:
                return None
            self._steered[record.id] = [*recent, now]
        return record
