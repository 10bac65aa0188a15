"""Whether a node has the devices that a pod claims, as pods take and free them."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import chain, combinations

from podspread.policies.errors import CannotPredict
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.scheduler.filters.catalog import Catalog, Unschedulable
from podspread.policies.scheduler.filters.devices import api
from podspread.policies.scheduler.filters.devices.api import DeviceId
from podspread.policies.scheduler.filters.devices.claims import Claim, Claims, Demand
from podspread.policies.scheduler.filters.devices.extended import ExtendedResources
from podspread.policies.scheduler.filters.devices.inventory import Inventory, Selection
from podspread.policies.scheduler.filters.devices.taints import DeviceTaints
from podspread.policies.scheduler.plugin import LastingFilter, same_labels
from podspread.policies.scheduler.view import ClusterView

_MOST_SELECTOR_LISTS = 8  # Every subset of a pod's is tried.
_Request = tuple[set[DeviceId], int]  # The devices that would do, and how many of them are needed.


class Devices(LastingFilter):
    """The scheduler chooses which devices a placed pod gets, so this filter assumes the worst choice."""

    kinds = (api.SLICE, api.CLASS, api.CLAIM, api.TEMPLATE, api.TAINT_RULE)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self._claims = Claims(snapshot)
        self._extended = ExtendedResources(snapshot)
        self._taints = DeviceTaints(snapshot)
        self._has_classes = next(snapshot.all(api.CLASS), None) is not None
        self._claimants: dict[tuple[str, str], Pod] = {}
        self._users: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)  # Claim, pod, node.
        self._arrivals: Counter[tuple[str, str, str]] = Counter()  # Of a claim's user; below 0, it has left.
        for pod in snapshot.placed_pods():
            if pod.device_claims or self._has_classes:
                self.placed(pod)
        self._arrivals.clear()

    def placed(self, pod: Pod) -> None:
        if not self._may_hold_devices(pod):
            return
        self._claimants[pod.namespace, pod.name] = pod
        for claim in _claim_names(pod):
            self._users[pod.namespace, claim][pod.name] = pod.node
            self._arrivals[pod.namespace, claim, pod.name] += 1

    def removed(self, pod: Pod) -> None:
        if not self._may_hold_devices(pod):
            return
        del self._claimants[pod.namespace, pod.name]
        for claim in _claim_names(pod):
            del self._users[pod.namespace, claim][pod.name]
            self._arrivals[pod.namespace, claim, pod.name] -= 1

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        self._extended.node_changed(old, new)
        self._arrivals.clear()  # A claim keeps its devices, although its user's node has gone.
        if not same_labels(old, new):
            vars(self).pop("_inventory", None)

    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        if not (pod.device_claims or _has_extended_resources(pod)):
            return nodes
        passed = nodes.none()
        with suppress(Unschedulable):
            for group, demand in self._demands(pod, nodes):
                passed |= self._with_free_devices(pod, demand, group) if demand else group
        return passed

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        try:
            demands = [demand for _, demand in self._demands(pod, nodes)]
        except Unschedulable as refusal:
            return str(refusal)
        if not demands:
            return "cannot reach the devices that the pod's resource claims hold"
        short = f"has too few free devices for the pod's resource claims, which ask for {demands[0].total()}"
        for criteria in demands[0]:
            for device, taint in self._inventory.select(criteria).tainted:
                if device.nodes & nodes:
                    return f"{short}; device {device.id.name} there has the taint {taint.key}:{taint.effect}"
        return short

    def _may_hold_devices(self, pod: Pod) -> bool:
        return bool(pod.device_claims) or (self._has_classes and _has_extended_resources(pod))

    def _demands(self, pod: Pod, nodes: NodeSet) -> Iterator[tuple[NodeSet, Demand]]:
        """Groups of nodes, each with the devices that the pod would need there."""
        nodes, demand = self._resolve_claims(pod, nodes)
        for group, claim in self._extended.claims(pod, nodes):
            yield group, demand + self._claims.demand(claim)

    def _resolve_claims(self, pod: Pod, nodes: NodeSet) -> tuple[NodeSet, Demand]:
        """The nodes that the pod's allocated claims allow, and what its other claims ask for."""
        waiting = []
        for claim in self._claims.of(pod):
            if claim.allocation:
                self._taints.check_allocation(claim.name, claim.allocation)
                nodes = nodes.allowed_by(claim.allocation.node_selector)
            elif users := self._users.get((pod.namespace, claim.name)):
                nodes = nodes.named([users[min(users)]])  # It gets its devices where its first user is.
            else:
                waiting.append(claim)
        return nodes, sum(map(self._claims.demand, waiting if nodes else ()), Demand())

    def _with_free_devices(self, pod: Pod, demand: Demand, nodes: NodeSet) -> NodeSet:
        if len(demand) > _MOST_SELECTOR_LISTS:
            raise CannotPredict(
                f"the pod asks for more than {_MOST_SELECTOR_LISTS} different kinds of device"
            )
        selections = [self._inventory.select(criteria) for criteria in demand]
        self._check_predictable(pod, selections, nodes)
        for selection in selections:
            nodes &= selection.nodes
        competing = self._competing_requests(pod)
        shared = any(selection.shared for selection in selections)

        def has_devices(node: Node) -> bool:
            against = list(chain(*competing.values())) if shared else competing.get(node.name, [])
            return _can_allocate(list(self._requests_on(demand, node.name, pod)), against)

        return nodes.where(has_devices)

    def _check_predictable(self, pod: Pod, selections: list[Selection], nodes: NodeSet) -> None:
        """One device that a selector fails on leaves the pod Pending, wherever the scheduler meets it."""
        visited = nodes | self.snapshot.nodes.usable_by(pod.spec)
        for published in chain(*(selection.unpredictable for selection in selections)):
            available = published.device.allow_multiple_allocations or self._is_free(published.id, pod)
            if available and published.nodes & visited:
                raise CannotPredict(published.unpredictable)

    def _requests_on(self, demand: Demand, node: str, incoming: Pod) -> Iterator[_Request]:
        for criteria, count in demand.items():
            selected = self._inventory.select(criteria).on(node)
            yield {each for each in selected if self._is_free(each, incoming)}, count

    def _competing_requests(self, incoming: Pod) -> dict[str, list[_Request]]:
        """By node, what placed pods will take beyond what the API shows as allocated."""
        competing: defaultdict[str, list[_Request]] = defaultdict(list)
        for pod in self._claimants.values():
            for claim in (*self._claims.unallocated(pod), *self._extended.claims_to_come(pod)):
                if not claim.name or pod.name == min(self._users[pod.namespace, claim.name]):
                    competing[pod.node] += self._requests_on(
                        self._demand_of_placed_pod(pod, claim), pod.node, incoming
                    )
        return competing

    def _demand_of_placed_pod(self, pod: Pod, claim: Claim) -> Demand:
        try:
            return self._claims.demand(claim)
        except Unschedulable:
            return Demand()
        except CannotPredict as error:
            raise CannotPredict(f"pod {pod.namespace}/{pod.name} waits for devices, and {error}") from None

    def _is_free(self, device: DeviceId, incoming: Pod) -> bool:
        """A claim gives its devices back once the last pod that it is reserved for has left."""
        if (claim := self._claims.holders.get(device)) is None:
            return True
        namespace, name, users = claim.metadata.namespace, claim.metadata.name, claim.status.reserved_for
        if not users or self._users.get((namespace, name)):
            return False
        own = (each.claim for each in incoming.device_claims if not each.extended)
        reused = namespace == incoming.namespace and name in own
        return not reused and all(self._arrivals[namespace, name, user.name] < 0 for user in users)

    @cached_property
    def _inventory(self) -> Inventory:
        slices = Catalog(self.snapshot, api.SLICE, api.Slice)
        slices.require_known("the move depends on which devices the nodes have")
        return Inventory(slices, self.snapshot.real_nodes, self._taints)


def _has_extended_resources(pod: Pod) -> bool:
    return "/" in "".join(pod.spec.requests)


def _claim_names(pod: Pod) -> set[str]:
    return {each.claim for each in pod.device_claims if each.claim}


def _can_allocate(requests: list[_Request], competing: list[_Request]) -> bool:
    """Hall's condition: every subset of the requests has enough devices, whichever the other pods take."""
    for size in range(1, len(requests) + 1):
        for group in combinations(requests, size):
            devices = set[DeviceId]().union(*(each for each, _ in group))
            lost = sum(min(count, len(theirs & devices)) for theirs, count in competing)
            if len(devices) - lost < sum(count for _, count in group):
                return False
    return True
