"""What a purpose must provide. The planner and the reconciler treat all purposes alike."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from podspread.policies.eviction.context import Context
from podspread.policies.model import DEPLOYMENT, Node, NodeSet, OwnerRef, Pod
from podspread.policies.moves.facts import Mark, Need
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.search.gains import Departure
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.reasons import Block, Reason
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout


class Leaving(NamedTuple):
    """A pod for which a target is sought."""

    pod: Pod
    departure: Departure
    occupancy: Occupancy
    context: Context


class Shift(NamedTuple):
    """One replica's change of node, as it is planned or as it came out."""

    workload: OwnerRef
    group: SiblingGroup
    source: Node
    target: Node
    before: Layout
    after: Layout
    landed: bool  # The group and the snapshot show the replica on the target.

    @property
    def no_worse(self) -> bool:
        """Whether no key is more skewed or more crowded."""
        before, after = ((*it.excess, *it.crowding) for it in (self.before, self.after))
        return all(new <= old for old, new in zip(before, after, strict=True))


class Purpose(ABC):
    """Purposes are told apart by their names, so an instance may carry what one search needs."""

    name: ClassVar[str]  # As the ledger stores it.
    need: ClassVar[Need]
    outlasts_scaling: ClassVar[bool] = False  # Its marks can be compared across a change in replicas.
    otherwise: ClassVar[str]  # Ends a block's advice: how a user does without the move.

    @abstractmethod
    def serving(self, leaving: Leaving, nodes: NodeSet) -> NodeSet:
        """Those of the nodes on which the replacement would serve the purpose."""

    @abstractmethod
    def describe(self, leaving: Leaving, nodes: NodeSet) -> tuple[str, NodeSet]:
        """Of serving nodes, those that a block is to be about, and a singular subject for them."""

    def why_not_evict_first(self, leaving: Leaving) -> Block | None:
        """Asked beside the method's own checks."""
        if not leaving.occupancy.is_only_replica(leaving.pod):
            return None
        message = f"pod {leaving.pod.name} is its workload's only replica, so it is not evicted first"
        could_surge = leaving.occupancy.group.owners[0].kind == DEPLOYMENT
        remedy = "Add a replica or let it be surged" if could_surge else "Add a replica"
        return Block(Reason.CANNOT_SURGE, message, self.advise(remedy))

    def a_new_node_would_do(self, leaving: Leaving, nodes: NodeSet) -> bool:
        """Whether `requestRoom` would ask for a node like these, which are full."""
        return False

    @abstractmethod
    def is_served(self, shift: Shift, move: MoveRecord, context: Context) -> bool:
        """Whether the replacement, wherever it has landed, makes the move a success."""

    def in_words(self, shift: Shift, context: Context) -> str:
        """What the changes in the split and in the spread, which follow, do not say."""
        return ""

    def mark(self, workload: OwnerRef, group: SiblingGroup, layout: Layout, context: Context) -> Mark:
        """A measure that is stored after each of the workload's moves, whatever that move's purpose."""
        return ()

    def is_undone(self, stored: Mark, now: Mark) -> bool:
        """Whether a move for this purpose would only win back what something else has undone."""
        return len(stored) == len(now) and now > stored

    def advise(self, remedy: str) -> str:
        return f"{remedy}, or {self.otherwise}."
