"""Judges moves by what the manual promises, with arithmetic that shares no code with the planner."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations, product
from typing import NamedTuple

from podspread.policies.model import Requirement
from tests.policies.purposes.clusters import Cluster, Node, Replica, Workload
from tests.policies.spot_scenes import CAPACITY
from tests.sandbox.objects import HOSTNAME, ZONE

OFF_SPOT = Requirement(CAPACITY, "NotIn", ("spot",))


class Standing(NamedTuple):
    """A workload's. The pairs have zones first, and hosts second."""

    excess: tuple[int, ...]
    crowding: tuple[int, ...]
    on_demand: int


class Referee:
    def __init__(self, cluster: Cluster):
        self.cluster, self.purposes = cluster, Counter()
        self._seen: set = set()  # Placements, the nodes that replicas have left, and routes.

    def standing(self, workload: Workload) -> Standing:
        nodes, family = self.cluster.nodes, self.cluster.family_of(workload)
        hosts = [nodes[replica.node] for each in family for replica in each.replicas]
        domains, excess, crowding = [*filter(workload.allows, nodes.values()), *hosts], [], []
        for key, domain_of in ((ZONE, lambda node: node.zone), (HOSTNAME, lambda node: node.name)):
            held = list(map(domain_of, hosts))
            pairs = combinations(map(held.count, set(map(domain_of, domains))), 2)
            excess.append(sum(max(0, abs(one - other) - self.cluster.bounds[key]) for one, other in pairs))
            crowding.append(sum(one == other for one, other in combinations(held, 2)))
        on_demand = sum(not nodes[replica.node].spot for replica in workload.replicas)
        return Standing(tuple(excess), tuple(crowding), on_demand)

    def imbalance(self) -> Fraction:
        """The points by which the zones are outside the tolerance. Tainted nodes are set aside."""
        nodes = {name: node for name, node in self.cluster.nodes.items() if not node.tainted}
        replicas = (replica for each in self.cluster.workloads for replica in each.replicas)
        pods, room = Counter(nodes[it.node].zone for it in replicas if it.node in nodes), Counter()
        for node in nodes.values():
            room[node.zone] += node.cpus
        gaps = (Fraction(pods[it], pods.total() or 1) - Fraction(room[it], room.total()) for it in room)
        return sum((max(0, 100 * abs(gap) - self.cluster.tolerance) for gap in gaps), Fraction())

    def add_node(self, node: Node) -> None:
        """It changes what is best, so a replica may now go where one has been."""
        self.cluster.nodes[node.name] = node
        self.purposes["new node"] += 1
        self._seen.clear()

    def move(self, workload: Workload, replica: Replica, target: Node) -> None:
        """Makes the move, and fails unless it has a purpose and harms none that comes before that."""
        source, is_new = self.cluster.nodes[replica.node], target.name not in self.cluster.nodes
        what = f"{replica.name} from {source.name} to {target.name}"
        if is_new:
            self.add_node(target)
        assert self._may_go(workload, replica, target), f"{what} is against its rules"

        before, after = self.standing(workload), self._standing_after(workload, replica, target)
        least = min(before.on_demand, workload.floor) if self.cluster.move_back else before.on_demand
        assert after.on_demand >= least, f"{what} lowers the replicas off spot"
        purpose = self._purpose(workload, before, after)
        self._check_to_and_fro(workload, replica, target, purpose)
        assert purpose == "spread" or _no_worse(before, after), f"{what} crowds a key, for the {purpose}"
        assert purpose != "balance" or source.zone != target.zone, f"{what} has no purpose"
        self.purposes.update([purpose, *["evicted first"] * workload.stateful])

        is_needed = not (target.spot or workload.stateful) and after.on_demand <= workload.floor
        in_zone = (Requirement(ZONE, "In", (target.zone,)),) * is_new
        replica.pin = (*in_zone, *[OFF_SPOT] * is_needed)
        self.purposes["moved again"] += replica.was_moved
        replica.node, replica.was_moved = target.name, True

    def moves_left(self) -> Iterator[str]:
        """Tries every replica on every node that has room, for a move towards the floor or back to spot."""
        for workload in self.cluster.workloads:
            if workload.stateful and len(workload.replicas) == 1:
                continue  # Only the spread, which counts its siblings, evicts it first.
            before = self.standing(workload)
            for replica, node in product(workload.replicas, self.cluster.nodes.values()):
                if not (self.cluster.free(node.name) > 0 and self._may_go(workload, replica, node)):
                    continue
                after = self._standing_after(workload, replica, node)
                purpose = self._purpose(workload, before, after)
                if purpose in ("floor", "way back") and _no_worse(before, after):
                    yield f"{replica.name} from {replica.node} to {node.name}, for the {purpose}"

    def _check_to_and_fro(self, workload: Workload, replica: Replica, target: Node, purpose: str) -> None:
        """Where nodes are full, room that another workload frees can make an earlier move needless.

        A repair that such room allows can even tip the zones, so that the balance takes one move back.
        """
        what = f"{replica.name} from {replica.node} to {target.name}"
        placed = Counter((it, each.node) for it in self.cluster.family_of(workload) for each in it.replicas)
        self._seen.add(frozenset(placed.items()))
        placed += Counter({(workload, replica.node): -1, (workload, target.name): 1})
        if frozenset(placed.items()) in self._seen:
            is_excused = purpose == "balance" and not (self.cluster.is_roomy or self.purposes["taken back"])
            assert is_excused, f"{what} restores an earlier state"
            self.purposes["taken back"] += 1
        turns_back = {(replica, target.name), (workload, target.name, replica.node)} & self._seen
        assert not (turns_back and self.cluster.is_roomy), f"{what} turns back"
        self.purposes["turned back"] += bool(turns_back)
        self._seen |= {(replica, replica.node), (workload, replica.node, target.name)}

    def _purpose(self, workload: Workload, before: Standing, after: Standing) -> str:
        if after.excess < before.excess:
            return "spread"
        if before.on_demand < after.on_demand <= workload.floor:
            return "floor"
        if self.cluster.move_back and before.on_demand > after.on_demand >= workload.floor:
            return "way back"
        return "balance"

    def _standing_after(self, workload: Workload, replica: Replica, target: Node) -> Standing:
        source, replica.node = replica.node, target.name
        after, replica.node = self.standing(workload), source
        return after

    def _may_go(self, workload: Workload, replica: Replica, target: Node) -> bool:
        siblings = [other for each in self.cluster.family_of(workload) for other in each.replicas]
        can_be_evicted = workload.budget == 1 and len(siblings) > 1
        return (
            (can_be_evicted if workload.stateful else workload.budget != 0)
            and workload.allows(target)
            and self._suits_the_author(workload, self.cluster.nodes[replica.node], target)
            and not (workload.rule == "apart" and any(each.node == target.name for each in siblings))
        )

    def _suits_the_author(self, workload: Workload, source: Node, target: Node) -> bool:
        """The floor outranks a preference that no on-demand node meets. A plan counts on no new one."""
        if workload.likes(target) >= workload.likes(source):
            return True
        on_demand = [node for node in self.cluster.nodes.values() if not (node.spot or node.is_new)]
        is_short = self.standing(workload).on_demand < workload.floor
        return is_short and source.spot and not target.spot and not any(map(workload.likes, on_demand))


def _no_worse(before: Standing, after: Standing) -> bool:
    return all(new <= old for old, new in zip(before.crowding, after.crowding, strict=True))
