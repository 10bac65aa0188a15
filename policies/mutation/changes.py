"""What admission changes in a pod that has a policy.

The webhook turns these changes into a JSON Patch. The planner simulates a replacement with the same ones.
"""

from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.config.schema import Config, Policy
from podspread.policies.model import NodeSet, Pod, Rule, Strength
from podspread.policies.model.annotations.applied import VERSION, AddedRule, Applied, applied_to, authored
from podspread.policies.model.annotations.independent_terms import (
    asks_for_independence,
    loosened,
    loosened_positions,
)
from podspread.policies.mutation.new_rules import with_rules
from podspread.policies.mutation.spread_rules import DecidedRules, decide_rules
from podspread.policies.selection.siblings import StatefulSets, siblings_of

_NO_RECONCILER = "no reconciler is running, so one pod must meet all the required affinity terms"


class Facts(NamedTuple):
    """The cluster state that admission depends on."""

    nodes: NodeSet | None  # If None, every node is assumed to have every topology key.
    stateful_set: StatefulSets
    gates_lifted: bool  # A reconciler is running, so a scheduling gate that we add will be lifted.


class Changes(msgspec.Struct, frozen=True, kw_only=True):
    pod: Pod  # The pod, with these changes made to its spec.
    applied: Applied  # The value of its podspread.dev/applied annotation.
    withdrawn: tuple[int, ...] = ()  # The positions of our constraints that are taken out again.
    terms_loosened: bool = False  # Its required pod affinity terms become preferred and independent.
    added: tuple[Rule, ...] = ()
    warnings: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()  # The topology keys of required rules that were left out or weakened.

    def annotated_pod(self) -> Pod:
        """The pod as the API server would store it, except that scheduling gates are left out."""
        return replace(self.pod, annotations={**self.pod.annotations, names.APPLIED: self.applied.dumps()})


def changes_to(pod: Pod, policy: Policy, config: Config, facts: Facts) -> Changes:
    # The API server calls again if a later webhook changes the pod. The first call's annotation is extended.
    changes = Changes(pod=pod, applied=replace(applied_to(pod), version=VERSION, policy=policy.name))
    if changes.applied.rules:
        changes = _withdraw_duplicates(changes)
    original = (
        replace(pod, spec=authored(changes.annotated_pod())) if names.APPLIED in pod.annotations else pod
    )
    if asks_for_independence(pod):
        if facts.gates_lifted:
            applied = replace(changes.applied, independent=loosened_positions(changes.pod))
            changes = replace(changes, pod=loosened(changes.pod), applied=applied, terms_loosened=True)
        else:
            changes = replace(changes, warnings=(_NO_RECONCILER,))
    decision = decide_rules(
        original,
        policy,
        siblings_of(pod, policy, facts.stateful_set),
        None if facts.nodes is None else facts.nodes.usable_by(original.spec),
        large=facts.nodes is not None and len(facts.nodes) > config.anti_affinity_node_limit,
        independent=bool(changes.applied.independent),
    )
    return _add_spread_rules(changes, decision)


def _withdraw_duplicates(changes: Changes) -> Changes:
    """Remove our constraint if a later webhook added one with its key and action, which is invalid."""
    constraints = changes.pod.spec.constraints
    ours: dict[AddedRule, int] = {}
    for rule in changes.applied.rules:
        duplicates = [at for at, each in enumerate(constraints) if AddedRule.of(each) == rule]
        if len(duplicates) > 1:
            ours[rule] = next((at for at in duplicates if constraints[at].honors_taints), duplicates[0])
    kept = tuple(each for at, each in enumerate(constraints) if at not in ours.values())
    return replace(
        changes,
        pod=replace(changes.pod, spec=replace(changes.pod.spec, constraints=kept)),
        applied=replace(changes.applied, rules=tuple(it for it in changes.applied.rules if it not in ours)),
        withdrawn=tuple(ours.values()),
    )


def _add_spread_rules(changes: Changes, decision: DecidedRules) -> Changes:
    added, noted = decision.rules, changes.applied.rules
    if noted:  # Keep what an earlier call added, even if this one would choose another method.
        spec = changes.pod.spec
        present = {*map(AddedRule.of, spec.constraints), *map(AddedRule.of, spec.anti_affinity)}
        done = {(it.topology_key, it.strength is Strength.REQUIRED) for it in noted if it in present}
        added = [rule for rule in added if (rule.topology_key, rule.required) not in done]
    return replace(
        changes,
        pod=with_rules(changes.pod, added),
        applied=replace(changes.applied, rules=tuple(dict.fromkeys((*noted, *map(AddedRule.of, added))))),
        added=tuple(added),
        warnings=(*changes.warnings, *decision.warnings),
        skipped=tuple(decision.not_required),
    )
