"""Stops the requests for room of a workload whose new nodes keep being removed again."""

from podspread.policies.eviction.context import Context
from podspread.policies.model import OwnerRef
from podspread.policies.model.nodes.draining import is_draining
from podspread.policies.moves.ledger import Ledger, key_of
from podspread.policies.moves.past_moves import DAY, BoughtNodes
from podspread.policies.reasons import Block, Reason
from podspread.policies.workloads.owners import top_owner

_MOST_LOSSES = 3


def times_lost(controller: OwnerRef, context: Context) -> int:
    """How often the ReplicaSet has lost a node that came for it. Nodes that go together count once."""
    bought = context.ledger.bought.get(key_of(top_owner(controller, context.snapshot)))
    return _losses(bought, context) if bought and bought.controller == controller else 0


def why_no_more_nodes(controller: OwnerRef, context: Context) -> Block | None:
    if (losses := times_lost(controller, context)) < _MOST_LOSSES:
        return None
    name = top_owner(controller, context.snapshot).name
    message = f"its new node has been removed again {losses} times, so podspread asks for no more"
    advice = f"Find what removes them. After `kubectl rollout restart deployment/{name}` it asks again."
    return Block(Reason.BACKING_OFF, message, advice)


def without_old_requests(ledger: Ledger, context: Context) -> Ledger:
    """Nodes are forgotten a day after the latest came, unless their losses have stopped the requests."""

    def still_matters(bought: BoughtNodes) -> bool:
        owner = context.snapshot.owner(bought.controller)
        if not (context.config.surges and owner and owner.replicas):
            return False
        return context.now < bought.last + DAY or _losses(bought, context) >= _MOST_LOSSES

    return ledger.pruned(context.now, still_matters) if ledger.bought or ledger.room_requests else ledger


def _losses(bought: BoughtNodes, context: Context) -> int:
    nodes = map(context.snapshot.node, bought.nodes)
    return bought.losses + any(not node or is_draining(node) for node in nodes)
