"""Runs a drill: loses each set of nodes in turn, and finds the nodes and patches that would help."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from podspread.policies.drills.after_plan import after_moves
from podspread.policies.drills.drilling import drilling
from podspread.policies.drills.fixes import FixFinder
from podspread.policies.drills.losses import Loss, losses_for
from podspread.policies.drills.report import Drill, Failure
from podspread.policies.model import OwnerRef
from podspread.policies.model.nodes.domains import zone_of
from podspread.policies.planner.results.report import Plan
from podspread.policies.simulation.remedies.allowance import Allowance
from podspread.policies.simulation.remedies.more_nodes import Shortage, nodes_to_add
from podspread.policies.simulation.remedies.pools import Pools
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.split import spot_nodes
from podspread.policies.workloads.workload import Workload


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
        every_loss, _ = losses_for([*lose, *keys], scope)
        return _simulate(scope, every_loss, nodes_removed=nodes_removed).failures

    with ExitStack() as stack:
        assumed = stack.enter_context(after_moves(after, snapshot)) if after else []
        losses, warnings = losses_for(lose, scope)
        found = _simulate(scope, losses, nodes_removed=nodes_removed, shown=shown, progress=progress)
        failures, warnings = found.failures, [*assumed, *warnings, *found.warnings]
        thorough = len(losses) == 1 or not found.is_every_workload
        allowance = Allowance(snapshot, thorough=thorough)
        for at, shortage in sorted(found.shortages.items(), key=lambda it: -len(it[1].lost)):
            removed = nodes_removed or losses[at].is_spot
            nodes = nodes_to_add(shortage, scope, allowance, nodes_removed=removed)
            failures[at] = failures[at]._replace(nodes_to_add=nodes)
        if fixes:
            finder = FixFinder(failures, scope, again, Allowance(snapshot, thorough=thorough))
            warnings += finder.offer(is_complete=found.is_every_workload and not lose)
        zones = {node.name: zone for node in snapshot.nodes if (zone := zone_of(node))}
        spot = frozenset(node.name for node in spot_nodes(scope))
    return Drill(failures, found.workloads, warnings, zones, spot, nodes_removed)


def _simulate(
    scope: Scope,
    losses: list[Loss],
    *,
    nodes_removed: bool,
    shown: Callable[[OwnerRef], bool] = lambda owner: True,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> _Simulated:
    snapshot, pools = scope.snapshot, Pools(scope)
    with drilling(scope, nodes_removed=nodes_removed, shown=shown) as drill:
        found = _Simulated([], drill.workloads, drill.shows_every_workload, drill.warnings(), {})
        done, total = 0, sum(len(each.nodes) for each in losses)

        def report(share: float) -> None:
            progress(done + int(share * len(loss.nodes)), total)

        for at, loss in enumerate(losses):
            report(0)
            failure, settled = drill.lose(loss, report)
            serving_all = {it for each in failure.cluster for it in each.workloads}
            if any(
                it.queued.workload in drill.shown or it.queued.workload in serving_all
                for it in settled.without_room
            ):
                found.shortages[at] = Shortage.of(settled, loss.nodes, snapshot.nodes - loss.nodes, pools)
            found.failures.append(failure)
            done += len(loss.nodes)
    return found
