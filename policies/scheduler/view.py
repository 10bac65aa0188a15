"""What a filter may read of the cluster. Filters depend on this protocol, not on the Snapshot class."""

from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Protocol, TypeVar

from podspread.policies.kinds import Kind
from podspread.policies.model import Budget, Labels, Namespace, Node, NodeSet, Object, Pod
from podspread.policies.scheduler.pod_index import PodIndex

_I = TypeVar("_I", bound="Index")


class ClusterView(Protocol):
    """The read-only part of a Snapshot, which documents each member."""

    pods: PodIndex

    @property
    def nodes(self) -> NodeSet: ...

    @property
    def real_nodes(self) -> NodeSet: ...

    def node(self, name: str) -> Node | None: ...

    def placed_pods(self) -> Iterator[Pod]: ...

    def domain_of(self, pod: Pod, key: str) -> str | None: ...

    def namespace(self, name: str) -> Namespace | None: ...

    def namespaces(self) -> Iterable[Namespace]: ...

    def namespace_labels(self, name: str) -> Labels: ...

    def budgets(self, namespace: str) -> Iterable[Budget]: ...

    def get(self, kind: Kind, name: str, *, namespace: str = "") -> dict[str, Any] | None: ...

    def all(self, kind: Kind) -> Iterator[dict[str, Any]]: ...

    def stored(self, kind: Kind) -> list[Object]: ...

    def knows(self, kind: Kind) -> bool: ...

    def why_unlisted(self, kind: Kind) -> str: ...

    def index(self, kind: type[_I]) -> _I: ...


class Index:
    """Something that is worked out from the objects of some kinds, and made anew when one of them changes."""

    kinds: ClassVar[tuple[Kind, ...]] = ()

    def __init__(self, snapshot: ClusterView) -> None:
        self.snapshot = snapshot

    def follow(self, old: Object | None, new: Object | None) -> bool:
        """An index that can take in a change to one object does so and returns True, and is then kept."""
        return False
