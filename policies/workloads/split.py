"""How a workload's replicas are split between spot nodes and the others, and its floor on the others.

"On demand" is any node that is not spot, for several providers put no label on those.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.config.pods_or_share import MinOnDemand, parse_min_on_demand
from podspread.policies.config.schema import Policy
from podspread.policies.errors import InputError
from podspread.policies.model import NodeSet, OwnerRef, Pod
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.annotations import annotation
from podspread.policies.workloads.owners import controllers_under
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.surges import pods_under
from podspread.policies.workloads.workload import is_job


class Split(NamedTuple):
    """The replicas of one top owner that have a node, over all its revisions. A surge counts once."""

    on_demand: int
    spot: int
    floor: int  # How many of them should be on demand.

    @property
    def short(self) -> int:
        """How many replicas must leave spot."""
        return max(0, self.floor - self.on_demand)

    @property
    def spare(self) -> int:
        """How many replicas may go to spot."""
        return max(0, self.on_demand - self.floor)

    def moved(self, *, from_spot: bool, to_spot: bool) -> "Split":
        gained = from_spot - to_spot
        return Split(self.on_demand + gained, self.spot - gained, self.floor)


def spot_nodes(scope: Scope) -> NodeSet:
    return scope.snapshot.nodes.selected_by_any(scope.config.spot_nodes)


def split_of(top: OwnerRef, minimum: MinOnDemand, scope: Scope) -> Split:
    """Costs as much as the owner has pods."""
    snapshot, spot = scope.snapshot, spot_nodes(scope)
    hosts = [pod.node for pod in pods_under(top, snapshot) if snapshot.node(pod.node) and not pod.terminating]
    on_spot = sum(host in spot for host in hosts) if spot else 0
    return Split(len(hosts) - on_spot, on_spot, minimum.of(len(hosts)))


def minimum_of(top: OwnerRef, policy: Policy | None, snapshot: Snapshot) -> MinOnDemand:
    """The workload's annotation, or else its policy's key. Without a policy nothing keeps a floor."""
    if policy is None or is_job(top):
        return MinOnDemand()
    if (text := declared_minimum(top, snapshot)) is not None:
        with suppress(InputError):  # `holds` reports it, and lets no move start.
            return parse_min_on_demand(text)
    return policy.spot.min_on_demand


def declared_minimum(top: OwnerRef, snapshot: Snapshot) -> str | None:
    """The annotation's text, from the top owner or else from its pods."""
    return annotation(names.MIN_ON_DEMAND, top, _newest_annotated(top, snapshot), snapshot)


def _newest_annotated(top: OwnerRef, snapshot: Snapshot) -> Iterable[Pod]:
    """While a rollout changes the value, the new one holds."""
    annotated = [
        pod
        for controller in controllers_under(top, snapshot)
        for pod in snapshot.pods.controlled_by(controller)
        if names.MIN_ON_DEMAND in pod.annotations and not pod.terminating
    ]
    return [max(annotated, key=lambda pod: (pod.created, pod.name))] if annotated else ()


def unreadable_minimum(top: OwnerRef, snapshot: Snapshot) -> str | None:
    """What is wrong with the workload's annotation, if anything is."""
    try:
        if not is_job(top) and (text := declared_minimum(top, snapshot)) is not None:
            parse_min_on_demand(text)
    except InputError as error:
        return f"{names.MIN_ON_DEMAND} on {top} is unreadable: {error}"
    return None


def minimum_mistakes(top: OwnerRef, scope: Scope) -> Iterator[str]:
    """A warning if the workload has the annotation, and it does nothing."""
    snapshot = scope.snapshot
    if declared_minimum(top, snapshot) is None:
        return
    if is_job(top):
        yield f"{top}: {names.MIN_ON_DEMAND} does nothing, as the pods of a Job are never moved"
    elif not any(map(scope.policy_of, pods_under(top, snapshot))):
        yield (
            f"{top}: {names.MIN_ON_DEMAND} does nothing, as no policy applies; "
            f"label its namespace or its pods {names.POLICY}=NAME"
        )
    elif problem := unreadable_minimum(top, snapshot):
        yield problem
