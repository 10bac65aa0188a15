"""Whether someone else's object has the name of one that podspread makes at run time."""

from contextlib import suppress
from itertools import pairwise

from podspread.policies.kinds import Kind
from podspread.webhook.cluster.api import Api, ClusterError, Json, read_as
from podspread.webhook.cluster.kinds import CONFIG_MAP, LEASE, SECRET
from podspread.webhook.cluster.objects import PodDetails
from podspread.webhook.cluster.ownership import NotOurs, is_ours
from podspread.webhook.cluster.pods.patching import FreshPod
from podspread.webhook.installation import Installation
from podspread.webhook.status.health import Health


def check_secret_name(api: Api, installation: Installation, pods: list[FreshPod], health: Health) -> None:
    """Asks only if a webhook pod is not Ready, and only for the Secret's metadata."""
    unready = (read_as(PodDetails, each.json) for each in pods if each.pod.ready_since is None)
    arguments = (container.args for pod in unready for container in pod.spec.containers)
    for name in {value for each in arguments for flag, value in pairwise(each) if flag == "--cert-secret"}:
        with suppress(ClusterError):  # The unready pod is reported already, and its log has the cause.
            _check(SECRET, api.metadata(SECRET, name, namespace=installation.namespace), health)


def check_lease_name(api: Api, installation: Installation, health: Health) -> None:
    _check(LEASE, api.get(LEASE, installation.lease, namespace=installation.namespace), health)


def check_config_map_names(api: Api, installation: Installation, health: Health) -> None:
    namespace = installation.namespace
    with health.checking("whether podspread made its ConfigMaps", needs=f"list configmaps in {namespace}"):
        for name in (installation.state, installation.history):
            for found in api.list(CONFIG_MAP, namespace=namespace, fields=f"metadata.name={name}"):
                _check(CONFIG_MAP, found, health)


def _check(kind: Kind, found: Json | None, health: Health) -> None:
    if found and not is_ours(found):
        taken = NotOurs(kind, found)
        health.problem(taken.problem, taken.advice)
