"""A cluster at one moment, on which placements can be simulated and reverted."""

from collections.abc import Container, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import chain
from typing import Any, Self, TypeVar, cast

import msgspec

from podspread.policies import kinds, names
from podspread.policies.errors import InputError
from podspread.policies.kinds import Kind
from podspread.policies.model import Budget, Extra, Namespace, Node, Object, Owner, OwnerRef, Pod
from podspread.policies.model.annotations.independent_terms import as_admitted
from podspread.policies.model.decoding.decode import from_dict, read_pod, to_json
from podspread.policies.model.nodes.node_set import NodeSet, index_nodes, reindexed
from podspread.policies.model.programs.contents import TemplateContents
from podspread.policies.model.programs.program import Programs
from podspread.policies.model.selectors import Labels
from podspread.policies.scheduler.filters import BUILT_IN
from podspread.policies.scheduler.plugin import Filter, LastingFilter, checked, installed_filters, same_labels
from podspread.policies.scheduler.pod_index import PodIndex
from podspread.policies.scheduler.refusal import Cause, Fit, Refusal
from podspread.policies.scheduler.view import Index

_F = TypeVar("_F", bound=Filter)
_I = TypeVar("_I", bound=Index)


class Snapshot:
    """The objects of a cluster, and the filters that say where a pod may run among them. Not thread-safe."""

    def __init__(self, *, filters: Iterable[type[Filter]] = ()) -> None:
        self.pods = PodIndex()
        self.programs = Programs()  # Read only for a drill.
        self.contents = TemplateContents()  # Read only to apply manifests.
        self._filter_types = tuple(dict.fromkeys((*BUILT_IN, *installed_filters(), *map(checked, filters))))
        self._following = [kind for kind in self._filter_types if _follows_pods(kind)]
        self._reading_status = [
            kind for kind in self._following if not issubclass(kind, LastingFilter) or kind.reads_status
        ]
        self._filters: dict[type[Filter], Filter] = {}
        self._indexes: dict[type[Any], Any] = {}
        self._nodes: dict[str, Node] = {}
        self._node_set: NodeSet | None = None
        self._before_loss: NodeSet | None = None  # Set within `without`.
        self._namespaces: dict[str, Namespace] = {}
        self._owners: dict[OwnerRef, Owner] = {}
        self._children: dict[OwnerRef, list[Owner]] | None = {}  # None if forgotten.
        self._budgets: dict[str, dict[str, Budget]] = {}
        self._extras: dict[str, dict[tuple[str, str], Extra]] = {}
        self._complete: set[str] | None = None
        self._unlisted: dict[str, str] = {}
        self._forks: list[list[tuple[Pod | None, Pod | None]]] = []

    @classmethod
    def from_objects(
        cls, objects: Iterable[Mapping[str, Any]], *, filters: Iterable[type[Filter]] = ()
    ) -> Self:
        """From plain dicts, as the API serves them. `filters` run after the built-in and installed ones."""
        snapshot = cls(filters=filters)
        for obj in objects:
            snapshot.put(decoded := from_dict(obj))
            snapshot.programs.read(decoded, obj)
        return snapshot

    # Where a pod may run

    def feasible_nodes(self, pod: Mapping[str, Any]) -> list[str]:
        """The names of the nodes that kube-scheduler's filters would pass. Raises CannotPredict."""
        incoming = as_admitted(read_pod(to_json(pod)))
        with self.fork():
            # A pod does not compete with itself.
            if stored := self.pods.get(incoming.namespace, incoming.name):
                self.remove(stored)
            nodes = self.nodes.named([incoming.node]) if incoming.node and not stored else self.nodes
            passed = self.fit(incoming, nodes).nodes
            return [node.name for node in passed - self._taken_by_nominated_pods(incoming, passed)]

    def _taken_by_nominated_pods(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        """The nodes where the pod fits only if nominated pods of equal or higher priority are ignored."""
        nominees: dict[str, list[Pod]] = {}
        for each in self.pods.pending():
            if each.nominated in nodes and each.spec.priority >= pod.spec.priority:
                nominees.setdefault(each.nominated, []).append(each)

        def is_taken(node: Node) -> bool:
            with self.fork():
                for each in nominees[node.name]:
                    self.place(each, node.name)
                return not self.fit(pod, nodes.named([node.name])).nodes

        return nodes.named(nominees).where(is_taken)

    def fit(self, pod: Pod, nodes: NodeSet, *, skip: Container[type[Filter]] = ()) -> Fit:
        """Runs the filters on these nodes. Raises CannotPredict."""
        filters = self._filters
        for kind in self._filter_types if nodes else ():
            if kind in skip:
                continue
            passed = (filters.get(kind) or self.filter(kind)).narrow(pod, nodes)
            if passed is not nodes:  # Most filters have nothing to say about most pods.
                if not (passed := nodes & passed):
                    return Fit(passed, Refusal(nodes, BUILT_IN.get(kind, Cause.PLUGIN), kind))
                nodes = passed
        return Fit(nodes)

    def explain(self, pod: Pod, refusal: Refusal) -> str:
        """The refusal in words, to follow a subject such as "zone c". Call it before the snapshot changes."""
        return self.filter(refusal.by).explain(pod, refusal.nodes)

    @property
    def has_plugins(self) -> bool:
        return len(self._filter_types) > len(BUILT_IN)

    def filter(self, kind: type[_F]) -> _F:
        """The snapshot's instance of a filter."""
        if kind not in self._filters:
            self._filters[kind] = kind(self)
        return self._filters[kind]  # type: ignore[return-value]

    def index(self, kind: type[_I]) -> _I:
        """Like `filter`, for a class that reads its `kinds` but takes no part in scheduling."""
        if kind not in self._indexes:
            self._indexes[kind] = kind(self)
        return self._indexes[kind]  # type: ignore[no-any-return]

    def forget_indexes(self) -> None:
        """Frees their memory. Each is made anew when it is next asked for."""
        self._indexes, self._children = {}, None
        self.pods.forget_indexes()

    # Simulation

    @contextmanager
    def fork(self) -> Iterator[Self]:
        """Reverts, on leaving, the placements and removals made within. Costs as much as they did."""
        self._forks.append([])
        try:
            yield self
        finally:
            for old, new in reversed(self._forks.pop()):
                self._swap(new, old)  # A filter that fails here is dropped, and the revert goes on.

    @contextmanager
    def without(self, nodes: NodeSet) -> Iterator[None]:
        """A fork in which these nodes and their pods are gone. Costs as much as the pods' removal."""
        before = self.nodes, self._before_loss
        self._create_filters()
        with self.fork():
            for pod in [pod for node in nodes for pod in self.pods.on(node.name)]:
                self.remove(pod)
            self._node_set, self._before_loss = self.nodes - nodes, self.real_nodes
            try:
                yield
            finally:
                self._node_set, self._before_loss = before

    @contextmanager
    def with_changed(self, nodes: Iterable[Node]) -> Iterator[None]:
        """A fork in which these nodes stand in for those of the same names, to try a taint or a cordon.

        Their labels and resources must be the same, for no filter is told. Costs nothing for their pods.
        """
        with self.fork():
            originals = [self._exchange(node) for node in nodes]
            try:
                yield
            finally:
                for node in reversed(originals):
                    self._exchange(node)

    @contextmanager
    def assuming(self, objects: Iterable[Object]) -> Iterator[None]:
        """A fork that has these objects, of any kind, in place of those of the same names.

        Enter it while no placement is being simulated, as the filters may be made anew.
        """
        with ExitStack() as stack:
            pods = []
            for obj in objects:
                if isinstance(obj, Pod):
                    pods.append(obj)
                else:
                    stack.callback(self._store_object, obj, self.counterpart(obj))
                    self._store_object(obj, obj)
            with self.fork():
                for pod in pods:
                    self.put(pod)
                yield

    def _exchange(self, new: Node) -> Node:
        old = self._nodes[new.name]
        reindexed(self.nodes, old, new)
        self._nodes[new.name] = new
        return old

    def place(self, pod: Pod, node: str | None = None) -> Pod:
        """Adds the pod, on `node` if given, replacing any pod of the same name. Returns the placed pod."""
        if node is not None:
            pod = msgspec.structs.replace(pod, node=node)
        self._simulate(pod, pod)
        return pod

    def remove(self, pod: Pod) -> None:
        self._simulate(pod, None)

    def _simulate(self, pod: Pod, new: Pod | None) -> None:
        """If a filter raises, the change is reverted and the error is raised again."""
        self._create_filters()
        old = self.pods.get(pod.namespace, pod.name)
        if error := self._swap(old, new):
            self._swap(new, old)
            raise error
        self._record_undo(old, new)

    def _create_filters(self) -> None:
        """A filter created later could not tell a simulated change from the API's objects."""
        if len(self._filters) < len(self._filter_types):
            for kind in self._filter_types:
                self.filter(kind)

    def _change(self, pod: Pod, new: Pod | None) -> None:
        """Applies a change from the real cluster. It is kept even if a filter raises."""
        old = self.pods.get(pod.namespace, pod.name)
        self._swap(old, new)
        self._record_undo(old, new)

    def _record_undo(self, old: Pod | None, new: Pod | None) -> None:
        if self._forks:
            self._forks[-1].append((old, new))

    def _swap(self, old: Pod | None, new: Pod | None) -> Exception | None:
        """Always completes. Returns the error of a filter that failed on the way, if one did."""
        error = None
        told = self._reading_status if old and new and _takes_the_same(old, new) else self._following
        if old:
            self.pods.discard(old)
            if self._filters and old.node in self._nodes:
                error = self._notify(told, old, placed=False)
        if new:
            self.pods.add(new)
            if self._filters and new.node in self._nodes:
                error = self._notify(told, new, placed=True) or error
        return error

    def _notify(self, told: list[type[Filter]], pod: Pod, *, placed: bool) -> Exception | None:
        """A filter that raises is left in an unknown state, so it is dropped and made anew when needed."""
        failure = None
        for kind in told:
            if (plugin := self._filters.get(kind)) is None:
                continue
            try:
                if placed:
                    plugin.placed(pod)
                else:
                    plugin.removed(pod)
            except Exception as error:
                del self._filters[kind]
                failure = error
        return failure

    # Reading

    @property
    def nodes(self) -> NodeSet:
        if self._node_set is None:
            self._node_set = index_nodes(self._nodes.values())
        return self._node_set

    @property
    def real_nodes(self) -> NodeSet:
        """Also those that `without` leaves out. A filter makes the sets that it keeps from these."""
        return self._before_loss or self.nodes

    def node(self, name: str) -> Node | None:
        return self._nodes.get(name)

    def placed_pods(self) -> Iterator[Pod]:
        """The pods on the snapshot's nodes. Filters are notified of these only."""
        return chain.from_iterable(map(self.pods.on, self._nodes))

    def domain_of(self, pod: Pod, key: str) -> str | None:
        """The key's value on the pod's node."""
        node = self._nodes.get(pod.node)
        return node.labels.get(key) if node else None

    def namespace(self, name: str) -> Namespace | None:
        return self._namespaces.get(name)

    def namespaces(self) -> Iterable[Namespace]:
        return self._namespaces.values()

    def namespace_labels(self, name: str) -> Labels:
        namespace = self._namespaces.get(name)
        return namespace.labels if namespace else {names.NAMESPACE_NAME: name}

    def owner(self, ref: OwnerRef) -> Owner | None:
        return self._owners.get(ref)

    def owners(self) -> Iterable[Owner]:
        return self._owners.values()

    def owned_by(self, ref: OwnerRef) -> Iterable[Owner]:
        if self._children is None:
            self._children = {}
            for each in self._owners.values():
                self._update_children(None, each)
        return self._children.get(ref, ())

    def budgets(self, namespace: str) -> Iterable[Budget]:
        return self._budgets.get(namespace, {}).values()

    def get(self, kind: Kind, name: str, *, namespace: str = "") -> dict[str, Any] | None:
        """An object of a kind that a filter reads. Decoded at each call, so keep what is needed."""
        found = self._extras.get(kind.qualified, {}).get((namespace, name))
        return msgspec.json.decode(found.json) if found else None

    def all(self, kind: Kind) -> Iterator[dict[str, Any]]:
        return (msgspec.json.decode(each.json) for each in self._extras.get(kind.qualified, {}).values())

    def knows(self, kind: Kind) -> bool:
        """Whether the snapshot has all objects of this kind. An input file may leave out whole kinds."""
        if kind.qualified in self._unlisted:
            return False
        return self._complete is None or kind.qualified in self._complete or kind.qualified in self._extras

    def why_unlisted(self, kind: Kind) -> str:
        """Why the cluster would not list this kind, or "". A file may also merely lack a kind."""
        return self._unlisted.get(kind.qualified, "")

    # Following a cluster

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """Every kind that the core or a filter reads."""
        return kinds.distinct((*kinds.CORE, *(kind for each in self._filter_types for kind in each.kinds)))

    def know_only(self, complete: Iterable[str], *, unlisted: Mapping[str, str] | None = None) -> None:
        """Marks every kind as unknown, except these (`Kind.group`) and those with a stored object.

        `unlisted` has the kinds whose listing failed, each with the cause.
        """
        self._complete, self._unlisted = set(complete), dict(unlisted or {})

    def stored(self, kind: Kind) -> list[Object]:
        if kind in kinds.OWNERS:
            return [each for each in self._owners.values() if each.ref.kind == kind.qualified]
        stores: dict[Kind, Iterable[Object]] = {
            kinds.POD: self.pods,
            kinds.NODE: self._nodes.values(),
            kinds.NAMESPACE: self._namespaces.values(),
            kinds.DISRUPTION_BUDGET: (each for found in self._budgets.values() for each in found.values()),
        }
        return list(stores.get(kind, self._extras.get(kind.qualified, {}).values()))

    def counterpart(self, obj: Object) -> Object | None:
        """The stored object that has the same kind and name, if any."""
        if isinstance(obj, Pod):
            return self.pods.get(obj.namespace, obj.name)
        store, key = self._slot(obj)
        return store.get(key)

    def put(self, obj: Object) -> None:
        """Adds an object, or replaces the one with the same name."""
        if not isinstance(obj, Pod):
            self._write(obj, obj)
        else:
            self._change(obj, None if obj.finished else obj)  # The scheduler does not see finished pods.

    def drop(self, obj: Object) -> None:
        if isinstance(obj, Pod):
            self._change(obj, None)
        else:
            self._write(obj, None)

    def _write(self, obj: Object, new: Object | None) -> None:
        if self._forks:
            raise InputError("only pods can change within a fork")
        self._store_object(obj, new)

    def _store_object(self, obj: Object, new: Object | None) -> None:
        store, key = self._slot(obj)
        if (old := store.get(key)) == new:
            return
        if isinstance(obj, Node):
            self._change_node(obj.name, old, cast(Node | None, new))
        else:
            _store(store, key, new)
            self._update_children(old, new)
        self._update_readers(kind_of(obj), old, new)

    def _change_node(self, name: str, old: Node | None, new: Node | None) -> None:
        """Costs as much as the node's pods, not as much as the cluster."""
        self._filters = {kind: it for kind, it in self._filters.items() if isinstance(it, LastingFilter)}
        pods = [] if not self._filters or same_labels(old, new) else list(self.pods.on(name))
        for pod in pods:
            self._swap(pod, None)
        _store(self._nodes, name, new)
        if self._node_set is not None:
            self._node_set = reindexed(self._node_set, old, new)
        if self._node_set is None:
            self._filters.clear()
        for pod in pods:
            self._swap(None, pod)
        for each in self._filters.values():
            cast(LastingFilter, each).node_changed(old, new)

    def _slot(self, obj: Object) -> tuple[dict[Any, Any], object]:
        match obj:
            case Owner():
                return self._owners, obj.ref
            case Budget():
                return self._budgets.setdefault(obj.namespace, {}), obj.name
            case Extra():
                return self._extras.setdefault(obj.kind, {}), (obj.namespace, obj.name)
        return (self._nodes if isinstance(obj, Node) else self._namespaces), obj.name

    def _update_children(self, old: Object | None, new: Object | None) -> None:
        if self._children is None:
            return
        if isinstance(old, Owner) and old.controller:
            self._children[old.controller].remove(old)
            if not self._children[old.controller]:
                del self._children[old.controller]
        if isinstance(new, Owner) and new.controller:
            self._children.setdefault(new.controller, []).append(new)

    def _update_readers(self, changed: str, old: Object | None, new: Object | None) -> None:
        readers: dict[Any, Any]
        for readers in (self._filters, self._indexes):
            for reader, instance in list(readers.items()):
                reads_it = any(kind.qualified == changed for kind in reader.kinds)
                if reads_it and not (isinstance(instance, Index) and instance.follow(old, new)):
                    del readers[reader]


def _follows_pods(kind: type[Filter]) -> bool:
    return kind.placed is not Filter.placed or kind.removed is not Filter.removed


def _takes_the_same(old: Pod, new: Pod) -> bool:
    """Whether two versions of a pod surely have the same node, spec and labels."""
    return old.node == new.node and old.spec is new.spec and old.labels is new.labels


def _store(store: dict[Any, Any], key: object, new: Object | None) -> None:
    if new:
        store[key] = new
    else:
        del store[key]


def kind_of(obj: Object) -> str:
    """The object's `Kind.group`."""
    match obj:
        case Extra():
            return obj.kind
        case Owner():
            return obj.ref.kind
        case Budget():
            return kinds.DISRUPTION_BUDGET.qualified
    return type(obj).__name__
