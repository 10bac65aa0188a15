"""Simulates the move of one pod, by the methods that its policy allows."""

from msgspec.structs import replace

from podspread.policies.config.schema import MoveMethod, Policy
from podspread.policies.errors import CannotPredict
from podspread.policies.model import Node, NodeSet, Pod, Selector
from podspread.policies.model.annotations.applied import as_pinned, authored
from podspread.policies.moves.facts import Need
from podspread.policies.planner.methods.evict import EVICT, budget_to_respect
from podspread.policies.planner.methods.method import Method, Move
from podspread.policies.planner.methods.surge import SURGE
from podspread.policies.planner.purposes.purpose import Leaving, Purpose
from podspread.policies.planner.reservations import Reservations
from podspread.policies.planner.search.targets import limits, remedy_for, volume_pinned
from podspread.policies.reasons import Block, Reason, cannot_predict
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.filters.volumes import VolumeAccess, VolumeTopology
from podspread.policies.scheduler.refusal import Cause, Refusal
from podspread.policies.skew.layout import open_nodes
from podspread.policies.workloads.budgets import budgets_of
from podspread.policies.workloads.protections import protection

_TRY_SURGE = "Set rebalance.method: surge, which starts the replacement first and so opens the budget."
_TRY_ROOM = " With a node autoscaler, rebalance.requestRoom asks it for a node."
_OR_EVICT_FIRST = {
    MoveMethod.AUTO: " Or add a PodDisruptionBudget that allows one disruption, and podspread evicts first.",
    MoveMethod.SURGE_ONLY: " Or let podspread evict first with rebalance.method: surge.",
}


def with_room_advice(block: Block, policy: Policy) -> Block:
    needs = "" if policy.rebalance.surges else " It needs another rebalance.method than evict."
    return block if policy.rebalance.request_room else replace(block, advice=block.advice + _TRY_ROOM + needs)


class Attempt:
    """Narrows down the targets for one pod, and says what ruled out the last of them."""

    def __init__(self, purpose: Purpose, leaving: Leaving, reservations: Reservations) -> None:
        self._purpose, self._leaving, self._reservations = purpose, leaving, reservations
        self._pod, self._departure, self._occupancy, self._context = leaving
        self._group, self._snapshot = self._occupancy.group, self._context.snapshot
        self._simulated = False
        self.full: NodeSet | None = None  # The last targets, if they were refused for lack of resources.

    def outcome(self, full: NodeSet | None) -> Move | Block | None:
        """A move that serves the purpose. None if only nodes that are known to be `full` would."""
        pod, policy, snapshot = self._pod, self._group.policy, self._snapshot
        nodes = self._purpose.serving(self._leaving, open_nodes(authored(pod), snapshot))
        if not (nodes - full if full else nodes):
            return None
        if not (reachable := snapshot.filter(VolumeTopology).reaching_claims(pod, nodes)):
            return volume_pinned(pod, self._describe(nodes)[0], self._purpose.advise)
        if block := protection(pod, policy, snapshot, self._context.now):
            return block
        if policy.rebalance.surges and not budget_to_respect(pod, policy, snapshot):
            return self._surge_or_evict(reachable)
        return self._evict(reachable)

    def held_by_the_same_safety(self) -> NodeSet | None:
        """If a safety alone rules out this move, the nodes on which it does so for the pod's siblings.

        They are in the same domains, and no more crowded, since the search has yet to come to them.
        """
        pod, source, nodes = self._pod, self._departure.source, self._snapshot.nodes
        if source.cordoned or self._group.siblings != pod.controller or not self._simulated:
            return None
        for safety in self._reservations.spot.safeties_of(pod, self._group):
            if not (unsafe := safety.lost_on(nodes)):
                continue
            spec = authored(pod)
            evicts = not self._group.policy.rebalance.surges or SURGE.obstacle(pod, self._context)
            only_unsafe = not self._departure.helping(open_nodes(spec, self._snapshot) - unsafe)
            if only_unsafe or (evicts and unsafe.usable_by(spec)):
                beside = self._occupancy.beside(source)
                return beside and beside - unsafe
        return None

    def evacuation(self) -> Move | Block:
        """A surge to the node that is best for the spread, even if that makes the spread worse."""
        pod, context = self._pod, self._context
        if obstacle := SURGE.obstacle(pod, context):
            return (
                replace(obstacle.block, advice="Drain the node as usual.")
                if obstacle.may_evict
                else obstacle.block
            )
        if block := protection(pod, self._group.policy, self._snapshot, context.now):
            return block
        nodes = open_nodes(authored(pod), self._snapshot)
        if not (nodes := self._purpose.serving(self._leaving, nodes)):
            message = f"no node that stays can run pod {pod.name}, whose node {pod.node} is being drained"
            return Block(Reason.NO_ROOM, message, "Add such a node.")
        return self._try(nodes, SURGE)

    def surge(self) -> Move | Block | None:
        """For a purpose that is worth no eviction first, under any method. None if no node would serve it."""
        pod, policy, snapshot = self._pod, self._group.policy, self._snapshot
        if not (nodes := self._purpose.serving(self._leaving, open_nodes(authored(pod), snapshot))):
            return None
        if block := protection(pod, policy, snapshot, self._context.now):
            return block
        if not policy.rebalance.surges:
            message = f"policy {policy.name} evicts first, and this move must be a surge"
            return Block(Reason.CANNOT_SURGE, message, self._purpose.advise("Set rebalance.method: auto"))
        if obstacle := SURGE.obstacle(pod, self._context):
            return obstacle.block
        if block := budget_to_respect(pod, policy, snapshot):
            return block
        return self._try(nodes, SURGE)

    def _evict(self, nodes: NodeSet) -> Move | Block:
        """Where a surge could do what an eviction cannot, the advice says so."""
        found = self._try(nodes, EVICT)
        closed = isinstance(found, Block) and found.reason is Reason.DISRUPTION_BUDGET
        if isinstance(found, Move) or not (closed or self.full) or SURGE.obstacle(self._pod, self._context):
            return found
        if not closed:
            return self._with_room_advice(found, nodes)
        return replace(found, advice=_TRY_SURGE) if isinstance(self._try(nodes, SURGE), Move) else found

    def _surge_or_evict(self, nodes: NodeSet) -> Move | Block:
        rebalance = self._group.policy.rebalance
        obstacle = SURGE.obstacle(self._pod, self._context)
        surged = obstacle.block if obstacle else self._try(nodes, SURGE)
        if isinstance(surged, Move) or (obstacle and not obstacle.may_evict):
            return surged
        if self.full:
            return self._with_room_advice(surged, nodes)
        if self._may_evict_first():
            evicted = self._try(nodes, EVICT)
            return evicted if obstacle or isinstance(evicted, Move) else surged
        if not obstacle:
            if rebalance.method is MoveMethod.SURGE_ONLY or isinstance(self._try(nodes, EVICT), Block):
                return surged
            message = f"the replacement would fit only once pod {self._pod.name} has left: {surged.message}"
            surged = replace(surged, reason=Reason.CANNOT_SURGE, message=message)
        return replace(surged, advice=surged.advice + _OR_EVICT_FIRST[rebalance.method])

    def _may_evict_first(self) -> bool:
        """Under `auto` it takes a budget, by which the workload's owner has said that a pod may go."""
        method = self._group.policy.rebalance.method
        return (
            bool(budgets_of(self._pod, self._snapshot))
            if method is MoveMethod.AUTO
            else method is MoveMethod.SURGE
        )

    def _with_room_advice(self, block: Block, nodes: NodeSet) -> Block:
        would_do = self._purpose.a_new_node_would_do(self._leaving, nodes)
        return with_room_advice(block, self._group.policy) if would_do else block

    def _try(self, nodes: NodeSet, method: Method) -> Move | Block:
        if block := method.budget_refusal(self._pod, self._snapshot):
            return block
        try:
            return self._simulate(self._occupancy.replacement_for(self._pod, self._context), nodes, method)
        except CannotPredict as error:
            return cannot_predict(str(error))

    def _simulate(self, new: Pod, nodes: NodeSet, method: Method) -> Move | Block:
        old, wishes, self._simulated = self._pod, [], True
        spot, group, forced = self._reservations.spot, self._group, self._purpose.need is Need.FORCED
        off_spot = spot.should_leave_spot(old, group) and not nodes & spot.nodes
        for limit in limits(old, new, self._occupancy, self._context, self._reservations, off_spot=off_spot):
            if limit.soft and forced:
                wishes.append(limit.allowed)
            elif nodes & limit.allowed:
                nodes &= limit.allowed
            else:
                message = f"{self._describe(nodes)[0]} {limit.why_not}"
                return Block(limit.reason, message, self._purpose.advise(limit.remedy))
        if method is EVICT and (block := self._purpose.why_not_evict_first(self._leaving)):
            return block
        if risk := method.risk(old, new, spot.safeties_of(old, group), self._context):
            return risk
        with self._snapshot.fork() as trial:
            method.depart(old, trial)
            if claim := trial.filter(VolumeAccess).anchor(old):
                message = f"pod {old.name} shares the claim {claim} with a pod that stays on its node"
                return Block(Reason.PROTECTED, message, self._purpose.advise(remedy_for(Cause.VOLUME_IN_USE)))
            unpinned, refusal = trial.fit(new, nodes)
            pinned = self._fitting_pinned(new, nodes, unpinned) if method is SURGE else unpinned
            if refusal and not pinned:
                return self._refused(new, refusal)
            nodes = unpinned | pinned
            for block, contested in self._reservations.contested(new):
                if not (nodes := nodes - contested):
                    return block
            for block, too_soon in spot.waits(old, group):
                if not (forced or nodes - too_soon):
                    return block
                nodes = nodes - too_soon or nodes
            for wish in wishes:
                nodes = nodes & wish or nodes
            change, places = self._departure.best(nodes)
            places = spot.preferred(old, group, self._occupancy.layout, places)
            places = self._in_emptiest_zone(places & pinned or places)
            target = self._likeliest(new, places)
        pin = spot.pin_for(old, group, target) if method is SURGE and target.name in pinned else None
        places = places.selected_by(Selector(pin.requirements)) if pin else places & unpinned
        return Move(method, old, new, self._departure.source, target, places, change, self._purpose, pin=pin)

    def _fitting_pinned(self, new: Pod, nodes: NodeSet, unpinned: NodeSet) -> NodeSet:
        """Where the replacement fits with the pin that it would get there, if any. Call it in the trial."""
        spot = self._reservations.spot
        if not any(each.required and each.honors_affinity for each in new.spec.constraints):
            return unpinned
        on_demand = nodes - spot.nodes
        if not (on_demand and (pin := spot.pin_for(self._pod, self._group, next(iter(on_demand))))):
            return unpinned
        return (unpinned & spot.nodes) | self._snapshot.fit(as_pinned(new, pin.requirements), on_demand).nodes

    def _describe(self, nodes: NodeSet) -> tuple[str, NodeSet]:
        return self._purpose.describe(self._leaving, nodes)

    def _refused(self, new: Pod, refusal: Refusal) -> Block:
        snapshot = self._snapshot
        if refusal.cause is Cause.VOLUME_TOPOLOGY and (
            unread := snapshot.filter(VolumeTopology).unread(self._pod)
        ):
            return cannot_predict(f"{unread} is not among the objects that were read")
        if refusal.cause is Cause.RESOURCES:
            self.full = refusal.nodes
        place, refused = self._describe(refusal.nodes)
        why = snapshot.explain(new, refusal._replace(nodes=refused))
        return Block(Reason.NO_ROOM, f"{place} {why}", self._purpose.advise(remedy_for(refusal.cause)))

    def _in_emptiest_zone(self, places: NodeSet) -> NodeSet:
        """A zone whose places have only just come is passed over, as the move would have to wait for them."""
        tiers = self._reservations.zones.targets(places)
        ready_by = self._context.now - self._group.policy.rebalance.settle
        return next((tier for tier in tiers if any(node.ready_changed <= ready_by for node in tier)), places)

    def _likeliest(self, new: Pod, places: NodeSet) -> Node:
        """The roomiest of the places, preferring those that have been Ready for `settle`."""
        resources = self._snapshot.filter(Resources)
        ready_by = self._context.now - self._group.policy.rebalance.settle
        if (target := resources.roomiest(new, places)).ready_changed <= ready_by:
            return target
        settled = places.where(lambda node: node.ready_changed <= ready_by)
        return resources.roomiest(new, settled) if settled else target
