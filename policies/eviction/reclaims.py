"""Whether spot nodes are being reclaimed. No replica is sent back to spot meanwhile."""

from collections import deque

from podspread.policies.eviction.outage import changed_at
from podspread.policies.model import Node
from podspread.policies.model.nodes.draining import has_notice, is_scaled_down
from podspread.policies.model.nodes.spot import is_spot
from podspread.policies.workloads.scope import Scope
from podspread.policies.workloads.split import spot_nodes

RECLAIM_HOLD = 1800
_ONE_IN = 20  # A large fleet loses a node every now and then, which says nothing about the others.


class NodeLosses:
    """What only a watch can see: when a node got its notice, and the nodes that have gone."""

    def __init__(self) -> None:
        self.noticed_at: dict[str, float] = {}
        self.gone: deque[tuple[Node, float]] = deque()

    def follow(self, old: Node | None, new: Node | None, now: float) -> None:
        if new and has_notice(new):
            self.noticed_at.setdefault(new.name, now)
        elif old:
            self.noticed_at.pop(old.name, None)
        if old and not new and not is_scaled_down(old):
            self.gone.append((old, now))
            while self.gone[0][1] < now - RECLAIM_HOLD:
                self.gone.popleft()


def reclaimed_at(scope: Scope, seen: NodeLosses | None, now: float) -> float:
    """When the latest spot node was lost, if enough were lost lately to hold moves up. Otherwise zero."""
    seen, spot = seen or NodeLosses(), spot_nodes(scope)
    lost = {node.name: at for node, at in seen.gone if is_spot(node, scope.config.spot_nodes)}
    for node in spot.having(_was_interrupted):
        lost[node.name] = seen.noticed_at.get(node.name, now) if has_notice(node) else node.ready_changed
    recent = [min(at, now) for at in lost.values() if at > now - RECLAIM_HOLD]
    return max(recent, default=0) if len(recent) * _ONE_IN >= len(spot) else 0


def _was_interrupted(node: Node) -> bool:
    """GKE starts a preempted node again under the same name, so one that has come back counts too."""
    return has_notice(node) or changed_at(node) is not None
