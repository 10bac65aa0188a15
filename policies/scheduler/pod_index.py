"""A cluster's pods, found by name, node, controller or label without a scan."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, TypeVar

from podspread.policies.model import OwnerRef, Pod, Selector
from podspread.policies.model.selectors import narrowest

_Key = TypeVar("_Key")
_Named = dict[str, Pod]
_FEW = 64  # Testing so many pods is not worth the memory of indexing another key.


class PodIndex:
    """Its methods return live views. Copy one before placing or removing pods while iterating."""

    def __init__(self) -> None:
        self._by_name: defaultdict[str, _Named] = defaultdict(dict)
        self._by_node: defaultdict[str, list[Pod]] = defaultdict(list)
        self._pending: dict[tuple[str, str], Pod] = {}
        self._terminating: defaultdict[str, _Named] = defaultdict(dict)  # By namespace.
        self._by_controller: defaultdict[OwnerRef, _Named] | None = defaultdict(dict)  # None if forgotten.
        # Namespace, key, value. A key is indexed from the first time that a selector asks for it.
        self._by_label: dict[str, dict[str, dict[str, _Named]]] = {}
        # Key, value, and how many pods of each namespace have that label. Indexed on demand too.
        self._namespaces_by_label: dict[str, dict[str, Counter[str]]] = {}

    def __iter__(self) -> Iterator[Pod]:
        for pods in self._by_name.values():
            yield from pods.values()

    def get(self, namespace: str, name: str) -> Pod | None:
        pods = self._by_name.get(namespace)
        return pods.get(name) if pods else None

    def namespaces(self) -> Iterable[str]:
        return self._by_name.keys()

    def within(self, namespace: str) -> Iterable[Pod]:
        return self._by_name.get(namespace, {}).values()

    def namespaces_with(self, selector: Selector) -> Collection[str]:
        """Every namespace in which the selector matches a pod, and perhaps others."""
        return narrowest(selector, self._namespaces_by_value, self._by_name)

    def on(self, node: str) -> Sequence[Pod]:
        return self._by_node.get(node, ()) if node else list(self.pending())

    def node_names(self) -> Collection[str]:
        """Every node that a pod is bound to, whether or not it still exists."""
        return self._by_node.keys()

    def pending(self) -> Collection[Pod]:
        """The pods that have no node yet."""
        return self._pending.values()

    def terminating(self, namespace: str) -> Iterable[Pod]:
        return self._terminating.get(namespace, {}).values()

    def controllers(self) -> Iterator[OwnerRef]:
        return iter(self._controlled())

    def controlled_by(self, controller: OwnerRef) -> Collection[Pod]:
        pods = self._controlled().get(controller)
        return pods.values() if pods else ()

    def matching(self, namespace: str, selector: Selector | None) -> Iterator[Pod]:
        """The pods of the namespace that the selector matches: terminating and pending ones too."""
        if selector is None or namespace not in self._by_name:
            return iter(())
        # Workloads share labels such as their release's name, so the first requirement may narrow little.
        groups = [self._by_name[namespace]]
        for requirement in selector.requirements:
            if requirement.operator != "In":
                continue
            by_value = self._values_of(namespace, requirement.key)
            named = [by_value[value] for value in dict.fromkeys(requirement.values) if value in by_value]
            if len(selector.requirements) == 1:
                return chain.from_iterable(map(dict.values, named))
            if _size(groups := min(named, groups, key=_size)) <= _FEW:
                break
        return (pod for group in groups for pod in group.values() if selector.matches(pod.labels))

    def forget_indexes(self) -> None:
        """Frees those by controller and by label. Each is made anew when it is next asked for."""
        self._by_controller, self._by_label, self._namespaces_by_label = None, {}, {}

    def _controlled(self) -> dict[OwnerRef, _Named]:
        if self._by_controller is None:
            self._by_controller = defaultdict(dict)
            for pod in self:
                if pod.controller:
                    self._by_controller[pod.controller][pod.name] = pod
        return self._by_controller

    def _values_of(self, namespace: str, key: str) -> dict[str, _Named]:
        keys = self._by_label.setdefault(namespace, {})
        if key not in keys:
            by_value = keys[key] = {}
            for pod in self.within(namespace):
                if (value := pod.labels.get(key)) is not None:
                    by_value.setdefault(value, {})[pod.name] = pod
        return keys[key]

    def _namespaces_by_value(self, key: str) -> dict[str, Counter[str]]:
        if key not in self._namespaces_by_label:
            by_value = self._namespaces_by_label[key] = {}
            for pod in self:
                if (value := pod.labels.get(key)) is not None:
                    by_value.setdefault(value, Counter())[pod.namespace] += 1
        return self._namespaces_by_label[key]

    def _count_in_namespace(self, pod: Pod, step: int) -> None:
        for key in self._namespaces_by_label.keys() & pod.labels.keys():
            by_value, value = self._namespaces_by_label[key], pod.labels[key]
            namespaces = by_value.get(value) or by_value.setdefault(value, Counter())
            namespaces[pod.namespace] += step
            if not namespaces[pod.namespace]:
                _remove(by_value, value, pod.namespace)

    def _leave_node(self, pod: Pod) -> None:
        pods = self._by_node[pod.node]
        if pods[-1] is pod:  # As when a simulation is reverted. Comparing pods costs far more.
            pods.pop()
        else:
            pods.remove(pod)
        if not pods:
            del self._by_node[pod.node]

    def add(self, pod: Pod) -> None:
        self._by_name[pod.namespace][pod.name] = pod
        if pod.node:
            self._by_node[pod.node].append(pod)
        else:
            self._pending[pod.namespace, pod.name] = pod
        if pod.terminating:
            self._terminating[pod.namespace][pod.name] = pod
        if pod.controller and self._by_controller is not None:
            self._by_controller[pod.controller][pod.name] = pod
        if self._namespaces_by_label:
            self._count_in_namespace(pod, 1)
        if keys := self._by_label.get(pod.namespace):
            for key in keys.keys() & pod.labels.keys():
                keys[key].setdefault(pod.labels[key], {})[pod.name] = pod

    def discard(self, pod: Pod) -> None:
        if pod.node:
            self._leave_node(pod)
        else:
            del self._pending[pod.namespace, pod.name]
        if pod.terminating:
            _remove(self._terminating, pod.namespace, pod.name)
        if pod.controller and self._by_controller is not None:
            _remove(self._by_controller, pod.controller, pod.name)
        if self._namespaces_by_label:
            self._count_in_namespace(pod, -1)
        if keys := self._by_label.get(pod.namespace):
            for key in keys.keys() & pod.labels.keys():
                _remove(keys[key], pod.labels[key], pod.name)
        _remove(self._by_name, pod.namespace, pod.name)
        if pod.namespace not in self._by_name:
            self._by_label.pop(pod.namespace, None)


def _size(groups: list[_Named]) -> int:
    return sum(map(len, groups))


def _remove(index: dict[_Key, Any], key: _Key, name: str) -> None:
    del index[key][name]
    if not index[key]:
        del index[key]
