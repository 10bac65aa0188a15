"""A snapshot that follows the cluster, and a record of what has changed in it."""

import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from podspread.policies import kinds
from podspread.policies.config.schema import Config
from podspread.policies.eviction.outage import changed_at, outage_inputs
from podspread.policies.eviction.reclaims import NodeLosses
from podspread.policies.kinds import Kind
from podspread.policies.model import Budget, Extra, Namespace, Node, Object, Owner, OwnerRef, Pod
from podspread.policies.model.decoding.decode import Json, decode
from podspread.policies.model.nodes.draining import is_shifted_away
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.skew.pools import NodeChange
from podspread.policies.skew.zones.tally import ZoneTally
from podspread.policies.workloads.owners import top_owner
from podspread.policies.workloads.scope import Scope
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.pods.patching import UNFINISHED
from podspread.webhook.cluster.pods.surged_pods import surge_move_of
from podspread.webhook.cluster.watch import Watch, Watches
from podspread.webhook.runtime import Runtime

_SELECTING = {kinds.SERVICE.qualified, kinds.NETWORK_POLICY.qualified}
_MEASURING = {kinds.RESOURCE_QUOTA.qualified, kinds.AUTOSCALER.qualified}  # These change all the time.


@dataclass
class Changes:
    controllers: set[OwnerRef] = field(default_factory=set)  # Their pods changed, or they themselves.
    namespaces: set[str] = field(default_factory=set)  # The decision on any workload in them may change.
    measured: set[str] = field(default_factory=set)  # The namespaces where a quota or an autoscaler changed.
    bare_pods: set[str] = field(default_factory=set)  # The namespaces where a pod with no controller changed.
    nodes: dict[str, NodeChange] = field(default_factory=dict)  # From the first version to the last.
    placements: bool = False  # Something changed that a filter reads.


def watched_kinds(snapshot: Snapshot, config: Config) -> tuple[Kind, ...]:
    return kinds.distinct((*snapshot.kinds, *kinds.for_plan(surges=config.surges)))


class ClusterCache:
    """Use the snapshot, and what is noted about it, only within `locked`.

    A watch never waits for that lock: a change that arrives meanwhile is applied by whoever takes it next.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        config: Config,
        runtime: Runtime,
        *,
        changed: Callable[[], None],
        pod_seen: Callable[[Pod], None],
    ) -> None:
        """`pod_seen` is called for each new or changed pod, and must not wait for anything."""
        self.snapshot = snapshot
        self.zones = ZoneTally(Scope(snapshot=snapshot, config=config))
        self.node_changed_at: dict[str, float] = {}  # When we saw each node fail or come back.
        self.node_losses = NodeLosses()
        self.lost_pod_at: dict[OwnerRef, float] = {}  # By top owner.
        self.surged: dict[str, Pod] = {}  # By uid: the pods that have a `surge_move_of`.
        self.outage_may_differ = True
        self.watches = Watches()
        self.pod_decoded: Callable[[Pod, Json], None] = lambda pod, json: None  # Before the cache has it.
        self._runtime, self._changed, self._pod_seen = runtime, changed, pod_seen
        self._changes = Changes()
        self._lock, self._held = threading.RLock(), False
        self._arrived: deque[tuple[Object, bool]] = deque()  # Each with whether it is gone.

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The cache is up to date on entering, and then stands still."""
        with self._lock:
            nested, self._held = self._held, True
            try:
                while self._arrived and not nested:
                    self._apply(*self._arrived.popleft())
                yield
            finally:
                self._held = nested

    def wait_until_free(self) -> None:
        with self._lock:
            pass

    def start(self, api: Api, config: Config) -> None:
        self.watches = Watches(*(self._watch(api, kind) for kind in watched_kinds(self.snapshot, config)))
        self.watches.start()

    @property
    def current(self) -> bool:
        """No watch has failed or fallen silent. One may still lag, so a move reads its objects again."""
        return self.watches.current

    def take_changes(self) -> Changes:
        with self.locked():
            changes, self._changes = self._changes, Changes()
            return changes

    def forget_lost_pods(self, *, before: float) -> None:
        self.lost_pod_at = {top: at for top, at in self.lost_pod_at.items() if at >= before}

    def decode(self, kind: Kind, json: Json) -> Object:
        if isinstance(obj := decode(kind, json), Pod):
            self.pod_decoded(obj, json)
        return obj

    def replace(self, kind: Kind, objects: list[Object]) -> None:
        """Takes a complete list of one kind."""
        for each in objects:
            if isinstance(each, Pod):
                self._pod_seen(each)
        with self.locked():
            for each in objects:
                self._apply(each, gone=False)
            kept = set(map(_name, objects))
            for each in self.snapshot.stored(kind):
                if _name(each) not in kept:
                    self._apply(each, gone=True)
        self._changed()

    def put(self, new: Object) -> None:
        if isinstance(new, Pod):
            self._pod_seen(new)
        self._receive(new, gone=False)

    def drop(self, old: Object) -> None:
        self._receive(old, gone=True)

    def _receive(self, obj: Object, *, gone: bool) -> None:
        self._arrived.append((obj, gone))
        if not self._lock.acquire(blocking=False):
            self._changed()
            return
        try:
            with self.locked():
                pass  # Most changes are to fields that we do not read, and applying them now saves a turn.
        finally:
            self._lock.release()

    def _apply(self, obj: Object, gone: bool) -> None:
        old, new = self.snapshot.counterpart(obj), None if gone else obj
        if old != new:
            with self.zones.following(old, new):
                (self.snapshot.drop if gone else self.snapshot.put)(obj)
            self._note(old, new)
            self._changed()

    def _watch(self, api: Api, kind: Kind) -> Watch[Object]:
        return Watch(
            api,
            kind,
            decode=partial(self.decode, kind),
            listed=partial(self.replace, kind),
            changed=self.put,
            deleted=self.drop,
            fields=UNFINISHED if kind == kinds.POD else "",
        )

    def _note(self, old: Object | None, new: Object | None) -> None:
        changes = self._changes
        if isinstance(extra := old or new, Extra) and extra.kind in _MEASURING:
            changes.measured.add(extra.namespace)
            return
        for each in filter(None, (old, new)):
            match each:
                case Pod(controller=None):
                    changes.bare_pods.add(each.namespace)
                case Pod(controller=OwnerRef() as controller):
                    changes.controllers.add(controller)
                case Owner():
                    changes.controllers.update(filter(None, (each.ref, each.controller)))
                case Namespace():
                    changes.namespaces.add(each.name)
                case Budget():
                    changes.namespaces.add(each.namespace)
                case Extra() if each.kind in _SELECTING:
                    changes.namespaces.add(each.namespace)
        if isinstance(old, Pod):
            self.surged.pop(old.uid, None)
        if isinstance(new, Pod) and surge_move_of(new):
            self.surged[new.uid] = new
        if isinstance(node := old or new, Node):
            self._note_node(node.name, NodeChange(cast(Node | None, old), cast(Node | None, new)))
        elif isinstance(old, Pod) and old.controller and new is None:
            self.lost_pod_at[top_owner(old.controller, self.snapshot)] = self._runtime.now()
        changes.placements |= not isinstance(old or new, Owner | Budget)

    def _note_node(self, name: str, change: NodeChange) -> None:
        first = self._changes.nodes.get(name, change)
        self._changes.nodes[name] = NodeChange(first.old, change.new)
        self.outage_may_differ |= outage_inputs(change.old) != outage_inputs(change.new)
        self.node_losses.follow(*change, self._runtime.now())
        if change.old:
            self._note_readiness(change.old, change.new)

    def _note_readiness(self, old: Node, new: Node | None) -> None:
        if not new:
            self.node_changed_at.pop(old.name, None)
        elif new.ready != old.ready and (old.ready or old.name in self.node_changed_at or changed_at(old)):
            self.node_changed_at[old.name] = self._runtime.now()
        elif is_shifted_away(old) and not is_shifted_away(new):
            self.node_changed_at[old.name] = self._runtime.now()  # It has come back too.


def _name(obj: Object) -> Hashable:
    """What tells an object from the others of its kind."""
    return obj.ref if isinstance(obj, Owner) else (getattr(obj, "namespace", ""), obj.name)
