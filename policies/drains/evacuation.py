"""Whether podspread would surge a workload's pods past a budget that allows nothing. The planner decides."""

from msgspec.structs import replace

from podspread.policies.config.schema import Mode, MoveMethod, Policy
from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.roll import Replace, cordoned
from podspread.policies.eviction import holds
from podspread.policies.eviction.context import Context
from podspread.policies.moves.facts import Need
from podspread.policies.planner.decide import why_not_evacuate
from podspread.policies.reasons import Block, Reason
from podspread.policies.simulation.replicas import Replica
from podspread.policies.skew.groups import group_of
from podspread.policies.workloads.protections import protection

_NO_POLICY = Block(Reason.NOT_ENFORCED, "no policy chooses its pods", "Label its namespace with a policy.")


class Evacuation:
    """Use it within `Evictions.done`, on the replicas of one workload. Room is left to `Prospects`."""

    def __init__(self, evictions: Evictions, context: Context) -> None:
        self._evictions, self._context = evictions, context
        policies = {name: _evacuating(each) for name, each in context.config.policies.items()}
        self._turned_on = replace(
            context, config=replace(context.config, policies=policies), trial_policy="default"
        )

    def is_on(self, replicas: list[Replica]) -> bool:
        policies = (self._context.policy_of(each.pod) for each in replicas)
        return all(policy and policy.rebalance.evacuate for policy in policies)

    def would_help(self, replicas: list[Replica]) -> bool:
        """Whether they would be evacuated under an enforced policy that asks for it."""
        return not self._obstacle(replicas, self._turned_on)

    def obstacle(self, replicas: list[Replica]) -> Block | None:
        return self._obstacle(replicas, self._context)

    def _obstacle(self, replicas: list[Replica], context: Context) -> Block | None:
        """Asked as of the moment at which the first of them blocks its node's drain."""
        first, snapshot = replicas[0], context.snapshot
        node = first.pod.node
        context = replace(context, drain_began={node: context.now}, evicting=[(node, first.pod.namespace)])
        with snapshot.with_changed([cordoned(each) for each in snapshot.nodes.named([node])]):
            for each in self._evictions.of[first.variant.workload]:
                snapshot.place(each.pod)
            if not (group := group_of(first.pod, context)):
                return _NO_POLICY
            blocks = why_not_evacuate(group, context)
            # The planner does not know of the node that joins in a surge.
            if self._evictions.roll.replace is Replace.SURGE and {it.reason for it in blocks} == {
                Reason.NO_ROOM
            }:
                blocks = holds.waits(group, context, Need.FORCED)
            protections = (protection(each.pod, group.policy, snapshot, context.now) for each in replicas)
            return next(filter(None, (*protections, *blocks)), None)


def _evacuating(policy: Policy) -> Policy:
    method = policy.rebalance.method if policy.rebalance.surges else MoveMethod.AUTO
    rebalance = replace(policy.rebalance, evacuate=True, method=method)
    return replace(policy, mode=Mode.ENFORCE, rebalance=rebalance)
