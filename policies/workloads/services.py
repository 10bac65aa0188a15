"""The cluster's Services, and which of them select a pod.

Where `snapshot.knows(kinds.SERVICE)` is false, these find nothing, which does not mean that there is nothing.
"""

import re
from collections import defaultdict

import msgspec

from podspread.policies import kinds
from podspread.policies.errors import CannotPredict
from podspread.policies.model import Extra, Labels, Object, Pod, Selector
from podspread.policies.model.selector_index import SelectorIndex
from podspread.policies.scheduler.view import ClusterView, Index

_METRICS = re.compile(r"\b(metrics|exporter)$")


class ServicePort(msgspec.Struct, frozen=True, rename="camel", gc=False):
    port: int = 0
    name: str = ""
    protocol: str = "TCP"
    target_port: int | str | None = None  # None stands for `port`.


class Service(msgspec.Struct, frozen=True, kw_only=True, cache_hash=True, gc=False):
    namespace: str
    name: str
    type: str
    selector: Selector | None  # None if Kubernetes keeps no endpoints for it.
    ports: tuple[ServicePort, ...]
    internal_traffic_policy: str
    external_traffic_policy: str
    publish_not_ready_addresses: bool

    @property
    def is_for_metrics(self) -> bool:
        """Whether its name, or those of all its ports, say that it is only scraped."""
        ports = [bool(_METRICS.search(each.name)) for each in self.ports]
        return all(ports) if any(ports) else bool(_METRICS.search(self.name))

    def __str__(self) -> str:
        return f"Service {self.namespace}/{self.name}"


def services_of(pod: Pod, snapshot: ClusterView) -> list[Service]:
    """The Services that select the pod, in the order of their names. Raises CannotPredict."""
    return snapshot.index(_Services).selecting(pod.namespace, pod.labels)


def service_named(namespace: str, name: str, snapshot: ClusterView) -> Service | None:
    return snapshot.index(_Services).by_name.get((namespace, name))


class _Spec(msgspec.Struct, rename="camel"):
    type: str = "ClusterIP"
    selector: dict[str, str] = {}
    ports: tuple[ServicePort, ...] = ()
    internal_traffic_policy: str = "Cluster"
    external_traffic_policy: str = "Cluster"
    publish_not_ready_addresses: bool = False


class _Written(msgspec.Struct):
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _Services(Index):
    """A change to one Service costs as much as that Service."""

    kinds = (kinds.SERVICE,)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self.by_name: dict[tuple[str, str], Service] = {}
        self._by_namespace: defaultdict[str, SelectorIndex[Service]] = defaultdict(SelectorIndex)
        self._unreadable: dict[str, dict[str, str]] = {}  # The error, by namespace and name.
        for each in snapshot.stored(kinds.SERVICE):
            self.follow(None, each)

    def selecting(self, namespace: str, labels: Labels) -> list[Service]:
        for name, error in self._unreadable.get(namespace, {}).items():
            raise CannotPredict(f"Service {name} is unreadable: {error}")
        found = self._by_namespace.get(namespace)
        return sorted(found.matching(labels), key=lambda each: each.name) if found else []

    def follow(self, old: Object | None, new: Object | None) -> bool:
        if isinstance(old, Extra):
            self._remove(old.namespace or "default", old.name)
        if isinstance(new, Extra):
            self._add(new.namespace or "default", new.name, new.json)
        return True

    def _remove(self, namespace: str, name: str) -> None:
        self._unreadable.get(namespace, {}).pop(name, None)
        if (service := self.by_name.pop((namespace, name), None)) and service.selector is not None:
            self._by_namespace[namespace].remove(service)

    def _add(self, namespace: str, name: str, json: bytes) -> None:
        self._remove(namespace, name)
        try:
            spec = msgspec.json.decode(json, type=_Written).spec
        except msgspec.ValidationError as error:
            self._unreadable.setdefault(namespace, {})[name] = str(error)
            return
        service = self.by_name[namespace, name] = Service(
            namespace=namespace,
            name=name,
            type=spec.type,
            selector=Selector.of(spec.selector) if spec.selector and spec.type != "ExternalName" else None,
            ports=spec.ports,
            internal_traffic_policy=spec.internal_traffic_policy,
            external_traffic_policy=spec.external_traffic_policy,
            publish_not_ready_addresses=spec.publish_not_ready_addresses,
        )
        if service.selector is not None:
            self._by_namespace[namespace].add(service, service.selector)
