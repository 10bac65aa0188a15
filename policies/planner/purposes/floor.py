"""Moves off spot, until a workload has its `spot.minOnDemand`."""

from collections.abc import Iterator

from podspread.policies import names
from podspread.policies.config.schema import Policy
from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet, Pod, Requirement, Selector
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.nodes.spot import requires_spot
from podspread.policies.moves.facts import Mark, Need
from podspread.policies.planner.purposes.transfer import Transfer
from podspread.policies.reasons import Block, Reason
from podspread.policies.workloads.split import Split, spot_nodes

# All nodes of one such pool are spot, or none is. A NodePool of Karpenter's may have both.
_POOL_KEYS = (
    "eks.amazonaws.com/nodegroup",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
)
_OTHER_WAYS_TO_SAY_SPOT = (
    Requirement("karpenter.sh/capacity-type", "NotIn", ("on-demand",)),
    Requirement("eks.amazonaws.com/capacityType", "NotIn", ("ON_DEMAND",)),
    Requirement("cloud.google.com/gke-provisioning", "NotIn", ("standard",)),
    Requirement("kubernetes.azure.com/priority", "NotIn", ("regular",)),
    Requirement("cloud.google.com/gke-spot", "Exists"),
    Requirement("cloud.google.com/gke-preemptible", "Exists"),
    Requirement("kubernetes.azure.com/scalesetpriority", "Exists"),
)


class Floor(Transfer):
    name, need, kind_of_node = "floor", Need.REPAIR, "on-demand node"
    otherwise = f"lower the floor with {names.MIN_ON_DEMAND}"

    def is_wanted(self, split: Split, policy: Policy) -> bool:
        return bool(split.short)

    def targets(self, context: Context) -> NodeSet:
        return context.snapshot.nodes - spot_nodes(context)

    def is_undone(self, stored: Mark, now: Mark) -> bool:
        return now < stored

    def why_left_alone(self, pod: Pod, context: Context) -> Block | None:
        if not (block := super().why_left_alone(pod, context)) or not is_bound_to_spot(pod, context):
            return block
        message = f"pod {pod.name} requires spot, by its node selector or node affinity"
        return Block(Reason.PROTECTED, message, self.advise("Let it only prefer spot"))


FLOOR = Floor()


def is_bound_to_spot(pod: Pod, context: Context) -> bool:
    """Whether its author allows no on-demand node, not even one that is yet to come."""
    spec = authored(pod)
    if FLOOR.targets(context).wanted_by(spec):
        return False
    others = (Selector((each,)) for each in (*_OTHER_WAYS_TO_SAY_SPOT, *_spot_pools(context)))
    return requires_spot(spec, (*context.config.spot_nodes, *others))


def _spot_pools(context: Context) -> Iterator[Requirement]:
    for key in _POOL_KEYS:
        if pools := spot_nodes(context).domains(key):
            yield Requirement(key, "In", tuple(pools))
