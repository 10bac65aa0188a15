"""One webhook of a configuration, and whether the API server calls it for a request."""

from enum import IntEnum

import msgspec

from podspread.policies.model import Labels, Selector
from podspread.policies.model.decoding.wire import LabelSelector
from podspread.policies.simulation.webhooks.requests import Request


class Answer(IntEnum):
    """In this order, `min` is "and", and `max` is "or"."""

    NO = 0
    MAYBE = 1
    YES = 2


class _Fields(msgspec.Struct, rename="camel", eq=False):
    pass


class Rule(_Fields):
    operations: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    api_versions: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    scope: str = "*"

    def covers(self, request: Request) -> bool:
        resource, _, subresource = request.resource.partition("/")
        listed = (each.partition("/") for each in self.resources)
        return (
            not {"*", request.operation}.isdisjoint(self.operations)
            and not {"*", ""}.isdisjoint(self.api_groups)
            and not {"*", "v1"}.isdisjoint(self.api_versions)
            and self.scope in ("*", "Namespaced" if request.namespace else "Cluster")
            and any(main in ("*", resource) and sub in ("*", subresource) for main, _, sub in listed)
        )

    def __str__(self) -> str:
        return f"{','.join(self.operations)} {','.join(self.resources)}"


class Condition(_Fields):
    name: str = ""
    expression: str = ""


class ServiceReference(_Fields):
    namespace: str = ""
    name: str = ""
    port: int = 443


class ClientConfig(_Fields):
    service: ServiceReference | None = None  # None if it has a `url`.


class Webhook(_Fields):
    name: str = ""
    client_config: ClientConfig = msgspec.field(default_factory=ClientConfig)
    failure_policy: str = "Fail"
    rules: tuple[Rule, ...] = ()
    namespace_selector: LabelSelector = msgspec.field(default_factory=LabelSelector)
    object_selector: LabelSelector = msgspec.field(default_factory=LabelSelector)
    match_conditions: tuple[Condition, ...] = ()
    configuration: str = ""  # The kind and name of the object that holds it.

    def rule_for(self, request: Request) -> Rule | None:
        return next((each for each in self.rules if each.covers(request)), None)

    def is_called_for(self, request: Request, namespace_labels: Labels) -> Answer:
        # No namespaceSelector exempts a cluster-scoped object.
        if request.namespace and not selector_of(self.namespace_selector).matches(namespace_labels):
            return Answer.NO
        if not self.rule_for(request):
            return Answer.NO
        answers = {self._takes(request, labels) for labels in request.labels or (None,)}
        return answers.pop() if len(answers) == 1 else Answer.MAYBE

    def _takes(self, request: Request, labels: Labels | None) -> Answer:
        selector = selector_of(self.object_selector)
        if labels is not None and not selector.matches(labels):
            return Answer.NO
        answers = [Answer.MAYBE if labels is None and selector.requirements else Answer.YES]
        for each in self.match_conditions:
            from podspread.policies.simulation.webhooks.conditions import holds

            answers.append(_ANSWERS[holds(each.expression, request, labels)])
        return min(answers)


_ANSWERS = {False: Answer.NO, None: Answer.MAYBE, True: Answer.YES}


def selector_of(written: LabelSelector) -> Selector:
    return Selector.of(written.match_labels, written.match_expressions)
