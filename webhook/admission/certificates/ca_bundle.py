"""The caBundle of our MutatingWebhookConfiguration: what it trusts, and keeping that right."""

from base64 import b64decode, b64encode
from collections.abc import Callable

import msgspec

from podspread.certs.key_pair import Certificates, read_certificates, to_pem
from podspread.webhook.cluster.api import Api, Json, read_as
from podspread.webhook.cluster.kinds import WEBHOOK_CONFIGURATION
from podspread.webhook.cluster.objects import Identity
from podspread.webhook.cluster.watch import Watch, watch_one
from podspread.webhook.logs import log


class _ClientConfig(msgspec.Struct, rename="camel"):
    ca_bundle: str = ""


class _Entry(msgspec.Struct, rename="camel"):
    client_config: _ClientConfig


class _Configuration(msgspec.Struct):
    metadata: Identity
    webhooks: list[_Entry] = []


class Published(msgspec.Struct, frozen=True):
    """The bundle of each webhook entry, at one resourceVersion."""

    version: str = ""
    entries: tuple[Certificates, ...] = ()

    @property
    def bundles(self) -> list[Certificates]:
        """The distinct ones. An entry that an upgrade has just added has none yet, and does not count."""
        return list(dict.fromkeys(filter(None, self.entries)))

    @property
    def authorities(self) -> Certificates:
        return tuple(dict.fromkeys(authority for bundle in self.bundles for authority in bundle))

    def differing_from(self, wanted: Certificates) -> list[int]:
        return [index for index, bundle in enumerate(self.entries) if set(bundle) != set(wanted)]


class CaBundle:
    def __init__(self, api: Api, name: str) -> None:
        self._api, self._name = api, name

    def watch(self, seen: Callable[[Published], None]) -> Watch[Published]:
        return watch_one(
            self._api,
            WEBHOOK_CONFIGURATION,
            self._name,
            decode=_decode,
            seen=lambda it: seen(it or Published()),
        )

    def read(self) -> Published:
        found = self._api.get(WEBHOOK_CONFIGURATION, self._name)
        return _decode(found) if found else Published()

    def write(self, wanted: Certificates, *, over: Published) -> None:
        """Make every entry trust just `wanted`. ApiError 409 if anything has changed since `over`."""
        if not (entries := over.differing_from(wanted)):
            return
        value = b64encode(to_pem(wanted)).decode()
        guard = {"op": "replace", "path": "/metadata/resourceVersion", "value": over.version}
        changes = (
            {"op": "add", "path": f"/webhooks/{at}/clientConfig/caBundle", "value": value} for at in entries
        )
        self._api.patch(WEBHOOK_CONFIGURATION, self._name, [guard, *changes])
        log("caBundle written", entries=len(entries), authorities=len(wanted))


def _decode(raw: Json) -> Published:
    configuration = read_as(_Configuration, raw)
    encoded = [entry.client_config.ca_bundle for entry in configuration.webhooks]
    bundles = {text: read_certificates(b64decode(text)) for text in set(encoded)}
    return Published(configuration.metadata.resource_version, tuple(bundles[text] for text in encoded))
