"""The Eviction API, and what each of its answers means."""

from enum import Enum, auto
from typing import Any

from podspread.policies import names
from podspread.policies.kinds import POD
from podspread.webhook.cluster.api import Api, Reply
from podspread.webhook.cluster.errors import ApiError


class Answer(Enum):
    """The ways in which the API server says no."""

    CHANGED = auto()  # The pod is gone, or is not as we last read it.
    BUDGET = auto()  # A PodDisruptionBudget allows none, or several select the pod.
    THROTTLED = auto()
    REFUSED = auto()  # By RBAC, or by someone's admission control.


def evict(api: Api, namespace: str, name: str, *, uid: str, resource_version: str) -> None:
    """Evicts the pod if it is unchanged. Every eviction that podspread makes is this call."""
    options = {"preconditions": {"uid": uid, "resourceVersion": resource_version}}
    _post(api, {"namespace": namespace, "name": name}, options)


def dry_run_warnings(api: Api, namespace: str, name: str) -> tuple[str, ...]:
    """What admission says to a dry-run eviction labelled as our probe. Raises as an eviction would."""
    metadata = {"namespace": namespace, "name": name, "labels": {names.PROBE: "true"}}
    return _post(api, metadata, {"dryRun": ["All"]}).warnings


def _post(api: Api, metadata: dict[str, Any], options: dict[str, Any]) -> Reply:
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options}
    name, namespace = metadata["name"], metadata["namespace"]
    return api.post(POD, name, "eviction", body, namespace=namespace, dry_run="dryRun" in options)


def answer_to(error: ApiError) -> Answer | None:
    """None if the error leaves it open whether the pod was evicted."""
    about_budgets = "disruptionbudget" in error.message.lower().replace(" ", "")
    if "DisruptionBudget" in error.causes or (about_budgets and error.status in (403, 429, 500)):
        return Answer.BUDGET
    if error.status in (404, 409):
        return Answer.CHANGED
    if error.status == 429:
        return Answer.THROTTLED
    return Answer.REFUSED if 400 <= error.status < 500 else None
