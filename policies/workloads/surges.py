"""A surged pod and its replacement are one replica."""

from podspread.policies.model import DEPLOYMENT, OwnerRef, Pod
from podspread.policies.model.annotations.leaving import as_put_back, leaving_of, likely_replacement
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.owners import controllers_under


def surged_pods(top: OwnerRef, snapshot: Snapshot) -> list[Pod]:
    """The owner's pods that are out of their ReplicaSet, terminating ones too."""
    return (
        [pod for pod in snapshot.pods.controlled_by(top) if leaving_of(pod)] if top.kind == DEPLOYMENT else []
    )


def pods_under(top: OwnerRef, snapshot: Snapshot) -> list[Pod]:
    """The pods of all the owner's revisions, with each surge counted once."""
    pods = _every_pod_under(top, snapshot)
    return counting_surges_once(pods, snapshot) if surged_pods(top, snapshot) else pods


def open_surges(snapshot: Snapshot) -> list[tuple[Pod, Pod]]:
    """Each surged pod that still counts, as if put back, with its replacement that is not Ready yet."""
    found: list[tuple[Pod, Pod]] = []
    for top in (each for each in snapshot.pods.controllers() if surged_pods(each, snapshot)):
        pods, counted = _every_pod_under(top, snapshot), pods_under(top, snapshot)
        new = (pod for pod in pods if pod not in counted and pod.controller != top)
        found += zip((pod for pod in counted if pod not in pods), new, strict=False)
    return found


def _every_pod_under(top: OwnerRef, snapshot: Snapshot) -> list[Pod]:
    return [pod for each in controllers_under(top, snapshot) for pod in snapshot.pods.controlled_by(each)]


def counting_surges_once(pods: list[Pod], snapshot: Snapshot) -> list[Pod]:
    """A surged pod counts in place of its replacement until that is Ready, and not at all afterwards."""
    for pod in [pod for pod in pods if pod.annotations and pod.controller]:
        if not (leaving := leaving_of(pod)):
            continue
        pods.remove(pod)
        old = as_put_back(pod, leaving)
        if pod.terminating or not (old.controller and (owner := snapshot.owner(old.controller))):
            continue
        siblings = [each for each in pods if each.controller == old.controller and not each.terminating]
        new = likely_replacement(pod, leaving, siblings, owner.replicas)
        if new and new.ready_since is None:
            pods[pods.index(new)] = old
        elif not new and len(siblings) < owner.replicas:
            pods.append(old)
    return pods
