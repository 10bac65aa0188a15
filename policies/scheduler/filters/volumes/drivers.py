"""Whether a node has the CSI drivers of a pod's volumes. Only a driver that opts in is checked."""

from functools import cached_property

from podspread.policies.kinds import Kind
from podspread.policies.model import Node, NodeSet, Pod
from podspread.policies.scheduler.filters.catalog import Catalog, Fields, Metadata, fields_of
from podspread.policies.scheduler.filters.volumes.storage import CLAIM, VOLUME, Storage, claim_names
from podspread.policies.scheduler.plugin import LastingFilter
from podspread.policies.scheduler.view import ClusterView

UNLIMITED = 1 << 20


class _Allocatable(Fields, frozen=True):
    count: int = UNLIMITED


class _InstalledDriver(Fields, frozen=True):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _CsiNodeSpec(Fields, frozen=True):
    drivers: tuple[_InstalledDriver, ...] = ()


class CsiNode(Fields, frozen=True):
    metadata: Metadata = Metadata()
    spec: _CsiNodeSpec = _CsiNodeSpec()


class _CsiDriverSpec(Fields, frozen=True):
    prevent_pod_scheduling_if_missing: bool = False


class _CsiDriver(Fields, frozen=True):
    spec: _CsiDriverSpec = _CsiDriverSpec()


CSI_NODE = Kind("storage.k8s.io/v1", "CSINode", "csinodes", namespaced=False, fields=fields_of(CsiNode))
CSI_DRIVER = Kind(
    "storage.k8s.io/v1", "CSIDriver", "csidrivers", namespaced=False, fields=fields_of(_CsiDriver)
)


class VolumeDrivers(LastingFilter):
    kinds = (CLAIM, VOLUME, CSI_NODE, CSI_DRIVER)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self._storage = snapshot.index(Storage)
        self._drivers = Catalog(snapshot, CSI_DRIVER, _CsiDriver)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if not old:
            vars(self).pop("_installed", None)

    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        for driver in self._required_drivers(pod) if claim_names(pod) else ():
            if nodes - self._nodes_with(driver):
                self._drivers.require_listed(
                    f"the move depends on whether a node needs the CSI driver {driver}"
                )
            nodes &= self._nodes_with(driver)
        return nodes

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        driver = next(each for each in self._required_drivers(pod) if nodes - self._nodes_with(each))
        return f"does not have the CSI driver {driver}"

    def _required_drivers(self, pod: Pod) -> list[str]:
        names = {volume.spec.csi.driver for volume in self._storage.volumes_of(pod) if volume.spec.csi}
        if self.snapshot.why_unlisted(CSI_DRIVER):
            return sorted(names)  # Any of them may be required.
        drivers = ((name, self._drivers.get(name) or _CsiDriver()) for name in sorted(names))
        return [name for name, driver in drivers if driver.spec.prevent_pod_scheduling_if_missing]

    def _nodes_with(self, driver: str) -> NodeSet:
        return self._installed.get(driver, self.snapshot.nodes.none())

    @cached_property
    def _installed(self) -> dict[str, NodeSet]:
        csi_nodes = Catalog(self.snapshot, CSI_NODE, CsiNode)
        csi_nodes.require_known("the move depends on which nodes have the pod's CSI driver")
        names: dict[str, list[str]] = {}
        for csi_node in csi_nodes:
            for driver in csi_node.spec.drivers:
                names.setdefault(driver.name, []).append(csi_node.metadata.name)
        return {driver: self.snapshot.real_nodes.named(nodes) for driver, nodes in names.items()}
