"""Bounds the work that goes into second simulations. It counts pods, so no result depends on time."""

from podspread.policies.scheduler.snapshot import Snapshot

_PODS = 16_000
_PASSES_IF_THOROUGH = 36
SHORT_OF_ROOM = 3  # A simulation costs so many times more where pods compete for room.
_PLACING = 8  # Likewise, for a pod that goes through every filter.
_LEAST_PASS = 40  # Starting a simulation costs about as much as this many pods.


class Allowance:
    """A small cluster gets many simulations, and a large one none unless it is `thorough`."""

    def __init__(self, snapshot: Snapshot, *, thorough: bool) -> None:
        self._pods = pods = _LEAST_PASS + sum(len(snapshot.pods.on(node.name)) for node in snapshot.nodes)
        self._passes = max(_PODS / pods, _PASSES_IF_THOROUGH * thorough)

    def covers(self, passes: float) -> bool:
        """A pass is one visit to every pod of the cluster."""
        return passes <= self._passes

    def spend(self, passes: float) -> bool:
        """False, and nothing is spent, if too little is left."""
        if covered := self.covers(passes):
            self._passes -= passes
        return covered

    def spend_on_placing(self, pods: int) -> bool:
        return self.spend(pods * _PLACING / self._pods)
