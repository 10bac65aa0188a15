"""Everything that a decision depends on."""

from collections.abc import Container, Mapping

from podspread.policies.eviction.outage import Outage
from podspread.policies.eviction.reclaims import NodeLosses
from podspread.policies.model import OwnerRef
from podspread.policies.moves.ledger import Ledger
from podspread.policies.reasons import Block
from podspread.policies.skew.zones.tally import ZoneTally
from podspread.policies.workloads.scope import Scope


class Context(Scope, frozen=True, kw_only=True):
    now: float
    ledger: Ledger = Ledger()
    outage: Outage | None = None  # The latest one.
    zones: ZoneTally | None = None  # Without it, the zones' shares break no ties.
    node_losses: NodeLosses | None = None  # Only the reconciler can see them.
    home: str | None = None  # podspread's own namespace.
    # When each top owner was last seen to lose a pod. No Kubernetes object keeps that time.
    lost_pod_at: Mapping[OwnerRef, float] = {}
    surge_refused: Mapping[OwnerRef, Block] = {}  # Where the API server keeps refusing to detach a pod.
    # Since when someone has been evicting from each cordoned node. Only the reconciler can see that.
    drain_began: Mapping[str, float] = {}
    evicting: Container[tuple[str, str]] = ()  # The nodes and namespaces where someone still tries to.
    as_if_resumed: bool = False  # Only for `plan`, to show what would follow if every pause were lifted.
