"""Loses one set of nodes at a time: lets the simulation settle, and judges the workloads and the cluster."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from podspread.policies.drills.advice import advice_on
from podspread.policies.drills.assumptions import assumptions
from podspread.policies.drills.cluster import ClusterJudge
from podspread.policies.drills.judge import Judge
from podspread.policies.drills.losses import Loss
from podspread.policies.drills.report import Failure, Impact, Preemption
from podspread.policies.drills.spot_advice import reword_stuck
from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.model import OwnerRef
from podspread.policies.simulation.pauses import Pause, no_pause, with_pauses
from podspread.policies.simulation.scheduling.playing import Progress
from podspread.policies.simulation.settle import Simulation, simulating
from podspread.policies.simulation.settled import Settled
from podspread.policies.workloads.scope import Scope

_AUTOSCALER_STOPS = (
    "Cluster Autoscaler adds no node while over 45% of the nodes are unready, as they would be"
)
_ETCD_MAY_STOP = (
    "etcd is not visible in the cluster. If it runs on the control plane's nodes, as on Talos, it loses its "
    "majority, and no lost pod is replaced"
)


class Drilling:
    """Get one from `drilling`. Workloads that are not shown still compete for room."""

    def __init__(
        self, scope: Scope, simulation: Simulation, shown: Callable[[OwnerRef], bool], pause: Pause
    ) -> None:
        self._scope, self._simulation, self._pause = scope, simulation, pause
        self.workloads = [each for each in simulation.replicas.workloads.values() if shown(each.owner)]
        self.shown = set(self.workloads)
        self.shows_every_workload = len(self.workloads) == len(simulation.replicas.workloads)
        self._judge = Judge(simulation, self.workloads, scope.snapshot, pause)
        self._cluster = ClusterJudge(scope.snapshot, self._judge.peers)

    def warnings(self) -> list[str]:
        return [*assumptions(self.workloads, self._simulation), *self._judge.warnings()]

    def lose(self, loss: Loss, progress: Progress, *, only_risks: bool = False) -> tuple[Failure, Settled]:
        """With `only_risks`, harmless effects are left out, and only those that stop get advice."""
        simulation = self._simulation.removing_nodes if loss.is_spot else self._simulation
        settled = (aftermath := simulation.lose(loss.nodes, progress)).settled
        if loss.is_spot:
            reword_stuck(settled, self._scope.snapshot.nodes - loss.nodes, self._scope)
        failure = self._failure(loss, settled, simulation, only_risks=only_risks)
        failure.cluster.extend(self._cluster.findings(loss, aftermath))
        for effect in with_pauses(failure.effects, self._pause):
            if effect.stops if only_risks else (effect.stuck or effect.impact is not Impact.DEGRADED):
                effect.advice = advice_on(effect, loss, self._scope)
        return failure, settled

    def _failure(self, loss: Loss, settled: Settled, simulation: Simulation, *, only_risks: bool) -> Failure:
        effects, affected = self._judge.findings(settled, only_risks=only_risks)
        lacking = settled.lacking(self.shown)
        victims = sorted(each.owner for each in settled.victims & self.shown)
        preemption = Preemption(sorted(it.owner for it in settled.preemptors), victims) if victims else None
        warnings = [_AUTOSCALER_STOPS] if lacking and simulation.stops_autoscaler(loss.nodes) else []
        warnings += [_ETCD_MAY_STOP] * simulation.control_plane.may_lose_unseen_etcd(loss.nodes)
        lost = loss.key, loss.domain, len(loss.nodes)
        return Failure(*lost, effects, affected, lacking, preemption, warnings, cluster=[])


@contextmanager
def drilling(
    scope: Scope,
    *,
    nodes_removed: bool = False,
    shown: Callable[[OwnerRef], bool] = lambda owner: True,
    pause: Pause = no_pause,
) -> Iterator[Drilling]:
    """Forks the snapshot. Raises InputError if an object that every loss needs is unreadable."""
    with ExitStack() as stack:
        try:
            simulation = stack.enter_context(simulating(scope, nodes_removed=nodes_removed, pause=pause))
            pause()
            drill = Drilling(scope, simulation, shown, pause)
        except CannotPredict as error:
            raise InputError(str(error)) from None
        yield drill
