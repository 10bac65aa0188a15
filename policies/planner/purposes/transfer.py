"""What the moves between spot and on demand share. Each leaves the spread no worse on any key."""

from abc import abstractmethod
from typing import ClassVar

from podspread.policies.config.schema import Policy
from podspread.policies.eviction.context import Context
from podspread.policies.model import NodeSet, OwnerRef, Pod, Spec
from podspread.policies.model.annotations.applied import authored
from podspread.policies.model.nodes.domains import in_domains
from podspread.policies.model.nodes.draining import is_passing
from podspread.policies.model.nodes.node_set import BLOCKING
from podspread.policies.moves.facts import Mark
from podspread.policies.moves.observation import has_grown
from podspread.policies.moves.record import MoveRecord
from podspread.policies.planner.purposes.purpose import Leaving, Purpose, Shift
from podspread.policies.reasons import Block, Reason
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.skew.layout import Layout, is_open, open_nodes
from podspread.policies.skew.split import splits_of
from podspread.policies.workloads.split import Split


class Transfer(Purpose):
    kind_of_node: ClassVar[str]  # The targets, in words.

    @abstractmethod
    def is_wanted(self, split: Split, policy: Policy) -> bool: ...

    @abstractmethod
    def targets(self, context: Context) -> NodeSet:
        """All nodes of the kind that the replicas go to. They come from the others."""

    def why_left_alone(self, pod: Pod, context: Context) -> Block | None:
        """Why no pod like this one is moved, whichever node it is on."""
        if open_nodes(spec := authored(pod), context.snapshot) & (targets := self.targets(context)):
            return None
        if not targets:
            message, remedy = f"the cluster has no {self.kind_of_node}", "Add one"
        elif taint := _taint_in_the_way(spec, targets):
            message = f"no {self.kind_of_node} takes its pods, as they do not tolerate the taint {taint}"
            remedy = "Tolerate it, add a node without it"
        else:
            message = f"no {self.kind_of_node} is Ready, schedulable, and one that its pods may run on"
            remedy = "Add such a node, or change the pod template"
        return Block(Reason.NO_ROOM, message, self.advise(remedy))

    def why_none_serves(self, layout: Layout, context: Context) -> Block:
        """For pods that may run on some of the targets."""
        if not (nodes := layout.nodes & self.targets(context)):
            message = (
                f"each {self.kind_of_node} has an operating system or architecture that no replica runs on"
            )
            remedy = "If the images run there, name it in the pod template's node affinity"
            return Block(Reason.NO_ROOM, message, self.advise(remedy))
        for spread in layout.spreads:
            if spread.counts and not in_domains(nodes, spread.key):
                message = f"no {self.kind_of_node} names its {spread.key}, over which the replicas are spread"
                return Block(Reason.NO_ROOM, message, self.advise("Add one that does"))
        message = f"moving any replica to any {self.kind_of_node} would make the spread less even"
        remedy = f"Add {self.kind_of_node}s in the zones that its replicas are in"
        return Block(Reason.WOULD_WORSEN, message, self.advise(remedy))

    def serving(self, leaving: Leaving, nodes: NodeSet) -> NodeSet:
        return leaving.departure.no_worse(nodes & self.targets(leaving.context))

    def describe(self, leaving: Leaving, nodes: NodeSet) -> tuple[str, NodeSet]:
        return f"each {self.kind_of_node} that would leave the spread no worse", nodes

    def is_served(self, shift: Shift, move: MoveRecord, context: Context) -> bool:
        # After scaling up, the other new pods may have crowded the place that was planned.
        grew = has_grown(move, context.snapshot)
        return shift.target.name in self.targets(context) and (grew or shift.no_worse)

    def mark(self, workload: OwnerRef, group: SiblingGroup, layout: Layout, context: Context) -> Mark:
        split = splits_of(group, context).get(workload)
        return (split.on_demand, split.spot) if split else ()


def _taint_in_the_way(spec: Spec, nodes: NodeSet) -> str | None:
    """A lasting taint that keeps the pod off the first of the nodes that would otherwise suit it."""
    node = next(iter(nodes.having(is_open).wanted_by(spec)), None)
    lasting = (it for it in (node.taints if node else ()) if it.effect in BLOCKING and not is_passing(it))
    return next((it.key for it in lasting if not any(each.tolerates(it) for each in spec.tolerations)), None)
