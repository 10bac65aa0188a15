"""What an installation of the chart keeps in the cluster, as an outsider with read access finds it."""

import msgspec

from podspread.policies.model.decoding.decode_pod import seconds
from podspread.webhook.cluster.api import Api, read_as
from podspread.webhook.cluster.errors import ClusterError, suppress_status
from podspread.webhook.cluster.kinds import CONFIG_MAP
from podspread.webhook.cluster.objects import ConfigMap
from podspread.webhook.installation import COMPONENT_LABEL, INSTALLATION_LABEL, STATE_KEY, Installation

_CONFIGS = f"{COMPONENT_LABEL}=config,{INSTALLATION_LABEL}"


class Installed(msgspec.Struct, frozen=True):
    namespace: str
    name: str
    config: str
    ledger: str  # Empty before the first move.

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Hidden(ClusterError):
    """We may not look where an installation would be."""


def find_installed(api: Api, *, which: str | None = None) -> Installed | None:
    """`which` is NAMESPACE or NAMESPACE/NAME, and is needed only if there are several."""
    namespace, _, name = (which or "").partition("/")
    # While an upgrade is under way there are two configurations, and the newer counts.
    configs = {
        Installation(each.metadata.namespace, each.metadata.labels[INSTALLATION_LABEL]): each
        for each in sorted(
            _configs(api, namespace), key=lambda each: seconds(each.metadata.creation_timestamp)
        )
        if name in ("", each.metadata.labels[INSTALLATION_LABEL])
    }
    if len(configs) > 1:
        choices = ", ".join(sorted(f"{each.namespace}/{each.name}" for each in configs)[:10])
        raise ClusterError(f"podspread is installed more than once ({choices}); choose with --installation")
    if not configs and which:
        raise ClusterError(f"podspread is not installed as {which}; check --installation")
    for installation, config in configs.items():
        text = config.data.get("config.yaml", "")
        ledger = stored_text(api, installation.namespace, installation.state, STATE_KEY)
        return Installed(installation.namespace, installation.name, text, ledger)
    return None


def _configs(api: Api, namespace: str) -> list[ConfigMap]:
    if (found := _listed(api, namespace)) is not None:
        return found
    if namespace:
        raise ClusterError(f"this account may not list ConfigMaps in {namespace}; leave out --installation")
    if found := _listed(api, Installation().namespace):
        return found
    raise Hidden("this account may not list ConfigMaps, so it cannot see an installed configuration")


def _listed(api: Api, namespace: str) -> list[ConfigMap] | None:
    with suppress_status(403):
        return [read_as(ConfigMap, it) for it in api.list(CONFIG_MAP, namespace=namespace, labels=_CONFIGS)]
    return None


def stored_text(api: Api, namespace: str, name: str, key: str) -> str:
    """A ConfigMap's key, or "". It is read by a list, as that is the right which we are known to have."""
    found = api.list(CONFIG_MAP, namespace=namespace, fields=f"metadata.name={name}")
    return next((read_as(ConfigMap, each).data.get(key, "") for each in found), "")
