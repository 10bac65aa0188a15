"""What a workload's owners say of it in annotations, on the workload itself or else on its pods."""

import re
from collections.abc import Iterable, Iterator

from podspread.policies import names
from podspread.policies.model import OwnerRef, Pod
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.annotations import annotation
from podspread.policies.workloads.workload import Workload

MAJORITY, NONE = "majority", "none"

_NUMBER = re.compile(r"[1-9][0-9]{0,5}")
_SERVICE = re.compile(r"(?:([a-z0-9-]{1,63})/)?([a-z0-9-]{1,63})")
_LONGEST_REASON = 200


def accepted_risk(top: OwnerRef, pods: Iterable[Pod], snapshot: Snapshot) -> str | None:
    """The reason for which the workload's findings fail no check and fire no alert."""
    return (annotation(names.ACCEPT_RISK, top, pods, snapshot) or "")[:_LONGEST_REASON] or None


def declared_quorum(workload: Workload, snapshot: Snapshot) -> str | None:
    """MAJORITY, NONE or a number. Any other value counts as absent."""
    text = annotation(names.QUORUM, workload.owner, workload.replicas, snapshot)
    return text if text and (text in (MAJORITY, NONE) or _NUMBER.fullmatch(text)) else None


def declared_needs(workload: Workload, snapshot: Snapshot) -> list[tuple[str, str]] | None:
    """The namespace and name of each Service. It is empty only for NONE."""
    if (items := _listed_needs(workload, snapshot)) == [NONE]:
        return []
    found = filter(None, map(_SERVICE.fullmatch, items))
    return [(each[1] or workload.owner.namespace, each[2]) for each in found] or None


def mistakes(workload: Workload, snapshot: Snapshot) -> Iterator[str]:
    """A warning for each value that is ignored."""
    owner, pods = workload.owner, workload.replicas
    quorum = annotation(names.QUORUM, owner, pods, snapshot)
    if quorum is not None and not declared_quorum(workload, snapshot):
        yield f"{owner}: {names.QUORUM} {quorum[:40]!r} is ignored; write majority, a number from 1, or none"
    for item in _listed_needs(workload, snapshot):
        if not _SERVICE.fullmatch(item):
            yield f"{owner}: {item[:40]!r} in {names.NEEDS} is ignored; write NAME or NAMESPACE/NAME"
    if annotation(names.ACCEPT_RISK, owner, pods, snapshot) == "":
        yield f"{owner}: {names.ACCEPT_RISK} is ignored, as it gives no reason"


def _listed_needs(workload: Workload, snapshot: Snapshot) -> list[str]:
    text = annotation(names.NEEDS, workload.owner, workload.replicas, snapshot)
    return text.replace(",", " ").split() if text else []
