"""The protocol of a filter plugin: one of the scheduler's reasons to refuse a node."""

from abc import ABC, abstractmethod
from importlib.metadata import entry_points
from typing import ClassVar

from podspread.policies.errors import InputError
from podspread.policies.kinds import Kind
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.model.decoding.kept_fields import store_whole
from podspread.policies.scheduler.view import ClusterView

ENTRY_POINT_GROUP = "podspread.filters"


class Filter(ABC):
    """Narrows the nodes that a pod may run on, and may keep state to do so quickly.

    The snapshot creates an instance on first use, and a new one after a change to a node or to an object
    of one of `kinds`. In between, it reports every pod that arrives on a node or leaves one.
    A fork is reverted by reporting the opposite changes in reverse order, so `placed` and `removed`
    must undo each other exactly. Both should cost in proportion to the pod, not to the cluster.
    """

    kinds: ClassVar[tuple[Kind, ...]] = ()
    """The kinds that the filter reads besides nodes and pods. podspread lists, watches and dumps them."""

    def __init__(self, snapshot: ClusterView) -> None:
        self.snapshot = snapshot

    def placed(self, pod: Pod) -> None:  # noqa: B027 (a filter without state needs neither)
        """The pod is now on `pod.node`. The snapshot shows it already."""

    def removed(self, pod: Pod) -> None:  # noqa: B027
        """The pod has left `pod.node`. The snapshot no longer shows it."""

    @abstractmethod
    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        """Which of `nodes` (at least one) the pod may run on. Raises CannotPredict rather than guess."""

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        """Why none of `nodes` passed, as the end of a sentence that starts with a place: "zone c ..."."""
        return f"is ruled out by the {type(self).__name__} filter"


class LastingFilter(Filter):
    """A built-in filter that outlasts a change to a node, as making it anew would read the whole cluster.

    If the node comes, goes or changes its labels, its pods are `removed` before that and `placed` after it.
    """

    reads_status: ClassVar[bool] = True
    """False: it is not told of a pod that changes only in status, such as by starting to terminate."""

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        """Called last, and never within a fork. NodeSets made before the change remain usable."""


def same_labels(old: Node | None, new: Node | None) -> bool:
    """Whether the node neither came, nor went, nor changed its labels."""
    return bool(old and new and old.labels == new.labels)


def installed_filters() -> list[type[Filter]]:
    """The plugins that other distributions offer."""
    found = []
    for entry in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda entry: entry.name):
        try:
            plugin = entry.load()
        except Exception as error:
            raise InputError(
                f"the filter plugin {entry.name} ({entry.value}) does not load: {error}"
            ) from error
        found.append(checked(plugin, name=f"{entry.name} ({entry.value})"))
    return found


def checked(plugin: object, *, name: str = "") -> type[Filter]:
    if not (isinstance(plugin, type) and issubclass(plugin, Filter)):
        raise InputError(f"the filter plugin {name or repr(plugin)} is not a subclass of Filter")
    store_whole(plugin.kinds)
    return plugin
