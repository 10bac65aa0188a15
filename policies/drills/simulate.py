"""Runs a drill: loses each set of nodes in turn, lets the simulation settle, and judges the workloads."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack

from podspread.policies.drills.after_plan import after_moves
from podspread.policies.drills.assumptions import assumptions
from podspread.policies.drills.cluster import ClusterJudge
from podspread.policies.drills.losses import Loss, losses_for
from podspread.policies.drills.report import Drill, Effect, Failure, Preemption
from podspread.policies.model import Budget, OwnerRef
from podspread.policies.model.nodes.domains import zone_of
from podspread.policies.planner.results.report import Plan
from podspread.policies.simulation.settle import Simulation, simulating
from podspread.policies.simulation.settled import Settled
from podspread.policies.workloads.budgets import budgets_of
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import Workload

_AUTOSCALER_STOPS = (
    "Cluster Autoscaler adds no node while over 45% of the nodes are unready, as they would be"
)


def run_drill(
    scope: Scope,
    *,
    lose: Sequence[str] = (),
    nodes_removed: bool = False,
    after: Plan | None = None,
    shown: Callable[[OwnerRef], bool] = lambda owner: True,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Drill:
    """Workloads that are not `shown` still compete for room. The snapshot is left as it was."""
    snapshot = scope.snapshot
    with ExitStack() as stack:
        assumed = stack.enter_context(after_moves(after, snapshot)) if after else []
        losses, warnings = losses_for(lose, snapshot.nodes)
        simulation = stack.enter_context(simulating(scope, nodes_removed=nodes_removed))
        workloads = [each for each in simulation.replicas.workloads.values() if shown(each.owner)]
        warnings += assumptions(workloads, simulation)
        judge = _Judge(simulation, set(workloads), scope)
        cluster = ClusterJudge(snapshot)
        failures, done, total = [], 0, sum(len(each.nodes) for each in losses)

        def report(share: float) -> None:
            progress(done + int(share * len(loss.nodes)), total)

        for loss in losses:
            report(0)
            aftermath = simulation.lose(loss.nodes, report)
            findings = cluster.findings(loss.nodes, aftermath)
            failures.append(judge.failure(loss, aftermath.settled)._replace(cluster=findings))
            done += len(loss.nodes)
        zones = {node.name: zone for node in snapshot.nodes if (zone := zone_of(node))}
    return Drill(failures, workloads, [*assumed, *warnings], zones, nodes_removed)


class _Judge:
    def __init__(self, simulation: Simulation, shown: set[Workload], scope: Scope) -> None:
        self._simulation, self._shown = simulation, shown
        # A budget's status counts the pods of deleted nodes as healthy for as long as they say so.
        gone = (pod for pod in simulation.on_deleted_nodes if pod.ready_since is not None)
        self._overstated = Counter(each for pod in gone for each in budgets_of(pod, scope.snapshot))

    def failure(self, loss: Loss, settled: Settled) -> Failure:
        effects = sorted(self._effects(settled), key=Effect.urgency)
        lacking = settled.lacking(self._shown)
        victims = sorted(each.owner for each in settled.victims & self._shown)
        preemption = Preemption(sorted(it.owner for it in settled.preemptors), victims) if victims else None
        warnings = [_AUTOSCALER_STOPS] if lacking and self._simulation.stops_autoscaler(loss.nodes) else []
        return Failure(loss.key, loss.domain, len(loss.nodes), effects, lacking, preemption, warnings)

    def _effects(self, settled: Settled) -> Iterator[Effect]:
        ready = [each for each in settled.displaced if each.pod.ready_since is not None]
        lost = Counter([each.variant.workload for each in ready])
        disrupted = Counter([budget for each in ready for budget in each.variant.budgets])
        broken = {each for each, count in disrupted.items() if count > self._allowed_by(each)}
        below = {
            it.variant.workload: each.name for it in ready for each in it.variant.budgets if each in broken
        }
        for workload, recovery in settled.recoveries.items():
            if workload in self._shown:
                surviving = workload.ready - lost.get(workload, 0)
                recovered, budget = surviving + recovery.placed, below.get(workload)
                effect = Effect(workload, surviving, recovered, recovery.stuck, budget, recovery.contended)
                if effect.is_down or not workload.is_daemon:  # Fewer nodes need fewer daemons.
                    yield effect

    def _allowed_by(self, budget: Budget) -> int:
        return budget.allowed - self._overstated.get(budget, 0)
