"""Takes a pod out of its ReplicaSet, and puts it back. Putting back needs only the pod's own annotation."""

from contextlib import suppress
from functools import partial
from typing import Any

from podspread.policies import kinds, names
from podspread.policies.errors import CannotPredict
from podspread.policies.kinds import Kind
from podspread.policies.model import REPLICA_SET, Owner, OwnerRef, Pod
from podspread.policies.model.annotations.applied import is_pinned, steering_move
from podspread.policies.model.annotations.leaving import (
    Leaving,
    as_put_back,
    leaving_for,
    leaving_of,
    likely_replacement,
)
from podspread.policies.model.decoding.decode import decode, read_template
from podspread.policies.planner.upkeep.deletion_costs import cost_below, has_foreign_cost, our_cost
from podspread.policies.workloads.protections import has_opted_out
from podspread.webhook.cluster.api import Api, read_as
from podspread.webhook.cluster.errors import ApiError, ClusterError
from podspread.webhook.cluster.pods.eviction import Answer, answer_to, evict
from podspread.webhook.cluster.pods.patching import FreshPod, list_pods


def detach(api: Api, fresh: FreshPod, deployment: Owner, move: str, *, dry_run: bool = False) -> None:
    """ApiError 409 if the pod has changed."""
    leaving = leaving_for(fresh.pod, move)
    _set_controller(api, fresh, kinds.DEPLOYMENT, deployment, leaving.label, leaving.dumps(), dry_run=dry_run)


def surge_move_of(pod: Pod) -> str | None:
    """The move for which the pod is out of its ReplicaSet, or is pinned and has no node."""
    if pod.terminating or not pod.annotations:
        return None
    if leaving := leaving_of(pod):
        return leaving.move
    return steering_move(pod) if not pod.node and is_pinned(pod) and replica_set_of(pod) else None


def replica_set_of(pod: Pod) -> OwnerRef | None:
    """The ReplicaSet that the pod is in, or was taken out of."""
    controller = as_put_back(pod, leaving).controller if (leaving := leaving_of(pod)) else pod.controller
    return controller if controller and controller.kind == REPLICA_SET else None


def can_undo(pod: Pod, replica_set: Owner | None) -> bool:
    """Whether `undo` would change a pod that has a `surge_move_of`. Anyone can write our annotations."""
    if leaving := leaving_of(pod):
        # A pod that has lost its Deployment and its ReplicaSet was orphaned on purpose, or was never ours.
        return bool(pod.controller) or _takes_back(replica_set, pod, leaving)
    if not (replica_set and replica_set.template):
        return False
    try:
        # If the annotation comes from the template, each pod that we removed would come back with it.
        return not is_pinned(read_template(replica_set.template))
    except CannotPredict:
        return False


def undo(api: Api, fresh: FreshPod, *, can_wait: bool = False) -> str | None:
    """Puts a surged pod back, or removes a pinned pod that has no node. Returns what was done.

    With `can_wait`, raises ClusterError where putting it back now would cost an endpoint.
    """
    pod = fresh.pod
    if not (surge_move_of(pod) and can_undo(pod, owner := _read_replica_set(api, pod))):
        return None
    leaving = leaving_of(pod)
    if leaving and not pod.finished and owner and _takes_back(owner, pod, leaving):
        put_back = partial(_set_controller, api, fresh, kinds.REPLICA_SET, owner, leaving.hash, None)
        put_back(dry_run=True)  # If it is refused, the replacement had better stay.
        _remove_replacement(api, owner, pod, leaving, can_wait=can_wait)
        put_back()
        return f"put back into ReplicaSet {leaving.replica_set}"
    _evict(api, fresh)
    if not leaving:
        return "removed, as the node that it was pinned for did not come"
    return "removed, as it has failed" if pod.finished else "evicted, as its ReplicaSet is gone"


def dry_run_put_back(api: Api, fresh: FreshPod) -> None:
    """Raises ApiError if the pod is out of its ReplicaSet, and may not go back."""
    if (leaving := leaving_of(fresh.pod)) and (owner := _read_replica_set(api, fresh.pod)):
        _set_controller(api, fresh, kinds.REPLICA_SET, owner, leaving.hash, None, dry_run=True)


def _read_replica_set(api: Api, pod: Pod) -> Owner | None:
    ref = replica_set_of(pod)
    json = api.get(kinds.REPLICA_SET, ref.name, namespace=ref.namespace) if ref else None
    owner = decode(kinds.REPLICA_SET, json) if json else None
    return owner if isinstance(owner, Owner) else None


def _takes_back(owner: Owner | None, pod: Pod, leaving: Leaving) -> bool:
    return bool(owner and not owner.terminating and owner.selector.matches(as_put_back(pod, leaving).labels))


def _remove_replacement(api: Api, owner: Owner, old: Pod, leaving: Leaving, *, can_wait: bool) -> None:
    """Left with a pod too many, the ReplicaSet would ask no budget, and might delete a sibling.

    If it creates another pod before the old one is back, that is still Pending, and so is deleted first.
    """
    listed = list_pods(api, namespace=owner.ref.namespace, labels=str(owner.selector))
    live = {
        each.pod.uid: each for each in listed if each.pod.controller == owner.ref and not each.pod.terminating
    }
    pods = [each.pod for each in live.values()]
    if len(pods) < owner.replicas or not (new := likely_replacement(old, leaving, pods, owner.replicas)):
        return
    if has_foreign_cost(new) and steering_move(new) != leaving.move:
        return  # It may be a sibling, and their own costs say which is to go.
    # A ReplicaSet deletes an unready pod before a Ready one, whatever their costs.
    first = [pod for pod in (old, *pods) if pod.ready_since is None] if new.ready_since is not None else []
    protected = next(filter(has_opted_out, first), None)
    if first and not protected:
        return  # That costs no endpoint, and removing the replacement would.
    if protected and can_wait:
        raise ClusterError(
            f"pod {old.name} stays out of its ReplicaSet until pod {protected.name} is Ready or gone, "
            "as the ReplicaSet would delete that pod, which has opted out of disruption"
        )
    try:
        if first or not has_opted_out(new):
            _evict(api, live[new.uid])
            return
    except ApiError as error:
        if first or answer_to(error) not in (Answer.BUDGET, Answer.REFUSED):
            raise
    _lower_cost(api, new, below=pods)


def _lower_cost(api: Api, new: Pod, *, below: list[Pod]) -> None:
    with suppress(ApiError):  # A policy may forbid the annotation. The old pod must go back all the same.
        annotations = our_cost(cost_below(below))
        api.patch(kinds.POD, new.name, {"metadata": {"annotations": annotations}}, namespace=new.namespace)


def _evict(api: Api, fresh: FreshPod) -> None:
    pod = fresh.pod
    evict(api, pod.namespace, pod.name, uid=pod.uid, resource_version=fresh.resource_version)


def _set_controller(
    api: Api,
    fresh: FreshPod,
    kind: Kind,
    owner: Owner,
    label: str,
    annotation: str | None,
    *,
    dry_run: bool = False,
) -> None:
    """Changes the hash and the controller in one patch, so that the pod is never without an owner."""
    metadata = read_as(dict[str, Any], fresh.json)["metadata"]
    references = metadata.get("ownerReferences", [])
    if not (before := next((each for each in references if each.get("controller")), None)):
        references.append(before := {"controller": True})
    controller = before | {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "name": owner.ref.name,
        "uid": owner.uid,
    }
    annotations = {key: text for key, text in metadata.get("annotations", {}).items() if key != names.LEAVING}
    changed = {
        "resourceVersion": fresh.resource_version,  # A precondition, not a change.
        "labels": metadata["labels"] | {names.TEMPLATE_HASH: label},
        "annotations": annotations | ({names.LEAVING: annotation} if annotation else {}),
        "ownerReferences": [controller if each is before else each for each in references],
    }
    patch = [{"op": "test", "path": "/metadata/uid", "value": fresh.pod.uid}]
    patch += [{"op": "add", "path": f"/metadata/{field}", "value": value} for field, value in changed.items()]
    api.patch(kinds.POD, fresh.pod.name, patch, namespace=fresh.pod.namespace, dry_run=dry_run)
