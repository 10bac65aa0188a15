"""Whether a node's CSI drivers can attach a pod's volumes on top of those that they have."""

from collections import defaultdict
from functools import cached_property, partial

from podspread.policies.errors import CannotPredict
from podspread.policies.kinds import Kind
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.scheduler.filters.catalog import Catalog, Fields, fields_of
from podspread.policies.scheduler.filters.gauge import Gauge
from podspread.policies.scheduler.filters.volumes.drivers import CSI_NODE, UNLIMITED, CsiNode
from podspread.policies.scheduler.filters.volumes.storage import (
    CLAIM,
    SUCCESSORS,
    VOLUME,
    Disk,
    Storage,
    claim_names,
)
from podspread.policies.scheduler.plugin import LastingFilter
from podspread.policies.scheduler.view import ClusterView

_LOWEST_LIMIT = 1  # A kubelet publishes a driver's limit only if it is above zero.


class _Source(Fields, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Fields, frozen=True):
    attacher: str
    node_name: str
    source: _Source = _Source()


class _Attachment(Fields, frozen=True):
    spec: _AttachmentSpec


ATTACHMENT = Kind(
    "storage.k8s.io/v1",
    "VolumeAttachment",
    "volumeattachments",
    namespaced=False,
    fields=fields_of(_Attachment),
)


class AttachLimits(LastingFilter):
    """If the input has no CSINodes, it assumes the lowest limit, and cannot predict where that refuses."""

    kinds = (CLAIM, VOLUME, CSI_NODE, ATTACHMENT)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self._storage = snapshot.index(Storage)
        self._csi_nodes = Catalog(snapshot, CSI_NODE, CsiNode)
        self._free: dict[str, Gauge] = {}
        self._mounted: dict[str, set[Disk]] = {}

    def placed(self, pod: Pod) -> None:
        if claim_names(pod) or pod.volumes.in_tree:
            self._expire(pod.node)

    removed = placed

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and not old:
            self._expire(new.name)

    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        if not claim_names(pod):
            return nodes
        self._refuse_migrated(pod, nodes)
        for driver, disks in self._disks_by_driver(pod).items():
            if not (nodes := self._with_slots(driver, disks, nodes)):
                self._csi_nodes.require_known(
                    f"the move depends on how many {driver} volumes a node can attach"
                )
        return nodes

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        for driver, disks in self._disks_by_driver(pod).items():
            if not (nodes := self._with_slots(driver, disks, nodes)):
                return f"cannot attach more {driver} volumes"
        return super().explain(pod, nodes)

    def _expire(self, name: str) -> None:
        self._mounted.pop(name, None)
        for gauge in self._free.values():
            gauge.expire(name)

    def _refuse_migrated(self, pod: Pod, nodes: NodeSet) -> None:
        """On a node with a CSINode, the scheduler rewrites an in-tree volume by its cloud's own rules."""
        for claim in claim_names(pod):
            volume = self._storage.bound_volume(pod, claim)
            if in_tree := volume.spec.in_tree:
                cause = f"PersistentVolume {volume.metadata.name} is of the in-tree type {in_tree}"
                if not self.snapshot.knows(CSI_NODE) or any(self._csi_nodes.get(node.name) for node in nodes):
                    raise CannotPredict(f"{cause}, whose migration to a CSINode's driver is not simulated")

    def _disks_by_driver(self, pod: Pod) -> dict[str, set[Disk]]:
        found = defaultdict(set)
        for disk in self._storage.disks(pod):
            found[disk.driver].add(disk)
        return dict(sorted(found.items()))

    def _with_slots(self, driver: str, disks: set[Disk], nodes: NodeSet) -> NodeSet:
        def shares_enough(node: Node) -> bool:
            new = len(disks - self._mounted_on(node))
            return new == 0 or (new < len(disks) and new <= self._free_slots(driver, node))

        if driver not in self._free:
            self._free[driver] = Gauge(partial(self._free_slots, driver))
        roomy = self._free[driver].at_least(len(disks), nodes)
        return roomy | (nodes - roomy).where(shares_enough)

    def _free_slots(self, driver: str, node: Node) -> int:
        if (limit := self._limit(driver, node)) == UNLIMITED:
            return limit
        for pod in self.snapshot.pods.on(node.name):
            if driver in map(SUCCESSORS.get, pod.volumes.in_tree):
                raise CannotPredict(
                    f"pod {pod.namespace}/{pod.name} on {node.name} has inline disks, "
                    f"whose share of the {driver} limit is not simulated"
                )
        disks = self._mounted_on(node) | self._attached.get(node.name, set())
        return limit - sum(disk.driver == driver for disk in disks)

    def _limit(self, driver: str, node: Node) -> int:
        if not self.snapshot.knows(CSI_NODE):
            return _LOWEST_LIMIT
        drivers = (self._csi_nodes.get(node.name) or CsiNode()).spec.drivers
        return next((each.allocatable.count for each in drivers if each.name == driver), UNLIMITED)

    def _mounted_on(self, node: Node) -> set[Disk]:
        if node.name not in self._mounted:
            users = filter(claim_names, self.snapshot.pods.on(node.name))
            self._mounted[node.name] = {disk for pod in users for disk in self._storage.disks(pod)}
        return self._mounted[node.name]

    @cached_property
    def _attached(self) -> dict[str, set[Disk]]:
        """By node. An attachment keeps its slot for a while after the last pod has left."""
        found = defaultdict(set)
        attachments = Catalog(self.snapshot, ATTACHMENT, _Attachment)
        attachments.require_listed("the move depends on how many volumes a node has attached")
        for each in attachments:
            volume = self._storage.volumes.get(each.spec.source.persistent_volume_name)
            if volume and volume.spec.csi:
                found[each.spec.node_name].add(Disk(each.spec.attacher, volume.spec.csi.volume_handle))
        return dict(found)
