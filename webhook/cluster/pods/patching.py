"""Reading pods afresh, and changing one only if it is still as it was read."""

from contextlib import suppress
from typing import Any, NamedTuple

from podspread.policies.errors import InputError
from podspread.policies.kinds import POD
from podspread.policies.model import Pod
from podspread.policies.model.decoding.decode import decode
from podspread.webhook.cluster.api import Api, Json
from podspread.webhook.cluster.objects import identity_of

UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"  # The pods that the scheduler counts.


class FreshPod(NamedTuple):
    pod: Pod
    json: Json

    @classmethod
    def of(cls, json: Json) -> "FreshPod":
        pod = decode(POD, json)
        assert isinstance(pod, Pod)
        return cls(pod, json)

    @property
    def resource_version(self) -> str:
        return identity_of(self.json).resource_version


def get_pod(api: Api, namespace: str, name: str, *, uid: str) -> FreshPod | None:
    """None if it is gone, even if another has taken its name."""
    json = api.get(POD, name, namespace=namespace)
    return fresh if json and (fresh := FreshPod.of(json)).pod.uid == uid else None


def list_pods(api: Api, *, namespace: str = "", labels: str = "", node: str = "") -> list[FreshPod]:
    """Like a watch, leaves out those that cannot be decoded, so that one odd pod holds nobody else up."""
    fields = f"spec.nodeName={node},{UNFINISHED}" if node else UNFINISHED
    pods = []
    for json in api.list(POD, namespace=namespace, labels=labels, fields=fields):
        with suppress(InputError):
            pods.append(FreshPod.of(json))
    return pods


def patch_pod(
    api: Api, fresh: FreshPod, patch: dict[str, Any], *, subresource: str = "", dry_run: bool = False
) -> FreshPod:
    """A merge patch. ApiError 409 if the pod has changed."""
    metadata = {**patch.get("metadata", {}), "resourceVersion": fresh.resource_version}
    name, namespace = fresh.pod.name, fresh.pod.namespace
    body = {**patch, "metadata": metadata}
    return FreshPod.of(
        api.patch(POD, name, body, namespace=namespace, subresource=subresource, dry_run=dry_run)
    )
