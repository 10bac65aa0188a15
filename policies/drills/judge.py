"""Judges a loss that has settled: what it does to the workloads that it touches, and to their callers."""

from collections import Counter
from collections.abc import Iterable, Iterator

from podspread.policies.drills.report import Affected, Effect, Impact
from podspread.policies.model import Budget
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.pauses import Pause, with_pauses
from podspread.policies.simulation.replicas import Replica
from podspread.policies.simulation.settle import Simulation
from podspread.policies.simulation.settled import Recovery, Settled
from podspread.policies.workloads.budgets import budgets_of
from podspread.policies.workloads.declarations import accepted_risk, mistakes
from podspread.policies.workloads.health import Health, Peers
from podspread.policies.workloads.needs import Needs
from podspread.policies.workloads.peers import find_peers
from podspread.policies.workloads.workload import Workload

_STOPS = {Health.DOWN: Impact.DOWN, Health.NO_QUORUM: Impact.NO_QUORUM}
_MOST_WARNINGS = 10


class Judge:
    """All workloads count, but only those that are `shown` are reported."""

    def __init__(
        self, simulation: Simulation, shown: Iterable[Workload], snapshot: Snapshot, pause: Pause
    ) -> None:
        self._snapshot = snapshot
        self._accepted = {each: accepted_risk(each.owner, each.replicas, snapshot) for each in shown}
        self._shown = self._accepted.keys()
        self.peers = find_peers(with_pauses(simulation.replicas.workloads.values(), pause), snapshot)
        pause()
        self._needs = Needs(self.peers, snapshot)
        # A budget's status counts the pods of deleted nodes as healthy for as long as they say so.
        gone = (pod for pod in simulation.on_deleted_nodes if pod.ready_since is not None)
        self._overstated = Counter(each for pod in gone for each in budgets_of(pod, snapshot))
        self._last_harmless: dict[Workload, Effect] = {}

    def warnings(self) -> list[str]:
        """About annotations that are ignored, or that name a Service which cannot be judged."""
        found = [warning for each in self._shown for warning in mistakes(each, self._snapshot)]
        found += [warning for workload, warning in self._needs.unknown if workload in self._shown]
        more = len(found) - _MOST_WARNINGS
        rest = f"{more:,} more annotations cannot be used; choose a namespace or a workload to see them"
        return found[:_MOST_WARNINGS] + [rest] * (more > 0)

    def findings(self, settled: Settled, *, only_risks: bool) -> tuple[list[Effect], list[Affected]]:
        """Each list has the worst first."""
        ready = [each for each in settled.displaced if each.pod.ready_since is not None]
        lost, below = Counter([each.variant.workload for each in ready]), self._below_budget(ready)

        def surviving(workload: Workload) -> int:
            return workload.ready - lost.get(workload, 0)

        def effect(workload: Workload, recovery: Recovery) -> Effect:
            peers, left = self.peers[workload], surviving(workload)
            outcome = left + recovery.placed, recovery.stuck, below.get(workload), recovery.contended
            impact = impacts.get(peers, Impact.DEGRADED)
            return Effect(workload, peers, impact, left, *outcome, self._accepted[workload])

        touched = dict.fromkeys(map(self.peers.__getitem__, settled.recoveries))
        stopped = {peers: stop for peers in touched if (stop := _STOPS.get(peers.health(surviving)))}
        impacts = {self.peers[each]: Impact.BELOW_BUDGET for each in below} | stopped
        effects = [
            self._shared(effect(workload, recovery))
            for workload, recovery in self._reported(settled, stopped)
            if not only_risks or recovery.stuck or self.peers[workload] in impacts
        ]
        pods = ((each.variant.workload, each.pod) for each in ready)
        hit = self._needs.affected(pods, dict.fromkeys(each for peers in stopped for each in peers.workloads))
        affected = [Affected(it, self._accepted[it.workload]) for it in hit if it.workload in self._shown]
        return sorted(effects, key=Effect.urgency), sorted(affected, key=Affected.urgency)

    def _shared(self, effect: Effect) -> Effect:
        """To save memory, losses share an equal effect if it is harmless, and so gets no advice or fix."""
        if effect.stuck or effect.impact is not Impact.DEGRADED:
            return effect
        if effect != self._last_harmless.get(effect.workload):
            self._last_harmless[effect.workload] = effect
        return self._last_harmless[effect.workload]

    def _reported(
        self, settled: Settled, stopped: dict[Peers, Impact]
    ) -> Iterator[tuple[Workload, Recovery]]:
        for workload, recovery in settled.recoveries.items():
            # Fewer nodes need fewer daemons.
            if workload in self._shown and (not workload.is_daemon or self.peers[workload] in stopped):
                yield workload, recovery
        for peers in stopped:
            # A member that loses no pod stops too. It gets an entry unless another's says as much.
            shown = [each for each in peers.workloads if each in self._shown]
            if not (hit := [each for each in shown if each in settled.recoveries]):
                yield from ((each, Recovery()) for each in shown)
            elif all(map(self._accepted.get, hit)):
                yield from ((each, Recovery()) for each in shown if not self._accepted[each])

    def _below_budget(self, ready: list[Replica]) -> dict[Workload, str]:
        disrupted = Counter([budget for each in ready for budget in each.variant.budgets])
        broken = {each for each, count in disrupted.items() if count > self._allowed_by(each)}
        if not broken:
            return {}
        return {
            it.variant.workload: each.name for it in ready for each in it.variant.budgets if each in broken
        }

    def _allowed_by(self, budget: Budget) -> int:
        return budget.allowed - self._overstated.get(budget, 0)
