"""The pods that enter the scheduler's queue after a loss, and what is known of each beforehand."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.config.schema import Policy
from podspread.policies.errors import CannotPredict
from podspread.policies.model import AffinityTerm, NodeSet, Pod, Strength
from podspread.policies.model.annotations.independent_terms import asks_for_independence
from podspread.policies.scheduler.filters.spread import TopologySpread
from podspread.policies.scheduler.filters.terms import matched_or_pending
from podspread.policies.simulation.node_controller import NO_SCHEDULE
from podspread.policies.simulation.replacement import (
    acting_policy,
    admitted,
    name_after,
    recreated,
    require_known_scheduler,
)
from podspread.policies.simulation.replicas import Replica, ReplicaIndex, Variant
from podspread.policies.simulation.scheduling.placing import affinity_terms
from podspread.policies.simulation.shared_node_sets import SharedNodeSets
from podspread.policies.simulation.stuck import Stuck, StuckReason, unpredictable
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.workload import Workload


class Related(NamedTuple):
    """The workloads whose pods a pod's required rules select. Its own may be among them."""

    repels: frozenset[tuple[Workload, str]] = frozenset()  # By anti-affinity, with the topology key.
    counts: frozenset[tuple[Workload, str]] = frozenset()  # By a spread constraint, likewise.
    needs: frozenset[Workload] = frozenset()  # By affinity.

    def watched(self) -> set[Workload]:
        """Those whose pods stop counting once they are terminating."""
        return {*self.needs, *(workload for workload, _ in self.counts)}


_UNRELATED = Related()


class QueuedPod(msgspec.Struct, eq=False, gc=False):
    """Stands for all of a workload's replacements that are alike, or for its Pending pods that are."""

    workload: Workload
    pod: Pod  # After admission, but perhaps without the preferences that it adds.
    usable: NodeSet  # Where it could run if the nodes were empty.
    related: Related = _UNRELATED
    # Where it fits before any loss, if a loss can take from it only the lost nodes themselves.
    fits: NodeSet | None = None
    fits_but_for_spread: NodeSet | None = None  # Likewise, for a pod with a required spread constraint.
    unpredictable: str = ""
    admission: tuple[Pod, Policy] | None = None  # Kept if its required rules may depend on the nodes.


class Batch(msgspec.Struct, eq=False, gc=False):
    """The pods that one QueuedPod stands for in one loss, and what becomes of them."""

    queued: QueuedPod
    replicas: list[Replica]
    placed: int = 0
    stuck: Stuck | None = None
    short_of_room_on: NodeSet | None = None  # If it lacks room: the nodes that only that rules out.
    contended: bool = False
    competes: bool = False  # Other batches may change its count, so they are placed together.
    preempts_on: NodeSet | None = None  # The nodes on which it may preempt other pods.
    held_by: Stuck | None = None  # Why the pods do not count as recovered, even if they take room.
    goes_first: bool = False  # They serve a webhook, for which others had to wait.

    @property
    def left_over(self) -> int:
        return len(self.replicas) - self.placed

    @property
    def waits_on_other_pods(self) -> bool:
        return self.stuck is not None and self.stuck.by_other_pods

    @contextmanager
    def predicting(self) -> Iterator[None]:
        """An error, such as a filter plugin's, becomes the result of this batch alone."""
        try:
            yield
        except Exception as error:
            self.placed, self.stuck, self.contended = 0, unpredictable(error), True

    @property
    def is_unpredictable(self) -> bool:
        return self.stuck is not None and self.stuck.reason is StuckReason.CANNOT_PREDICT

    def pods(self) -> Iterator[Pod]:
        return map(self.pod_for, self.replicas)

    def pod_for(self, replica: Replica) -> Pod:
        old = replica.pod
        name = name_after(old) if old.node else old.name
        return replace(self.queued.pod, name=name, created=-1 if self.goes_first else old.created)


class QueuedPods:
    """Makes each QueuedPod once for all losses. Call `of` while the snapshot shows no loss."""

    def __init__(self, index: ReplicaIndex, scope: Scope) -> None:
        self._index, self._scope, self._snapshot = index, scope, scope.snapshot
        self._by_variant: dict[Variant, QueuedPod] = {}
        self._similar: dict[Hashable, list[QueuedPod]] = {}  # Only of workloads with several variants.
        self._shared = SharedNodeSets()

    def of(self, variant: Variant) -> QueuedPod:
        if (found := self._by_variant.get(variant)) is None:
            new = self._before_filters(variant)
            key = variant.workload, new.pod.volumes, new.pod.device_claims
            known = [] if self._index.is_only(variant) else self._similar.setdefault(key, [])
            if (found := next((each for each in known if _alike(each, new)), None)) is None:
                known.append(found := self._with_filters_run(new))
            self._by_variant[variant] = found
        return found

    def admitted_again(self, queued: QueuedPod, nodes: NodeSet) -> QueuedPod:
        """The pod as admission would leave it with these nodes.

        Call it while the lost pods are still in the snapshot, or its rules would not find their workloads.
        """
        if queued.admission is None or queued.unpredictable:
            return queued
        pod = admitted(*queued.admission, self._scope, nodes)
        if pod.spec == queued.pod.spec:
            return queued
        return QueuedPod(queued.workload, pod, queued.usable, self._related(pod))

    def _before_filters(self, variant: Variant) -> QueuedPod:
        old, scope = variant.sample, self._scope
        queued = QueuedPod(variant.workload, old, self._snapshot.nodes)
        try:
            if not old.node:
                queued.pod = replace(old, spec=old.spec.resolved(old.labels))
                require_known_scheduler(old, scope)
                return queued
            policy = scope.policy_of(old)
            pod = _with_tolerations_of(old, recreated(old, policy, scope))
        except CannotPredict as error:
            queued.unpredictable = str(error)
            return queued
        policy = acting_policy(policy)
        if policy and any(rule.strength is Strength.REQUIRED for rule in policy.spread):
            queued.admission = pod, policy
        # Otherwise admission adds only preferences, which no built-in filter reads.
        matters = queued.admission or asks_for_independence(pod) or self._snapshot.has_plugins
        queued.pod = admitted(pod, policy, scope) if matters else pod
        return queued

    def _with_filters_run(self, queued: QueuedPod) -> QueuedPod:
        pod, snapshot = queued.pod, self._snapshot
        queued.usable = self._shared[snapshot.nodes.usable_by(pod.spec)]
        try:
            queued.related = self._related(pod)
            unknown = queued.admission or queued.unpredictable or snapshot.has_plugins
            if not unknown and _is_independent_of_other_nodes(pod):
                nodes = self._shared[snapshot.fit(pod, queued.usable, skip=(TopologySpread,)).nodes]
                if any(rule.required for rule in pod.spec.constraints):
                    queued.fits_but_for_spread = nodes
                else:
                    queued.fits = nodes
        except CannotPredict as error:
            queued.unpredictable = str(error)
        return queued

    def _related(self, pod: Pod) -> Related:
        def selected_by(term: AffinityTerm) -> set[Workload]:
            pods = matched_or_pending(self._snapshot, term.resolved(pod.labels), home=pod.namespace)
            return self._index.workloads_with(pods)

        spec, pods = pod.spec, self._snapshot.pods
        related = Related(
            repels=frozenset(
                (each, term.topology_key)
                for term in spec.anti_affinity
                if term.required
                for each in selected_by(term)
            ),
            counts=frozenset(
                (each, rule.topology_key)
                for rule in spec.constraints
                if rule.required
                for each in self._index.workloads_with(pods.matching(pod.namespace, rule.selector))
            ),
            needs=frozenset(each for term in affinity_terms(pod) for each in selected_by(term)),
        )
        return related if any(related) else _UNRELATED


def may_land_on_lost_nodes(pod: Pod) -> bool:
    return any(each.tolerates(NO_SCHEDULE) for each in pod.spec.tolerations)


def _with_tolerations_of(old: Pod, new: Pod) -> Pod:
    """A move does not count on another webhook to add its tolerations again, but that is the likely case."""
    kept = new.spec.tolerations
    added = tuple(it for it in old.spec.tolerations if it not in kept and it.seconds is None)
    return replace(new, spec=replace(new.spec, tolerations=kept + added)) if added else new


def _is_independent_of_other_nodes(pod: Pod) -> bool:
    """Whether only a node's own state decides if the pod fits on it, spread constraints aside."""
    spec, volumes = pod.spec, pod.volumes
    return not (
        affinity_terms(pod)
        or any(term.required and term.topology_key != names.HOSTNAME for term in spec.anti_affinity)
        or may_land_on_lost_nodes(pod)
        or (volumes.claims or volumes.ephemeral or volumes.in_tree or pod.device_claims)
    )


def _alike(one: QueuedPod, other: QueuedPod) -> bool:
    def traits(queued: QueuedPod) -> tuple[object, ...]:
        pod = queued.pod
        labels = {key: value for key, value in pod.labels.items() if key not in names.STATEFUL_ORDINALS}
        return labels, pod.spec, queued.unpredictable, bool(pod.uid)

    return traits(one) == traits(other)
