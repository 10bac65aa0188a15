"""Builds the constraint or anti-affinity term for one entry of a policy's `spread`."""

from msgspec.structs import replace

from podspread.policies.config.schema import SpreadRule
from podspread.policies.model import MAX_WEIGHT, AffinityTerm, Constraint, Pod, Rule, Selector, SpreadMethod


def constraint_for(entry: SpreadRule, selector: Selector, *, required: bool = False) -> Constraint:
    return Constraint(
        topology_key=entry.topology_key,
        required=required,
        max_skew=entry.max_skew if entry.method is SpreadMethod.TOPOLOGY_SPREAD else 1,
        selector=selector,
        min_domains=entry.min_domains if required else 1,
        honors_taints=True,
    )


def term_for(entry: SpreadRule, selector: Selector, *, weight: int | None = MAX_WEIGHT) -> AffinityTerm:
    """A term without a weight is required."""
    return AffinityTerm(topology_key=entry.topology_key, selector=selector, weight=weight)


def with_rules(pod: Pod, rules: list[Rule]) -> Pod:
    if not rules:
        return pod
    constraints = (*pod.spec.constraints, *(rule for rule in rules if isinstance(rule, Constraint)))
    terms = [*pod.spec.anti_affinity, *(rule for rule in rules if isinstance(rule, AffinityTerm))]
    terms.sort(key=lambda term: not term.required)
    return replace(pod, spec=replace(pod.spec, constraints=constraints, anti_affinity=tuple(terms)))
