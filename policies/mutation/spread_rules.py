"""Decides which of a policy's spread rules a new pod gets."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from podspread.policies.config.schema import Inject, Policy, SpreadRule
from podspread.policies.model import Constraint, NodeSet, Pod, Rule, SpreadMethod, Strength
from podspread.policies.model.nodes.domains import in_domains
from podspread.policies.mutation.auto_rules import Situation, auto_rules, turns_built_in_off, unspread_keys
from podspread.policies.mutation.existing_rules import (
    broken_rule_warnings,
    has_constraint,
    ignores_soft_constraints,
    working_rules,
)
from podspread.policies.mutation.new_rules import constraint_for, term_for
from podspread.policies.names import HOSTNAME
from podspread.policies.selection.siblings import Siblings, keeps_together


class DecidedRules(NamedTuple):
    rules: list[Rule]
    not_required: dict[str, str]  # By topology key, why a required rule is weakened or left out.
    warnings: list[str]


def decide_rules(
    pod: Pod,
    policy: Policy,
    siblings: Siblings | None,
    usable: NodeSet | None,
    *,
    large: bool,
    independent: bool,
) -> DecidedRules:
    """The rules to add to the pod, and the warnings for its author.

    `pod` is as its author wrote it, without anything that an earlier call added. `usable` and `large` are as
    in `Situation`. `independent` says that the pod has independent affinity terms, which podspread enforces.
    """
    existing = working_rules(pod, usable)
    entries = [it for it in policy.spread if it.inject is not Inject.NEVER and not _is_met(it, existing)]
    required = [entry for entry in entries if entry.strength is Strength.REQUIRED]
    if siblings is None:
        cause = "the pod has no label by which to select its siblings"
        rules, not_required = [], {entry.topology_key: cause for entry in required}
    else:
        situation = Situation(pod, siblings, usable, large)
        causes = ((it.topology_key, _why_not_required(it, situation, independent)) for it in required)
        not_required = {key: cause for key, cause in causes if cause}
        rules = _rules_for(entries, not_required, existing, situation)
    warnings = [
        *broken_rule_warnings(pod, usable),
        *(f"spread over {key} is not required: {cause}" for key, cause in not_required.items()),
        *_built_in_warnings(pod, policy, usable, rules),
    ]
    return DecidedRules(rules, not_required, warnings)


def _is_met(entry: SpreadRule, existing: list[Rule]) -> bool:
    """Whether the author has a working rule on the entry's key that is at least as strong as ours."""
    on_key = (rule for rule in existing if rule.topology_key == entry.topology_key)
    return any(rule.required or entry.strength is Strength.PREFERRED for rule in on_key)


def _rules_for(
    entries: list[SpreadRule], not_required: dict[str, str], existing: list[Rule], situation: Situation
) -> list[Rule]:
    """Build the required and `inject: always` rules first, since they decide which `auto` rules are safe."""
    pod = situation.pod
    together, taken = keeps_together(pod), {rule.topology_key for rule in existing}
    rules: list[Rule] = []
    automatic = []
    for entry in entries:
        key = entry.topology_key
        if entry.strength is Strength.REQUIRED and key not in not_required:
            rules.append(_required_rule(entry, situation, existing))
        elif key in together or key in taken:
            continue
        elif entry.inject is Inject.AUTO:
            automatic.append(entry)
        elif rule := _preferred_rule(entry, situation):
            rules.append(rule)
    return rules + auto_rules(automatic, situation, forced=rules) if automatic else rules


def _why_not_required(entry: SpreadRule, situation: Situation, independent: bool) -> str:
    """Why a required rule could make the pod invalid, or leave it Pending for good. Empty if it is safe."""
    pod, key = situation.pod, entry.topology_key
    together = keeps_together(pod)
    if key in together:
        return "the pod has affinity to its siblings on that key"
    if situation.usable is not None and not situation.usable:
        return "the pod has no node to run on yet"
    if not _all_nodes_have(key, situation.usable):
        return "some of the pod's nodes lack that label"
    if (
        entry.method is SpreadMethod.TOPOLOGY_SPREAD
        and (usable := situation.usable)
        and usable - in_domains(usable, key)
    ):
        return "some of the pod's nodes are virtual, or have a number in place of a zone"
    if situation.siblings.guessed:
        return "its siblings could only be guessed from its labels; set the policy's siblingLabels"
    if HOSTNAME in together:
        return "the pod has affinity to its siblings' nodes"
    if independent:
        return "the pod has independent affinity terms"
    if entry.method is SpreadMethod.TOPOLOGY_SPREAD and has_constraint(pod, key, required=True):
        return "the pod has a constraint about other pods on that key"
    return ""


def _required_rule(entry: SpreadRule, situation: Situation, existing: list[Rule]) -> Rule:
    selector = situation.siblings.selector
    if entry.method is SpreadMethod.ANTI_AFFINITY:
        return term_for(entry, selector, weight=None)
    # If the author's soft constraint allows more skew, allow it too, so that no pod stays Pending over it.
    on_key = (it for it in existing if isinstance(it, Constraint) and it.topology_key == entry.topology_key)
    max_skew = max([entry.max_skew, *(each.max_skew for each in on_key)])
    return replace(constraint_for(entry, selector, required=True), max_skew=max_skew)


def _preferred_rule(entry: SpreadRule, situation: Situation) -> Rule | None:
    """The preferred rule for an `inject: always` entry, or None if none can work.

    Anti-affinity replaces a constraint that would be invalid or ignored. In a large cluster, a constraint
    replaces anti-affinity.
    """
    pod, siblings, usable, large = situation
    if not _all_nodes_have(entry.topology_key, usable):
        return None
    blocked = has_constraint(pod, entry.topology_key, required=False) or ignores_soft_constraints(pod, usable)
    if not large and (blocked or entry.method is SpreadMethod.ANTI_AFFINITY):
        return term_for(entry, siblings.selector)
    return None if blocked else constraint_for(entry, siblings.selector)


def _all_nodes_have(key: str, usable: NodeSet | None) -> bool:
    """Whether every node of the pod has this label. Of nodes yet to come, only the hostname is assumed.

    A node without the label gets the lowest score from a soft constraint, and is refused by a hard one.
    """
    if usable is None:
        return True
    return usable.labelled(key) == usable if usable else key == HOSTNAME


def _built_in_warnings(pod: Pod, policy: Policy, usable: NodeSet | None, rules: list[Rule]) -> Iterator[str]:
    for key in unspread_keys(pod, usable, rules) if turns_built_in_off(pod, rules) else ():
        yield (
            f"policy {policy.name} turns off the scheduler's built-in spreading over {key}: "
            "it adds a topology spread constraint, but no rule on that key"
        )
