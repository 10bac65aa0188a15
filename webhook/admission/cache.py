"""Admission's cache of the cluster. Watches fill it, so that no request waits for the API server."""

import threading
import time

from msgspec.structs import replace

from podspread.policies import kinds
from podspread.policies.errors import InputError
from podspread.policies.model import Node, Owner
from podspread.policies.model.decoding.decode import decode
from podspread.policies.model.nodes.node_set import NodeSet, index_nodes
from podspread.policies.model.objects import STATEFUL_SET
from podspread.policies.moves.ledger import Ledger
from podspread.policies.mutation.changes import Facts
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook.admission.steering import OpenMoves
from podspread.webhook.cluster.api import Api, Json, read_as
from podspread.webhook.cluster.kinds import CONFIG_MAP
from podspread.webhook.cluster.mirror import Mirror
from podspread.webhook.cluster.objects import ConfigMap
from podspread.webhook.cluster.release.lease import LeaseObserver
from podspread.webhook.cluster.watch import Watches, watch_one
from podspread.webhook.installation import STATE_KEY, Installation
from podspread.webhook.logs import log

# A replica whose watches have been down this long turns unready, because its stale cache would block
# every move. An API server restarts in less time.
STALE_AFTER = 120.0
_NO_RESOURCES: dict[str, int] = {}


class StaticCache:
    """A cache that is filled once, from a dump."""

    def __init__(self, snapshot: Snapshot, *, gates_lifted: bool) -> None:
        owners = (owner for owner in snapshot.owners() if owner.ref.kind == STATEFUL_SET)
        by_name = {(owner.ref.namespace, owner.ref.name): owner for owner in owners}
        self._facts = Facts(snapshot.nodes, lambda *name: by_name.get(name), gates_lifted)
        self.steering = OpenMoves()

    def start(self) -> None:
        """A dump needs no watches."""

    def ready(self) -> bool:
        return True

    def facts(self) -> Facts:
        return self._facts


class WatchedCache:
    def __init__(self, api: Api, installation: Installation, *, stale_after: float = STALE_AFTER) -> None:
        self.steering = OpenMoves()
        self._stale_after = stale_after
        self._nodes = Mirror[Node](lambda it: it.name)
        self._owners = Mirror[Owner](lambda it: (it.ref.namespace, it.ref.name))
        self._index: NodeSet = index_nodes(())
        self._indexed = False
        self._lease = LeaseObserver(api, installation)
        state = watch_one(
            api,
            CONFIG_MAP,
            installation.state,
            namespace=installation.namespace,
            decode=_ledger,
            seen=self.steering.update,
        )
        self._watches = Watches(
            self._nodes.watch(api, kinds.NODE, _node),
            self._owners.watch(api, kinds.STATEFUL_SET, _owner),
            self._lease.watch,
            state,
        )

    def start(self) -> None:
        threading.Thread(target=self._keep_indexed, name="node index", daemon=True).start()
        self._watches.start()

    def stop(self) -> None:
        self._watches.stop()

    def ready(self) -> bool:
        return self._indexed and self._watches.overdue < self._stale_after

    def facts(self) -> Facts:
        return Facts(self._index, lambda *name: self._owners.get(name), self._lease.fresh())

    def _keep_indexed(self) -> None:
        """Rebuild the index after changes. Each rebuild reads every node, so limit it to 5% of a core."""
        while self._nodes.changed.wait():
            self._nodes.changed.clear()
            started = time.thread_time()
            self._index, self._indexed = index_nodes(self._nodes.objects()), True
            time.sleep(19 * (time.thread_time() - started))


AdmissionCache = StaticCache | WatchedCache


def _node(raw: Json) -> Node:
    node = decode(kinds.NODE, raw)
    assert isinstance(node, Node)
    return replace(node, allocatable=_NO_RESOURCES)


def _owner(raw: Json) -> Owner:
    owner = decode(kinds.STATEFUL_SET, raw)
    assert isinstance(owner, Owner)
    return replace(owner, template=b"")


def _ledger(raw: Json) -> Ledger | None:
    text = read_as(ConfigMap, raw).data.get(STATE_KEY)
    try:
        return Ledger.loads(text) if text else None
    except InputError as error:
        log("move records unreadable", level="warning", error=str(error))
        return None
