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
from podspread.webhook.cluster.objects import ConfigMap
from podspread.webhook.cluster.release.lease import LeaseObserver
from podspread.webhook.cluster.watch import Watch, watch_one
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
        self._nodes, self._stateful_sets = _Nodes(api), _StatefulSets(api)
        self._lease = LeaseObserver(api, installation)
        state = watch_one(
            api,
            CONFIG_MAP,
            installation.state,
            namespace=installation.namespace,
            decode=_ledger,
            seen=self.steering.update,
        )
        self._watches = (self._nodes.watch, self._stateful_sets.watch, self._lease.watch, state)

    def start(self) -> None:
        threading.Thread(target=self._nodes.keep_indexed, name="node index", daemon=True).start()
        for watch in self._watches:
            watch.start()

    def stop(self) -> None:
        for watch in self._watches:
            watch.stop()

    def ready(self) -> bool:
        return self._nodes.indexed and all(watch.overdue < self._stale_after for watch in self._watches)

    def facts(self) -> Facts:
        return Facts(
            nodes=self._nodes.all, stateful_set=self._stateful_sets.get, gates_lifted=self._lease.fresh()
        )


AdmissionCache = StaticCache | WatchedCache


class _Nodes:
    def __init__(self, api: Api) -> None:
        self.all: NodeSet = index_nodes(())
        self.indexed = False
        self._by_name: dict[str, Node] = {}
        self._outdated = threading.Event()
        self.watch = Watch(
            api, kinds.NODE, decode=_node, listed=self._replace, changed=self._put, deleted=self._drop
        )

    def keep_indexed(self) -> None:
        """Rebuild the index after changes. Each rebuild reads every node, so limit it to 5% of a core."""
        while self._outdated.wait():
            self._outdated.clear()
            started = time.thread_time()
            self.all, self.indexed = index_nodes(self._by_name.copy().values()), True
            time.sleep(19 * (time.thread_time() - started))

    def _replace(self, nodes: list[Node]) -> None:
        self._by_name = {node.name: node for node in nodes}
        self._outdated.set()

    def _put(self, node: Node) -> None:
        if self._by_name.get(node.name) != node:
            self._by_name[node.name] = node
            self._outdated.set()

    def _drop(self, node: Node) -> None:
        self._by_name.pop(node.name, None)
        self._outdated.set()


class _StatefulSets:
    def __init__(self, api: Api) -> None:
        self._by_name: dict[tuple[str, str], Owner] = {}
        self.watch = Watch(
            api,
            kinds.STATEFUL_SET,
            decode=_owner,
            listed=self._replace,
            changed=self._put,
            deleted=self._drop,
        )

    def get(self, namespace: str, name: str) -> Owner | None:
        return self._by_name.get((namespace, name))

    def _replace(self, owners: list[Owner]) -> None:
        self._by_name = {(owner.ref.namespace, owner.ref.name): owner for owner in owners}

    def _put(self, owner: Owner) -> None:
        self._by_name[owner.ref.namespace, owner.ref.name] = owner

    def _drop(self, owner: Owner) -> None:
        self._by_name.pop((owner.ref.namespace, owner.ref.name), None)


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
