"""One webhook of a configuration, and whether the API server calls it for a request."""

from enum import IntEnum
from functools import cached_property

import msgspec

from podspread.policies import names
from podspread.policies.model import Labels, Namespace, Selector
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


class Webhook(_Fields, dict=True):
    name: str = ""
    client_config: ClientConfig = msgspec.field(default_factory=ClientConfig)
    failure_policy: str = "Fail"
    rules: tuple[Rule, ...] = ()
    namespace_selector: LabelSelector = msgspec.field(default_factory=LabelSelector)
    object_selector: LabelSelector = msgspec.field(default_factory=LabelSelector)
    match_conditions: tuple[Condition, ...] = ()
    configuration: str = ""  # The kind and name of the object that holds it.

    @cached_property
    def namespaces(self) -> Selector:
        return _selector(self.namespace_selector)

    @cached_property
    def objects(self) -> Selector:
        return _selector(self.object_selector)

    @property
    def reads_the_object(self) -> bool:
        """If not, it treats all the pods of a namespace alike."""
        return bool(self.objects.requirements or self.match_conditions)

    def rule_for(self, request: Request) -> Rule | None:
        if (key := (request.operation, request.resource)) not in self._rules_found:
            self._rules_found[key] = next((each for each in self.rules if each.covers(request)), None)
        return self._rules_found[key]

    @cached_property
    def _rules_found(self) -> dict[tuple[str, str], Rule | None]:
        return {}

    def is_called_for(self, request: Request, namespace: Namespace | None) -> Answer:
        """`namespace` is the request's, unless the snapshot lacks it."""
        if not (self.rule_for(request) and (in_scope := self._covers(request, namespace))):
            return Answer.NO
        answers = {self._takes(request, labels) for labels in request.labels or (None,)}
        return min(in_scope, answers.pop() if len(answers) == 1 else Answer.MAYBE)

    def _covers(self, request: Request, namespace: Namespace | None) -> Answer:
        if not request.namespace:  # No namespaceSelector exempts a cluster-scoped object.
            return Answer.YES
        if namespace:
            return _ANSWERS[self.namespaces.matches(namespace.labels)]
        answers = (
            _ANSWERS[each.accepts(request.namespace) if each.key == names.NAMESPACE_NAME else None]
            for each in self.namespaces.requirements
        )
        return min(answers, default=Answer.YES)

    def _takes(self, request: Request, labels: Labels | None) -> Answer:
        if labels is not None and not self.objects.matches(labels):
            return Answer.NO
        answers = [Answer.MAYBE if labels is None and self.objects.requirements else Answer.YES]
        for each in self.match_conditions:
            from podspread.policies.simulation.webhooks.conditions import holds

            answers.append(_ANSWERS[holds(each.expression, request, labels)])
        return min(answers)


_ANSWERS = {False: Answer.NO, None: Answer.MAYBE, True: Answer.YES}


def _selector(written: LabelSelector) -> Selector:
    return Selector.of(written.match_labels, written.match_expressions)
