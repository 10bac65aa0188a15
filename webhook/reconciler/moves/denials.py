"""What it means when the API server refuses to change a move's old pod.

A policy engine that denies a change to a pod would most likely deny its replacement too, so a denial must
never lead to an eviction. A right that podspread lacks says nothing about the replacement.
"""

import re

from podspread.policies.reasons import Block, Reason, not_settled
from podspread.webhook.cluster.errors import ApiError

# The API server gives all these the same status as a denial, so only their words tell them apart.
_REMEDIES = {
    r"cannot set an ownerRef on a resource you can't delete|cannot set blockOwnerDeletion": (
        "This cluster checks who may change a pod's owner, as OpenShift does. "
        "Set the chart's ownerReferenceRights: true."
    ),
    r'is forbidden: User ".*" cannot patch resource|denied request: podspread may ': (
        "Let podspread change a pod's pod-template-hash and ownerReferences, as its chart does."
    ),
}


class MissingRight(Block, frozen=True):
    """podspread's own account may not make the change."""


def why_refused(error: ApiError, pod: str, denied: Reason) -> Block:
    """Raises the error again if it does not say whether the pod was changed."""
    message = f"the API server would not change pod {pod}: {error.message or error}"
    if error.status in (404, 409):
        return not_settled(message)
    if error.status not in (400, 403, 422):
        raise error
    for words, remedy in _REMEDIES.items():
        if re.search(words, error.message):
            return MissingRight(Reason.CANNOT_SURGE, message, remedy)
    advice = (
        "Make the workload meet that policy, which may refuse a replacement too, or exempt podspread from it."
    )
    return Block(denied, message, advice)
