"""PersistentVolumeClaims and PersistentVolumes, and how to find those of a pod."""

from collections.abc import Iterator
from typing import Any

import msgspec

from podspread.policies.errors import CannotPredict
from podspread.policies.kinds import Kind
from podspread.policies.model import Pod
from podspread.policies.scheduler.filters.catalog import Catalog, Fields, Metadata, Unschedulable, fields_of
from podspread.policies.scheduler.view import ClusterView, Index

# The scheduler counts a disk of an in-tree type against the CSI driver that has taken it over.
SUCCESSORS = {
    "awsElasticBlockStore": "ebs.csi.aws.com",
    "azureDisk": "disk.csi.azure.com",
    "cinder": "cinder.csi.openstack.org",
    "gcePersistentDisk": "pd.csi.storage.gke.io",
    "portworxVolume": "pxd.portworx.com",
    "vsphereVolume": "csi.vsphere.vmware.com",
}

# The labels by which old volumes name their zones, and the label that a node may have instead of each.
ZONE_LABELS = {
    f"{prefix}/{key}": f"topology.kubernetes.io/{key}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for key in ("zone", "region")
}

_MOST_DECODED = 1024  # A decoded claim and its volume take 2 kB, and a drill reads every one.


class ClaimSpec(Fields, frozen=True):
    volume_name: str = ""
    access_modes: tuple[str, ...] = ()


class ClaimStatus(Fields, frozen=True):
    phase: str = "Bound"


class Claim(Fields, frozen=True):
    metadata: Metadata
    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()


class Disk(Fields, frozen=True):
    """What takes one of a node's attachment slots."""

    driver: str
    volume_handle: str


class NodeAffinity(Fields, frozen=True):
    required: dict[str, Any] | None = None


class VolumeSpec(Fields, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    csi: Disk | None = None
    aws_elastic_block_store: Fields | None = None
    azure_disk: Fields | None = None
    cinder: Fields | None = None
    gce_persistent_disk: Fields | None = None
    portworx_volume: Fields | None = None
    vsphere_volume: Fields | None = None

    @property
    def in_tree(self) -> str | None:
        """The type, if it is one of `SUCCESSORS`."""
        fields = zip(self.__struct_encode_fields__, msgspec.structs.astuple(self), strict=True)
        return next((name for name, value in fields if name in SUCCESSORS and value is not None), None)


class Volume(Fields, frozen=True):
    metadata: Metadata
    spec: VolumeSpec = VolumeSpec()

    @property
    def disk(self) -> Disk | None:
        in_tree = self.spec.in_tree
        return Disk(SUCCESSORS[in_tree], self.metadata.name) if in_tree else self.spec.csi


CLAIM = Kind(
    "v1", "PersistentVolumeClaim", "persistentvolumeclaims", fields=fields_of(Claim) + " metadata.labels.{}"
)
VOLUME = Kind(
    "v1",
    "PersistentVolume",
    "persistentvolumes",
    namespaced=False,
    fields=fields_of(Volume) + "".join(f" metadata.labels[{key}]" for key in ZONE_LABELS),
)


class Storage(Index):
    """One for all filters, so that they share the decoded claims and volumes."""

    kinds = (CLAIM, VOLUME)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self.claims = Catalog(snapshot, CLAIM, Claim, most=_MOST_DECODED)
        self.volumes = Catalog(snapshot, VOLUME, Volume, most=_MOST_DECODED)
        # By namespace and claim. All are kept, as each change on a node has its disks counted anew.
        self._disks: dict[tuple[str, str], Disk | None] = {}

    def bound_volume(self, pod: Pod, claim_name: str) -> Volume:
        """The volume behind one of the pod's claims. Raises Unschedulable or CannotPredict without one."""
        if claim_name not in pod.volumes.claims and not self._owns(pod, claim_name):
            raise CannotPredict("the pod gets a new ephemeral volume, and provisioning is not simulated")
        claim = self.claims.needed(claim_name, pod.namespace)
        if claim.metadata.deletion_timestamp:
            raise Unschedulable(f"PersistentVolumeClaim {claim_name} is being deleted")
        if claim.status.phase == "Lost":
            raise Unschedulable(f"PersistentVolumeClaim {claim_name} has lost its volume")
        if not claim.spec.volume_name or claim.status.phase != "Bound":
            raise CannotPredict(
                f"PersistentVolumeClaim {claim_name} is unbound, and binding is not simulated"
            )
        return self.volumes.needed(claim.spec.volume_name)

    def volumes_of(self, pod: Pod) -> Iterator[Volume]:
        """The volumes of the pod's bound claims."""
        claims = filter(None, (self.claims.get(name, pod.namespace) for name in claim_names(pod)))
        return filter(None, (self.volumes.get(claim.spec.volume_name) for claim in claims))

    def disks(self, pod: Pod) -> set[Disk]:
        """What the pod's bound claims attach to its node."""
        return {disk for name in claim_names(pod) if (disk := self._disk(name, pod.namespace))}

    def _disk(self, claim_name: str, namespace: str) -> Disk | None:
        if (key := (namespace, claim_name)) not in self._disks:
            claim = self.claims.get(claim_name, namespace)
            volume = self.volumes.get(claim.spec.volume_name) if claim else None
            self._disks[key] = volume.disk if volume else None
        return self._disks[key]

    def _owns(self, pod: Pod, claim_name: str) -> bool:
        claim = self.claims.get(claim_name, pod.namespace)
        return bool(
            claim and pod.uid and any(each.uid == pod.uid for each in claim.metadata.owner_references)
        )


def claim_names(pod: Pod) -> tuple[str, ...]:
    volumes = pod.volumes
    if not volumes.ephemeral:
        return volumes.claims
    return (*volumes.claims, *(f"{pod.name}-{name}" for name in volumes.ephemeral))
