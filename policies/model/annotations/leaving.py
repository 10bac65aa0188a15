"""A surged pod: one that we took out of its ReplicaSet, and that keeps serving until it is replaced.

Its `pod-template-hash` has a suffix, its Deployment is its controller, and the annotation
`podspread.dev/leaving` says how to put it back.
"""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.model.annotations.applied import steering_move
from podspread.policies.model.objects import DEPLOYMENT, REPLICA_SET, OwnerRef, Pod

VERSION = 1
_SUFFIX = "-leaving"


class Leaving(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    version: int
    move: str
    replica_set: str
    hash: str

    @property
    def label(self) -> str:
        """The pod's `pod-template-hash` while it is out."""
        return self.hash + _SUFFIX

    def dumps(self) -> str:
        return msgspec.json.encode(self).decode()


def leaving_for(pod: Pod, move: str) -> Leaving:
    """The annotation for a pod that is still in its ReplicaSet."""
    assert pod.controller
    return Leaving(
        version=VERSION, move=move, replica_set=pod.controller.name, hash=pod.labels[names.TEMPLATE_HASH]
    )


def leaving_of(pod: Pod) -> Leaving | None:
    """Anyone can write the annotation, so it counts only if the pod's label and owner agree with it."""
    if (text := pod.annotations.get(names.LEAVING)) is None:
        return None
    try:
        leaving = msgspec.json.decode(text, type=Leaving)
    except (ValueError, RecursionError):
        return None
    deployment = OwnerRef(pod.namespace, DEPLOYMENT, leaving.replica_set.removesuffix(f"-{leaving.hash}"))
    genuine = (
        leaving.version == VERSION
        and deployment.name != leaving.replica_set
        and pod.labels.get(names.TEMPLATE_HASH) == leaving.label
        and pod.controller in (deployment, None)  # None: the Deployment was deleted with --cascade=orphan.
    )
    return leaving if genuine else None


def as_detached(pod: Pod, deployment: OwnerRef) -> Pod:
    labels = {**pod.labels, names.TEMPLATE_HASH: pod.labels[names.TEMPLATE_HASH] + _SUFFIX}
    return replace(pod, labels=labels, controller=deployment)


def as_put_back(pod: Pod, leaving: Leaving) -> Pod:
    controller = OwnerRef(pod.namespace, REPLICA_SET, leaving.replica_set)
    return replace(pod, labels={**pod.labels, names.TEMPLATE_HASH: leaving.hash}, controller=controller)


def likely_replacement(old: Pod, leaving: Leaving, siblings: Sequence[Pod], replicas: int) -> Pod | None:
    """Which of the ReplicaSet's live pods replaces the surged one. This needs no record of the move."""
    found = [pod for pod in siblings if steering_move(pod) == leaving.move]
    if not found and len(siblings) >= replicas:  # The webhook may have missed it.
        found = [pod for pod in siblings if pod.created >= old.created]
    return max(found, key=lambda pod: (pod.created, pod.ready_since is None), default=None)
