"""Tells the objects that podspread made at run time from someone else's that have the same names."""

from podspread.policies.kinds import Kind
from podspread.webhook.cluster.errors import ClusterError
from podspread.webhook.cluster.objects import Json, Object, read_as

MANAGED_BY = "app.kubernetes.io/managed-by"
OUR_LABELS = {MANAGED_BY: "podspread"}  # Every release has put this on what it made.


class NotOurs(ClusterError):
    """Someone else's object has a name that podspread needs."""

    def __init__(self, kind: Kind, found: Json) -> None:
        metadata = read_as(Object, found).metadata
        self.problem = (
            f"{kind.name} {metadata.namespace}/{metadata.name} lacks the label {MANAGED_BY}=podspread, "
            "so it is someone else's, and podspread will not write it"
        )
        setting = "certs.secretName" if kind.name == "Secret" else "fullnameOverride"
        self.advice = f"Choose another name with {setting}, or delete it if nothing needs it."
        super().__init__(f"{self.problem}. {self.advice}")


def is_ours(found: Json) -> bool:
    return OUR_LABELS.items() <= read_as(Object, found).metadata.labels.items()


def ours(kind: Kind, found: Json) -> Json:
    """Returns the object. Raises NotOurs."""
    if not is_ours(found):
        raise NotOurs(kind, found)
    return found
