"""Whether the API server reaches the webhook, and how long it will trust it. No key is read."""

import msgspec

from podspread.certs.issue import BACKDATING
from podspread.certs.key_pair import read_certificates
from podspread.policies.reasons import clock_time
from podspread.webhook.cluster.api import Api, read_as
from podspread.webhook.cluster.errors import ApiError
from podspread.webhook.cluster.kinds import WEBHOOK_CONFIGURATION
from podspread.webhook.cluster.pods.probe import PROBED_POD, Served, probe
from podspread.webhook.installation import Installation
from podspread.webhook.status.health import Health
from podspread.webhook.status.pods import check_pods
from podspread.webhook.status.taken_names import check_secret_name

_WEEK = 7 * 24 * 3600
_REINSTALL = "Run `helm upgrade` with the same values, which makes it again."
_RENEW = "The webhook's log says why it is not renewed. If cert-manager or you issue it, look there."


class _Service(msgspec.Struct):
    namespace: str


class _ClientConfig(msgspec.Struct, rename="camel"):
    ca_bundle: bytes = b""
    service: _Service | None = None


class _Entry(msgspec.Struct, rename="camel"):
    name: str
    client_config: _ClientConfig


class _Configuration(msgspec.Struct):
    webhooks: list[_Entry] = []


def check_webhook(
    api: Api, installation: Installation, health: Health, *, namespace: str | None, now: float
) -> None:
    """The API server may call the webhook for one namespace and not another, so `namespace` is probed."""
    check_secret_name(api, installation, check_pods(api, installation, "webhook", health), health)
    with health.checking("whether the webhook is registered", needs="get mutatingwebhookconfigurations"):
        _check_registration(api, installation, health, now)
    needs = f"create pods/eviction for the name {PROBED_POD} in {installation.namespace} (it is a dry run)"
    with health.checking("whether the API server reaches the webhook", needs=needs):
        probed, answers = _probe(api, installation, health, namespace)
        if served := answers.get(installation.service_host):
            health.webhook_reached, health.certificate_expires = True, served.until
            _check_dates("the webhook's certificate", served.since, served.until, health, now)
        else:
            health.webhook_reached = False
            health.problem(
                f"the API server does not reach the webhook for namespace {probed}, "
                "so new pods there get no rules and none is moved",
                "If the webhook's pods are Ready, check firewalls and NetworkPolicies between the API server "
                "and them, and whether the platform hides the namespace from webhooks.",
            )


def _check_registration(api: Api, installation: Installation, health: Health, now: float) -> None:
    subject = f"MutatingWebhookConfiguration {installation.webhook_configuration}"
    found = api.get(WEBHOOK_CONFIGURATION, installation.webhook_configuration)
    entries = read_as(_Configuration, found).webhooks if found else []
    if not entries:
        health.problem(f"{subject} is missing or empty, so new pods get no rules", _REINSTALL)
    elif any(it.client_config.service != _Service(installation.namespace) for it in entries):
        advice = "If another release has the same name, give one of them a fullnameOverride."
        health.problem(f"{subject} does not call this release's Service", advice)
    for bundle, entry in {it.client_config.ca_bundle: it.name for it in entries}.items():
        if authorities := read_certificates(bundle):
            last = max(authorities, key=lambda each: each.not_valid_after_utc)
            dates = last.not_valid_before_utc.timestamp(), last.not_valid_after_utc.timestamp()
            _check_dates("the authority in the caBundle", *dates, health, now)
        else:
            advice = "The webhook writes it, or with cert-manager its cainjector. Read that one's log."
            health.problem(f"entry {entry} of {subject} has no usable caBundle", advice)


def _probe(
    api: Api, installation: Installation, health: Health, namespace: str | None
) -> tuple[str, dict[str, Served]]:
    """A namespace that is gone still has a history, so the release's own stands in for it."""
    if namespace and namespace != installation.namespace:
        try:
            return namespace, probe(api, namespace)
        except ApiError as error:
            if error.status not in (403, 404):
                raise
            health.notes.append(f"the webhook was not probed for namespace {namespace}: {error.message}")
    return installation.namespace, probe(api, installation.namespace)


def _check_dates(subject: str, since: float, until: float, health: Health, now: float) -> None:
    """As the alert does. podspread renews halfway, and cert-manager with a third left."""
    lifetime = until - since - BACKDATING.total_seconds()
    if until <= now:
        health.problem(f"{subject} expired at {clock_time(until)}", _RENEW)
    elif until - now < min(lifetime / 6, _WEEK):
        health.problem(f"{subject} expires at {clock_time(until)}, and has not been renewed", _RENEW)
