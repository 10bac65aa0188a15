"""The patch that keeps a webhook from blocking the pods that it needs to come back."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

import msgspec

from podspread.policies import kinds, names
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.remedies.fix import Fix, Json
from podspread.policies.simulation.remedies.patched import patched
from podspread.policies.simulation.webhooks.admission import WebhookRefusal
from podspread.policies.simulation.webhooks.webhook import Webhook


def exempting(refusals: Sequence[WebhookRefusal]) -> Fix | None:
    """For the configuration that holds the webhooks. None if they are in several."""
    configurations = {each.webhook.configuration for each in refusals}
    namespaces = sorted({each.request.namespace for each in refusals})
    if len(configurations) != 1 or not all(namespaces):  # No namespaceSelector exempts a Node.
        return None
    webhooks = dict.fromkeys(each.webhook for each in refusals)
    message = f"exempts the namespace {', '.join(namespaces)} in {configurations.pop()}"
    return Fix(message, {"webhooks": [_exempting(each, namespaces) for each in webhooks]})


def with_exemption(
    refusals: Sequence[WebhookRefusal], fix: Fix, snapshot: Snapshot
) -> AbstractContextManager[None]:
    """Raises CannotPredict."""
    kind_name, _, name = refusals[0].webhook.configuration.partition(" ")
    kind = next(each for each in kinds.WEBHOOK_CONFIGURATIONS if each.name == kind_name)
    return snapshot.assuming([patched(kind, name, fix, snapshot)])


def _exempting(webhook: Webhook, namespaces: list[str]) -> Json:
    """The list of expressions is replaced whole, so the patch repeats those that it has."""
    written = msgspec.json.decode(msgspec.json.encode(webhook.namespace_selector.match_expressions))
    exempt = {"key": names.NAMESPACE_NAME, "operator": "NotIn", "values": namespaces}
    return {"name": webhook.name, "namespaceSelector": {"matchExpressions": [*written, exempt]}}
