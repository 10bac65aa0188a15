"""Extended resources, such as `example.com/gpu`, that a DeviceClass provides.

On a node that has none of the resource in `status.allocatable`, the scheduler creates a claim for the pod
instead. So the same pod may need devices on one node, and a device plugin's resource on another.
"""

from functools import cached_property

from podspread.policies.errors import CannotPredict
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.scheduler.filters.catalog import Catalog
from podspread.policies.scheduler.filters.devices import api
from podspread.policies.scheduler.filters.devices.claims import Claim
from podspread.policies.scheduler.view import ClusterView

_IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"  # Every class provides a resource of this name.


class ExtendedResources:
    def __init__(self, snapshot: ClusterView) -> None:
        self._snapshot = snapshot
        self._classes = Catalog(snapshot, api.CLASS, api.DeviceClass)
        self._lacking: dict[str, NodeSet] = {}

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and not (old and old.allocatable == new.allocatable):
            self._lacking.clear()

    def from_devices(self, pod: Pod, resource: str, nodes: NodeSet) -> NodeSet:
        """The nodes on which the pod gets the resource from devices, or may. It never raises."""
        try:
            if not self._class_of(pod, resource):
                return nodes.none()
        except CannotPredict:
            pass  # `claims` raises it again, if these nodes pass the other filters.
        if resource not in self._lacking:
            everywhere = self._snapshot.real_nodes
            self._lacking[resource] = everywhere.where(lambda it: not it.allocatable.get(resource))
        return nodes & self._lacking[resource]

    def claims(self, pod: Pod, nodes: NodeSet) -> list[tuple[NodeSet, Claim]]:
        """Splits the nodes by the claim that the scheduler would create there. It may have no requests."""
        groups: list[tuple[NodeSet, tuple[api.Request, ...]]] = [(nodes, ())] if nodes else []
        for resource, count in pod.spec.requests.items():
            if "/" in resource and (backed := self.from_devices(pod, resource, nodes)):
                request = api.Request(resource, api.ExactRequest(self._class_of(pod, resource), count=count))
                inside = [(group & backed, (*requests, request)) for group, requests in groups]
                outside = [(group - backed, requests) for group, requests in groups]
                groups = [(group, requests) for group, requests in (*outside, *inside) if group]
        return [(group, Claim("", api.ClaimSpec(api.Requests(requests)))) for group, requests in groups]

    def claims_to_come(self, pod: Pod) -> list[Claim]:
        """For a pod that a simulation has placed. One that the scheduler has placed has its claim already."""
        if any(each.extended and each.claim for each in pod.device_claims):
            return []
        return [claim for _, claim in self.claims(pod, self._snapshot.nodes.named([pod.node]))]

    def _class_of(self, pod: Pod, resource: str) -> str:
        """The name of the class that provides the resource, or "". Raises CannotPredict."""
        if resource.startswith(_IMPLICIT_PREFIX) or any(each.extended for each in pod.device_claims):
            self._classes.require_known(f"the pod may get {resource} from a DeviceClass")
        return self._by_resource.get(resource, "")

    @cached_property
    def _by_resource(self) -> dict[str, str]:
        """Of classes that name the same resource, the newest provides it; then the first by name."""
        classes = sorted(self._classes, key=lambda each: each.metadata.name, reverse=True)
        classes.sort(key=lambda each: each.metadata.creation_timestamp)
        return {
            resource: each.metadata.name
            for each in classes
            for resource in (each.spec.extended_resource_name, _IMPLICIT_PREFIX + each.metadata.name)
        }
