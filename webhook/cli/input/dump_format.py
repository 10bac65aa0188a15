"""What `podspread dump` adds to a plain List, under a key of its own, and how version 1 is migrated.

A dump leaves out a field that has its default, so the objects cannot show whether a field was recorded at
all. `DumpNote.complete` says so, for fields as for kinds: what it does not name, the dump does not know.
"""

import hmac
import secrets
from itertools import groupby
from typing import Any

import msgspec
from msgspec.structs import replace

from podspread.policies.errors import CannotPredict, InputError
from podspread.policies.model import Owner, OwnerRef, Spec, Toleration
from podspread.policies.model.decoding.decode import read_template
from podspread.policies.model.programs.program import Program
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.needs import service_at
from podspread.webhook.cluster.release.find_release import Installed

KEY = "podspread"
VERSION = 2

# When dumps start to record a field, add its name here. One name may stand for fields that came together.
FIELDS = (
    "tolerationSeconds",
    "strategy",
    "podManagementPolicy",
    "preemptionPolicy",
    "currentHealthy",  # With desiredHealthy.
    "owners' conditions",
    "startTime",
    "cordon times",
    "podspread.dev/leaving",
    "declaredFeatures",  # With what pods need of them: os, hostUsers, restartPolicyRules, bindMountOptions.
    "schedulingGroup",  # With workloadRef.
    "evictionResponders",
    "mounts of emptyDirs",
    "pod-level allocations",  # With extendedResourceClaimStatus.
    "Services' traffic policies",  # With type, ports and publishNotReadyAddresses.
    "programs",  # With podspread.dev/quorum, needs and accept-risk.
    "budgets' specs",  # With their conditions.
    "minReplicas",
)

# What the API server gives a pod that has no such toleration, but for its time limit.
_ADDED = {
    Toleration(f"node.kubernetes.io/{state}", "Exists", effect="NoExecute")
    for state in ("not-ready", "unreachable")
}
_ADDED_SECONDS = 300


class DumpNote(msgspec.Struct, frozen=True):
    version: int
    time: str
    complete: tuple[str, ...]  # Each Kind.group that was listed in full, and the FIELDS recorded.
    installed: Installed | None = None
    programs: tuple[tuple[OwnerRef, Program], ...] = ()  # As `shareable` leaves them.
    unlisted: dict[str, str] = {}  # Each Kind.group that the cluster would not list, with the cause.
    image_digests: tuple[tuple[OwnerRef, tuple[str, ...]], ...] = ()  # Only with --image-digests.

    def warnings(self) -> list[str]:
        unknown = ", ".join(name for name in FIELDS if name not in self.complete)
        advice = "Results that need them may be wrong, so make a new dump"
        if "tolerationSeconds" not in self.complete:
            advice += (
                ". If no pod has a tolerationSeconds, a toleration of an unready node is taken to "
                f"end after {_ADDED_SECONDS} s where the pod's template lacks it, and otherwise never"
            )
        return [f"this dump of version {self.version} may lack {unknown}. {advice}"] if unknown else []


def shareable(snapshot: Snapshot) -> tuple[tuple[OwnerRef, Program], ...]:
    """The programs, with only those addresses that name a Service.

    Their digests get a key that is thrown away, so that nobody can test a guess at a password against them.
    """
    key = secrets.token_bytes()

    def keyed(digest: str) -> str:
        return digest and hmac.digest(key, digest.encode(), "sha256")[:8].hex()

    def shared(program: Program) -> Program:
        named = {replace(each, port=0) for each in program.addresses if service_at(each, snapshot)}
        return Program(keyed(program.images), keyed(program.settings), program.ports, tuple(sorted(named)))

    return tuple((owner, shared(program)) for owner, program in snapshot.programs.items())


def read_note(note: Any) -> DumpNote:
    if isinstance(note, dict) and note.get("version") not in range(1, VERSION + 1):
        version = repr(note.get("version"))[:20]
        raise InputError(f"it is a dump of version {version}, and this podspread reads 1 to {VERSION}")
    try:
        return msgspec.convert(note, DumpNote)
    except msgspec.ValidationError as error:
        raise InputError(f"its key `{KEY}` is not as `podspread dump` writes it: {error}") from None


def migrate(snapshot: Snapshot, note: DumpNote) -> None:
    """Gives the tolerations that the API server added to a pod their time limit back.

    Every other missing field reads as its default. This one would read as "never evicted", for every pod.
    One time limit on any pod proves that the dump recorded them, and then it is read as it is written.
    """
    if "tolerationSeconds" in note.complete or any(
        each.seconds is not None for pod in snapshot.pods for each in pod.spec.tolerations
    ):
        return
    for (spec, controller), pods in groupby(list(snapshot.pods), lambda pod: (pod.spec, pod.controller)):
        if controller and (owner := snapshot.owner(controller)) and not _ADDED.isdisjoint(spec.tolerations):
            migrated = _with_time_limits(spec, owner)
            for pod in pods:
                snapshot.put(replace(pod, spec=migrated))


def _with_time_limits(spec: Spec, owner: Owner) -> Spec:
    """Only the template shows that a toleration is not its author's. In doubt, the pod is never evicted."""
    try:
        added = _ADDED.difference(read_template(owner.template).spec.tolerations)
    except CannotPredict:
        return spec
    limited = (replace(each, seconds=_ADDED_SECONDS) if each in added else each for each in spec.tolerations)
    return replace(spec, tolerations=tuple(limited))
