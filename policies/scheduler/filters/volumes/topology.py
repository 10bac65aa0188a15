"""Whether a node can reach the volumes that a pod's claims are bound to."""

from contextlib import suppress
from typing import Any

from podspread.policies.errors import CannotPredict
from podspread.policies.model import NodeSet, Pod
from podspread.policies.scheduler.filters.catalog import Unschedulable
from podspread.policies.scheduler.filters.volumes.storage import (
    CLAIM,
    VOLUME,
    ZONE_LABELS,
    Storage,
    Volume,
    claim_names,
)
from podspread.policies.scheduler.plugin import LastingFilter
from podspread.policies.scheduler.view import ClusterView


class VolumeTopology(LastingFilter):
    kinds = (CLAIM, VOLUME)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self._storage = snapshot.index(Storage)

    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        nodes, unpredictable = self.may_reach(pod, nodes)
        if unpredictable and nodes:  # It matters only if the other volumes leave a node.
            raise unpredictable
        return nodes

    def may_reach(self, pod: Pod, nodes: NodeSet) -> tuple[NodeSet, CannotPredict | None]:
        """The nodes that no volume is known to rule out, and why some volume cannot be judged."""
        unpredictable = None
        if pod.volumes.in_tree:
            unpredictable = CannotPredict(
                f"the pod has an inline {pod.volumes.in_tree[0]} volume, which is not simulated"
            )
        for claim in claim_names(pod):
            try:
                nodes = _reaching(self._storage.bound_volume(pod, claim), nodes)
            except Unschedulable:
                return nodes.none(), None
            except CannotPredict as error:
                unpredictable = error
        return nodes, unpredictable

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        for claim in claim_names(pod):
            try:
                nodes = _reaching(self._storage.bound_volume(pod, claim), nodes)
            except Unschedulable as refusal:
                return str(refusal)
            except CannotPredict:
                continue
            if not nodes:
                break
        return f"cannot reach the volume of PersistentVolumeClaim {claim}"

    def reaching_claims(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        """The nodes that the pod's bound volumes do not rule out. Ephemeral ones are made anew."""
        for claim in pod.volumes.claims:
            with suppress(Unschedulable, CannotPredict):  # `narrow` reports these.
                nodes = _reaching(self._storage.bound_volume(pod, claim), nodes)
        return nodes

    def unread(self, pod: Pod) -> str | None:
        """A claim or volume that must exist, as this pod runs with it, but is not in the snapshot."""
        for name in pod.volumes.claims:
            if not (claim := self._storage.claims.get(name, pod.namespace)):
                return f"{CLAIM.name} {pod.namespace}/{name}"
            if claim.spec.volume_name and not self._storage.volumes.get(claim.spec.volume_name):
                return f"{VOLUME.name} {claim.spec.volume_name}"
        return None


def _reaching(volume: Volume, nodes: NodeSet) -> NodeSet:
    return _in_zones(volume, _with_labels(volume.spec.node_affinity.required, nodes))


def _with_labels(selector: dict[str, Any] | None, nodes: NodeSet) -> NodeSet:
    """The scheduler shows a volume's node affinity the labels alone, so `matchFields` always holds."""
    match selector:
        case {"nodeSelectorTerms": list(terms)} if all(isinstance(term, dict) for term in terms):
            if any(term.get("matchFields") and not term.get("matchExpressions") for term in terms):
                return nodes
            selector = {"nodeSelectorTerms": [term | {"matchFields": []} for term in terms]}
    return nodes.allowed_by(selector)


def _in_zones(volume: Volume, nodes: NodeSet) -> NodeSet:
    if ZONE_LABELS.keys().isdisjoint(volume.metadata.labels):
        return nodes
    passed, unlabelled = nodes, nodes
    for key, successor in ZONE_LABELS.items():
        unlabelled -= nodes.labelled(key)
        zones = volume.metadata.labels.get(key, "").split("__")
        if all(zones):  # The scheduler skips a label with an empty item.
            passed &= nodes.labelled(key, zones) | (nodes - nodes.labelled(key)).labelled(successor, zones)
    return passed | unlabelled
