"""Which webhook would refuse a request, given the pods that are Ready."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from podspread.policies import kinds
from podspread.policies.errors import InputError
from podspread.policies.model import Extra, Pod, Selector
from podspread.policies.model.decoding.decode import read
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.stuck import Stuck, StuckReason
from podspread.policies.simulation.webhooks.requests import Request
from podspread.policies.simulation.webhooks.webhook import Answer, Webhook
from podspread.policies.workloads.services import service_named


class Backend(msgspec.Struct, eq=False):
    """The pods behind one port of a Service, and the webhooks that fail closed without them."""

    namespace: str
    service: str
    selector: Selector | None  # None if there is no such Service or port.
    webhooks: list[Webhook]

    def __str__(self) -> str:
        return f"Service {self.namespace}/{self.service}"


class WebhookRefusal(NamedTuple):
    webhook: Webhook
    backend: Backend
    request: Request
    sure: bool

    def stuck(self) -> Stuck:
        blocks = "blocks" if self.sure else "may block"
        message = f"the webhook {self.webhook.name} fails closed, and {blocks} {self.request.purpose}"
        advice = f"{self.cause()}. {self.exemption()}, or keep a Ready pod behind {self.backend}."
        return Stuck(StuckReason.WEBHOOK_DOWN, message, advice, webhook=self.webhook.name)

    def cause(self) -> str:
        """The rule, selectors and conditions that bring the request to the webhook."""
        webhook, request = self.webhook, self.request
        parts = [f"the rule {webhook.rule_for(request)}"]
        if request.namespace:
            selector = str(webhook.namespaces)
            parts.append(f"the namespaceSelector {selector}" if selector else "no namespaceSelector")
        if selector := str(webhook.objects):
            parts.append(f"the objectSelector {selector}")
        parts += (f"the match condition {each.name}" for each in webhook.match_conditions)
        return f"In {webhook.configuration} it has {' and '.join(parts)}"

    def exemption(self) -> str:
        if namespace := self.request.namespace:
            return f"Exempt the namespace {namespace}"
        return f"Take {self.request.resource} out of that rule"


class Webhooks:
    """The webhooks that fail closed. Raises InputError if a configuration is unreadable."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.unjudged: list[Webhook] = []  # Nothing says which pods serve these. They are taken to work.
        backends: dict[tuple[str, str, int], Backend] = {}
        for webhook in (each for each in _webhooks_of(snapshot) if each.failure_policy != "Ignore"):
            named = webhook.client_config.service
            service = named and service_named(named.namespace, named.name, snapshot)
            if not named or not snapshot.knows(kinds.SERVICE) or (service and service.selector is None):
                self.unjudged.append(webhook)
                continue
            selector = (
                service.selector if service and named.port in {it.port for it in service.ports} else None
            )
            new = Backend(named.namespace, named.name, selector, [])
            backends.setdefault((named.namespace, named.name, named.port), new).webhooks.append(webhook)
        self.backends = list(backends.values())

    def pods_of(self, backend: Backend) -> Iterator[Pod]:
        """As the snapshot has them now, Ready or not."""
        pods = self._snapshot.pods.matching(backend.namespace, backend.selector)
        return (pod for pod in pods if not pod.terminating)

    def down(self, is_ready: Callable[[Pod], bool]) -> dict[Backend, Answer]:
        """The backends that have no such pod. Costs as much as the cluster has backends."""
        return {each: Answer.YES for each in self.backends if not any(map(is_ready, self.pods_of(each)))}

    def refusal(self, requests: Iterable[Request], down: Mapping[Backend, Answer]) -> WebhookRefusal | None:
        """The first sure refusal of any of the requests, or else the first possible one."""
        requests = list(requests)
        return surest((each for backend in down for each in self.refusals_by(backend, requests)), down)

    def refusals_by(self, backend: Backend, requests: list[Request]) -> Iterator[WebhookRefusal]:
        """What its webhooks refuse while it is down."""
        for request in requests:
            namespace = self._snapshot.namespace(request.namespace)
            for webhook in backend.webhooks:
                if called := webhook.is_called_for(request, namespace):
                    yield WebhookRefusal(webhook, backend, request, sure=called is Answer.YES)


def surest(refusals: Iterable[WebhookRefusal], down: Mapping[Backend, Answer]) -> WebhookRefusal | None:
    """A refusal is no surer than that its backend is down."""
    found = (each if down.get(each.backend) is Answer.YES else each._replace(sure=False) for each in refusals)
    return max(found, key=lambda each: each.sure, default=None)


class _Configuration(msgspec.Struct):
    webhooks: tuple[Webhook, ...] = ()


def _webhooks_of(snapshot: Snapshot) -> Iterator[Webhook]:
    decode = msgspec.json.Decoder(_Configuration).decode
    for kind in kinds.WEBHOOK_CONFIGURATIONS:
        for each in sorted(
            (it for it in snapshot.stored(kind) if isinstance(it, Extra)), key=lambda it: it.name
        ):
            name = f"{kind.name} {each.name}"
            try:
                webhooks = read(decode, each.json).webhooks
            except InputError as error:
                raise InputError(f"{name}: {error}") from None
            yield from (msgspec.structs.replace(webhook, configuration=name) for webhook in webhooks)
