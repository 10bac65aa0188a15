"""Runs a drill: loses each set of nodes in turn, lets the simulation settle, and judges the workloads."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from podspread.policies.drills.advice import advice_on
from podspread.policies.drills.after_plan import after_moves
from podspread.policies.drills.assumptions import assumptions
from podspread.policies.drills.cluster import ClusterJudge
from podspread.policies.drills.fixes import FixFinder
from podspread.policies.drills.judge import Judge
from podspread.policies.drills.losses import Loss, losses_for
from podspread.policies.drills.report import Drill, Failure, Impact, Preemption
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.model import OwnerRef
from podspread.policies.model.nodes.domains import zone_of
from podspread.policies.planner.results.report import Plan
from podspread.policies.simulation.remedies.allowance import Allowance
from podspread.policies.simulation.remedies.more_nodes import Shortage, nodes_to_add
from podspread.policies.simulation.remedies.pools import Pools
from podspread.policies.simulation.settle import Simulation, simulating
from podspread.policies.simulation.settled import Settled
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import Workload

_AUTOSCALER_STOPS = (
    "Cluster Autoscaler adds no node while over 45% of the nodes are unready, as they would be"
)
_ETCD_MAY_STOP = (
    "etcd is not visible in the cluster. If it runs on the control plane's nodes, as on Talos, it loses its "
    "majority, and no lost pod is replaced"
)


class _Simulated(NamedTuple):
    failures: list[Failure]
    workloads: list[Workload]  # Those that are shown.
    is_every_workload: bool
    warnings: list[str]
    shortages: dict[int, Shortage]  # By the failure's position.


def run_drill(
    scope: Scope,
    *,
    lose: Sequence[str] = (),
    nodes_removed: bool = False,
    after: Plan | None = None,
    shown: Callable[[OwnerRef], bool] = lambda owner: True,
    fixes: bool = True,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Drill:
    """Workloads that are not `shown` still compete for room. The snapshot is left as it was.

    Each fix costs another drill, so turn `fixes` off where none is shown.
    """
    snapshot = scope.snapshot

    def again(keys: list[str]) -> list[Failure]:
        every_loss, _ = losses_for([*lose, *keys], snapshot.nodes)
        return _simulate(scope, every_loss, nodes_removed=nodes_removed).failures

    with ExitStack() as stack:
        assumed = stack.enter_context(after_moves(after, snapshot)) if after else []
        losses, warnings = losses_for(lose, snapshot.nodes)
        found = _simulate(scope, losses, nodes_removed=nodes_removed, shown=shown, progress=progress)
        failures, warnings = found.failures, [*assumed, *warnings, *found.warnings]
        thorough = len(losses) == 1 or not found.is_every_workload
        allowance = Allowance(snapshot, thorough=thorough)
        for at, shortage in sorted(found.shortages.items(), key=lambda it: -len(it[1].lost)):
            nodes = nodes_to_add(shortage, scope, allowance, nodes_removed=nodes_removed)
            failures[at] = failures[at]._replace(nodes_to_add=nodes)
        if fixes:
            finder = FixFinder(failures, scope, again, Allowance(snapshot, thorough=thorough))
            warnings += finder.offer(is_complete=found.is_every_workload and not lose)
        zones = {node.name: zone for node in snapshot.nodes if (zone := zone_of(node))}
    return Drill(failures, found.workloads, warnings, zones, nodes_removed)


def _simulate(
    scope: Scope,
    losses: list[Loss],
    *,
    nodes_removed: bool,
    shown: Callable[[OwnerRef], bool] = lambda owner: True,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> _Simulated:
    snapshot, pools = scope.snapshot, Pools(scope)
    with ExitStack() as stack:
        try:
            simulation = stack.enter_context(simulating(scope, nodes_removed=nodes_removed))
            workloads = [each for each in simulation.replicas.workloads.values() if shown(each.owner)]
            judge, chosen = Judge(simulation, workloads, snapshot), set(workloads)
            cluster = ClusterJudge(snapshot, judge.peers)
        except CannotPredict as error:  # Such as a Service that is unreadable.
            raise InputError(str(error)) from None
        warnings = [*assumptions(workloads, simulation), *judge.warnings()]
        found = _Simulated([], workloads, len(workloads) == len(simulation.replicas.workloads), warnings, {})
        done, total = 0, sum(len(each.nodes) for each in losses)

        def report(share: float) -> None:
            progress(done + int(share * len(loss.nodes)), total)

        for at, loss in enumerate(losses):
            report(0)
            settled = (aftermath := simulation.lose(loss.nodes, report)).settled
            failure = _failure(loss, settled, simulation, judge, chosen)
            failure.cluster.extend(cluster.findings(loss.nodes, aftermath))
            for effect in failure.effects:
                if effect.stuck or effect.impact is not Impact.DEGRADED:
                    effect.advice = advice_on(effect, loss, scope)
            serving_all = {it for each in failure.cluster for it in each.workloads}
            if any(
                it.queued.workload in chosen or it.queued.workload in serving_all
                for it in settled.without_room
            ):
                found.shortages[at] = Shortage.of(settled, loss.nodes, snapshot.nodes - loss.nodes, pools)
            found.failures.append(failure)
            done += len(loss.nodes)
    return found


def _failure(
    loss: Loss, settled: Settled, simulation: Simulation, judge: Judge, shown: set[Workload]
) -> Failure:
    effects, affected = judge.findings(settled)
    lacking = settled.lacking(shown)
    victims = sorted(each.owner for each in settled.victims & shown)
    preemption = Preemption(sorted(it.owner for it in settled.preemptors), victims) if victims else None
    warnings = [_AUTOSCALER_STOPS] if lacking and simulation.stops_autoscaler(loss.nodes) else []
    warnings += [_ETCD_MAY_STOP] * simulation.control_plane.may_lose_unseen_etcd(loss.nodes)
    return Failure(
        loss.key, loss.domain, len(loss.nodes), effects, affected, lacking, preemption, warnings, cluster=[]
    )
