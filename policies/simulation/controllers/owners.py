"""Which lost pods get a replacement that could run at all, before any question of where."""

from collections.abc import Iterator
from contextlib import suppress

from podspread.policies.errors import CannotPredict
from podspread.policies.model import NodeSet, Pod
from podspread.policies.model.decoding.decode import read_template
from podspread.policies.scheduler.filters.volumes import VolumeTopology
from podspread.policies.scheduler.filters.volumes.storage import Storage
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation import stuck
from podspread.policies.simulation.controllers.waiting_owners import may_wait, waits
from podspread.policies.simulation.node_controller import NodeController
from podspread.policies.simulation.replicas import Replica, Variant
from podspread.policies.simulation.shared_node_sets import SharedNodeSets
from podspread.policies.simulation.stuck import Stuck


def never_replaced(pod: Pod, snapshot: Snapshot) -> Stuck | None:
    """Why no other node gets a pod in its place, even once it is deleted."""
    if pod.controller is None:
        return stuck.NO_OWNER
    with suppress(CannotPredict):  # Simulating the replacement reports it.
        owner = snapshot.owner(pod.controller)
        if owner and b'"nodeName"' in owner.template and read_template(owner.template).node:
            return stuck.NAMES_ITS_NODE
    return None


class Owners:
    """`controller` is None if lost nodes are removed, and their pods with them."""

    def __init__(self, snapshot: Snapshot, controller: NodeController | None) -> None:
        self._snapshot, self._controller = snapshot, controller
        self._storage = snapshot.index(Storage)
        self._lasting: dict[Variant, Stuck | None] = {}
        self._reach: dict[Replica, NodeSet] = {}
        self._shared = SharedNodeSets()
        self.unsure: set[Variant] = set()  # Those that `obstacle` has passed, although their owner may wait.

    def obstacle(self, replica: Replica, left: NodeSet, halted: NodeSet) -> Stuck | None:
        """Of several obstacles, the one that would remain once the Node is deleted."""
        pod, variant = replica.pod, replica.variant
        if variant.workload.is_daemon:
            return stuck.BELONGS_TO_ITS_NODE
        if pod.volumes.claims and left and not left & self._may_reach_volumes(replica):
            return stuck.volume_lost(pod)
        if variant not in self._lasting:
            self._lasting[variant] = self._in_any_loss(pod)
            if self._controller and pod.controller and may_wait(pod.controller, self._snapshot):
                self.unsure.add(variant)
        return self._lasting[variant] or (stuck.EVICTIONS_HALTED if halted and pod.node in halted else None)

    def _in_any_loss(self, pod: Pod) -> Stuck | None:
        if (obstacle := never_replaced(pod, self._snapshot)) or self._controller is None:
            return obstacle
        if self._controller.never_evicts(pod.spec):
            return stuck.TOLERATES_LOSS
        if pod.controller and (waiting := waits(pod.controller, self._snapshot)):
            return waiting
        return stuck.VOLUME_ATTACHED if any(self._exclusive_disks(pod)) else None

    def _may_reach_volumes(self, replica: Replica) -> NodeSet:
        if replica not in self._reach:
            volumes, nodes = self._snapshot.filter(VolumeTopology), self._snapshot.nodes
            with suppress(CannotPredict):
                if not volumes.unread(replica.pod):
                    nodes, _ = volumes.may_reach(replica.pod, nodes)
            self._reach[replica] = self._shared[nodes]
        return self._reach[replica]

    def _exclusive_disks(self, pod: Pod) -> Iterator[str]:
        """The claims that are attached to one node at a time. Only the old pod's removal detaches them."""
        for name in pod.volumes.claims:
            with suppress(CannotPredict):
                claim = self._storage.claims.get(name, pod.namespace)
                volume = self._storage.volumes.get(claim.spec.volume_name) if claim else None
                if claim and volume and volume.disk and all("Once" in it for it in claim.spec.access_modes):
                    yield name
