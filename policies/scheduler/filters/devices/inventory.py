"""The devices that ResourceSlices publish, and which of them a list of selectors picks."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from podspread.policies.errors import CannotPredict
from podspread.policies.model import NodeSet, Taint, Toleration
from podspread.policies.scheduler.filters.devices import api
from podspread.policies.scheduler.filters.devices.api import DeviceId
from podspread.policies.scheduler.filters.devices.taints import DeviceTaints


class Criteria(NamedTuple):
    """What a request demands of a device: the CEL selectors to pass, and the taints that it may have."""

    expressions: tuple[str, ...]
    tolerations: tuple[Toleration, ...]


class PublishedDevice(NamedTuple):
    """A device, and the nodes that can use it. `unpredictable` says why it cannot be simulated, if so."""

    id: DeviceId
    device: api.Device
    nodes: NodeSet
    unpredictable: str


class Selection:
    """The devices that pass some selectors, and those for which that is unknown."""

    def __init__(self, nodes: NodeSet) -> None:
        self.nodes = nodes.none()  # Those that can use any of the devices.
        self.shared: dict[DeviceId, NodeSet] = {}  # The devices that several nodes can use.
        self.unpredictable: list[PublishedDevice] = []
        self.tainted: list[tuple[PublishedDevice, Taint]] = []  # They pass, but a taint rules them out.
        self._local: defaultdict[str, set[DeviceId]] = defaultdict(set)

    def add(self, published: PublishedDevice) -> None:
        self.nodes |= published.nodes
        if len(published.nodes) == 1:
            self._local[next(iter(published.nodes)).name].add(published.id)
        else:
            self.shared[published.id] = published.nodes

    def on(self, node: str) -> set[DeviceId]:
        return {each for each, nodes in self.shared.items() if node in nodes}.union(self._local.get(node, ()))


class Inventory:
    def __init__(self, slices: Iterable[api.Slice], nodes: NodeSet, taints: DeviceTaints) -> None:
        pools: defaultdict[tuple[str, str], list[api.SliceSpec]] = defaultdict(list)
        for each in slices:
            if each.api_version != api.VERSION:
                raise CannotPredict(f"ResourceSlices are read as {api.VERSION}, not as {each.api_version}")
            pools[each.spec.driver, each.spec.pool.name].append(each.spec)
        self._nodes, self._taints = nodes, taints
        self._published_devices = [
            published for pool in pools.values() for published in _published_devices(_newest(pool), nodes)
        ]
        self._selections: dict[Criteria, Selection] = {}

    def select(self, criteria: Criteria) -> Selection:
        if criteria not in self._selections:
            selection = Selection(self._nodes)
            for published in self._published_devices:
                try:
                    self._sort_into(selection, published, criteria)
                except CannotPredict as error:
                    selection.unpredictable.append(published._replace(unpredictable=str(error)))
            self._selections[criteria] = selection
        return self._selections[criteria]

    def _sort_into(self, selection: Selection, published: PublishedDevice, criteria: Criteria) -> None:
        for expression in criteria.expressions:
            from podspread.policies.scheduler.filters.devices.expressions import selects

            if not selects(expression, published.id.driver, published.device):
                return
        if taint := self._taints.untolerated(published.id, criteria.tolerations):
            selection.tainted.append((published, taint))
        elif published.unpredictable:
            raise CannotPredict(published.unpredictable)
        else:
            selection.add(published)


def _newest(pool: list[api.SliceSpec]) -> list[api.SliceSpec]:
    generation = max(each.pool.generation for each in pool)
    return [each for each in pool if each.pool.generation == generation]


def _published_devices(pool: list[api.SliceSpec], nodes: NodeSet) -> Iterator[PublishedDevice]:
    problem = _pool_problem(pool)
    for each in pool:
        for device in each.devices:
            place = device if each.per_device_node_selection else each
            identity = DeviceId(each.driver, each.pool.name, device.name)
            yield PublishedDevice(
                identity, device, _reachable_nodes(place, nodes), problem or _unmodelled(device, each)
            )


def _reachable_nodes(place: api.SliceSpec | api.Device, nodes: NodeSet) -> NodeSet:
    if place.node_selector is not None:
        return nodes.allowed_by(place.node_selector)
    return nodes if place.all_nodes else nodes.named([place.node_name])


def _pool_problem(pool: list[api.SliceSpec]) -> str:
    """Why the pool is incomplete or invalid, if so. Kubernetes versions treat such a pool differently."""
    name, expected = f"{pool[0].driver}/{pool[0].pool.name}", pool[0].pool.resource_slice_count
    devices = [device.name for each in pool for device in each.devices]
    if len(pool) != expected:
        return f"device pool {name} has {len(pool)} of its {expected} ResourceSlices"
    return f"device pool {name} lists a device twice" if len(set(devices)) < len(devices) else ""


def _unmodelled(device: api.Device, spec: api.SliceSpec) -> str:
    features = {
        "nodeAllocatableResources": device.node_allocatable_resources,
        "nodeAllocatableResourceMappings": device.node_allocatable_resource_mappings,
        "skipNodeOperations": spec.skip_node_operations,
        "consumesCounters": device.consumes_counters,
        "allowMultipleAllocations": device.allow_multiple_allocations,
        "bindingConditions": device.binding_conditions,
    }
    used = (name for name, value in features.items() if value)
    return next((f"device {device.name} sets {name}, which is not simulated" for name in used), "")
