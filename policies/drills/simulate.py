"""Runs a drill: loses each set of nodes in turn, lets the simulation settle, and judges the workloads."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from podspread.policies.drills.after_plan import after_moves
from podspread.policies.drills.assumptions import assumptions
from podspread.policies.drills.cluster import ClusterJudge
from podspread.policies.drills.judge import Judge
from podspread.policies.drills.losses import Loss, losses_for
from podspread.policies.drills.report import Drill, Failure, Preemption
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.model import OwnerRef
from podspread.policies.model.nodes.domains import zone_of
from podspread.policies.planner.results.report import Plan
from podspread.policies.simulation.settle import Simulation, simulating
from podspread.policies.simulation.settled import Settled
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
        try:
            simulation = stack.enter_context(simulating(scope, nodes_removed=nodes_removed))
            workloads = [each for each in simulation.replicas.workloads.values() if shown(each.owner)]
            judge, chosen = Judge(simulation, workloads, snapshot), set(workloads)
            cluster = ClusterJudge(snapshot)
        except CannotPredict as error:  # Such as a Service that is unreadable.
            raise InputError(str(error)) from None
        warnings += (*assumptions(workloads, simulation), *judge.warnings())
        failures, done, total = [], 0, sum(len(each.nodes) for each in losses)

        def report(share: float) -> None:
            progress(done + int(share * len(loss.nodes)), total)

        for loss in losses:
            report(0)
            aftermath = simulation.lose(loss.nodes, report)
            failure = _failure(loss, aftermath.settled, simulation, judge, chosen)
            failures.append(failure._replace(cluster=cluster.findings(loss.nodes, aftermath)))
            done += len(loss.nodes)
        zones = {node.name: zone for node in snapshot.nodes if (zone := zone_of(node))}
    return Drill(failures, workloads, [*assumed, *warnings], zones, nodes_removed)


def _failure(
    loss: Loss, settled: Settled, simulation: Simulation, judge: Judge, shown: set[Workload]
) -> Failure:
    effects, affected = judge.findings(settled)
    lacking = settled.lacking(shown)
    victims = sorted(each.owner for each in settled.victims & shown)
    preemption = Preemption(sorted(it.owner for it in settled.preemptors), victims) if victims else None
    warnings = [_AUTOSCALER_STOPS] if lacking and simulation.stops_autoscaler(loss.nodes) else []
    return Failure(loss.key, loss.domain, len(loss.nodes), effects, affected, lacking, preemption, warnings)
