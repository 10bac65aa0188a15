"""Chooses the preferred rules for `inject: auto`, which must not place a pod worse than no rule would.

For each entry of the policy, the first choice is the rule as written. The second is preferred
anti-affinity. The last is no rule, which leaves the key to the reconciler.

Three facts about kube-scheduler decide between them:

- A pod without topology spread constraints gets built-in ones, on zone and host. Adding any constraint
  turns both off. Adding anti-affinity leaves them on.
- A pod's soft (ScheduleAnyway) constraints are summed into one score. Each adds `maxSkew - 1` to every
  node's sum, and nodes are compared by the ratio of their sums. So one large `maxSkew` weakens all of the
  pod's soft constraints. This module calls the total of `maxSkew - 1` the *slack*.
- Preferred pod affinity and anti-affinity terms are summed into a second score, and preferred node affinity
  into a third. Each score is scaled to the same range, so a low weight gives way only to other terms of the
  same score.

tests/e2e/admission/twins.py checks the outcomes on the real scheduler.
"""

from typing import NamedTuple

from msgspec.structs import replace

from podspread.policies.config.schema import SpreadRule
from podspread.policies.model import AffinityTerm, Constraint, NodeSet, Pod, Rule, SpreadMethod
from podspread.policies.model.nodes.domains import has_placeholder_zone, is_virtual
from podspread.policies.model.nodes.platforms import may_not_run_on_all
from podspread.policies.mutation import karpenter
from podspread.policies.mutation.existing_rules import (
    has_constraint,
    ignores_soft_constraints,
    no_node_has,
    working_rules,
)
from podspread.policies.mutation.new_rules import constraint_for, term_for, with_rules
from podspread.policies.mutation.preferences import conflicting_terms, prefers_some_nodes, safe_term_weight
from podspread.policies.names import HOSTNAME, ZONE
from podspread.policies.selection.siblings import Siblings, keeps_together

# The built-in constraints have maxSkew 3 on hosts and 5 on zones.
_BUILT_IN_SLACK = (3 - 1) + (5 - 1)
# Karpenter puts at most maxSkew replicas on a node that it starts, so 1 would buy a node for each replica.
_MIN_KARPENTER_HOST_SKEW = 3


class Situation(NamedTuple):
    """The pod that is being admitted, and what is known of its workload and its nodes."""

    pod: Pod
    siblings: Siblings
    # The nodes that the pod may run on. None if they are unknown: every node is then assumed to have every
    # topology key, and all zones to be the same size.
    usable: NodeSet | None
    large: bool  # The cluster has more nodes than `antiAffinityNodeLimit`.


def auto_rules(entries: list[SpreadRule], situation: Situation, *, forced: list[Rule]) -> list[Rule]:
    """The rules to add for the policy's `inject: auto` entries.

    `forced` has the rules that the pod gets in any case, from entries that are required or `inject: always`.
    """
    if situation.usable is not None and not situation.usable:
        return []  # With no node to look at, we cannot rule out that Karpenter will start them.
    with_forced = situation._replace(pod=with_rules(situation.pod, forced)) if forced else situation
    rules = _choose_rules(_entries_with_safe_keys(entries, with_forced, forced), with_forced)
    if turns_built_in_off(situation.pod, forced):
        missing = {ZONE, HOSTNAME} - {rule.topology_key for rule in rules}
        rules += _built_in_substitutes([it for it in entries if it.topology_key in missing], situation)
    return rules


def turns_built_in_off(pod: Pod, added: list[Rule]) -> bool:
    """Whether `added` gives the pod its first constraint, which ends the scheduler's built-in spreading."""
    return not pod.spec.constraints and any(isinstance(rule, Constraint) for rule in added)


def unspread_keys(pod: Pod, usable: NodeSet | None, added: list[Rule]) -> list[str]:
    """Of zone and host, the keys that the pod would not be spread over without the built-in constraints.

    A key is left out if no node has it, or if the author wants the replicas together on it.
    """
    covered = keeps_together(pod) | {rule.topology_key for rule in (*working_rules(pod, usable), *added)}
    return [key for key in (ZONE, HOSTNAME) if key not in covered and not no_node_has(key, usable)]


# Which topology keys get a rule


def _entries_with_safe_keys(
    entries: list[SpreadRule], situation: Situation, forced: list[Rule]
) -> list[SpreadRule]:
    """Drop each entry for which any rule, of either method, could make the placement worse."""
    pod, usable = situation.pod, situation.usable
    if usable is not None and _has_misleading_nodes(pod, usable):
        return []
    keys = {entry.topology_key for entry in entries}
    if any(term.topology_key != ZONE for term in conflicting_terms(pod, usable)):
        # A zone term counts every sibling in the zone, so even at weight 1 it could outweigh the author's.
        keys.discard(ZONE)
    if usable is not None:
        keys = {key for key in keys if _enough_nodes_have(key, usable)}
        if HOSTNAME not in keys and usable.labelled(ZONE) != usable:
            # A zone term never counts against a node without a zone. With no host rule, pods pile up there.
            keys.discard(ZONE)
        # A host rule beside our zone rule is the pair that the built-in constraints have, so it is safe.
        has_zone_rule = ZONE in keys or any(rule.topology_key == ZONE for rule in forced)
        to_check = keys - {ZONE, HOSTNAME} if has_zone_rule else keys
        keys = keys - {key for key in to_check if _would_crowd_a_zone(key, pod, usable)}
    return [entry for entry in entries if entry.topology_key in keys]


def _has_misleading_nodes(pod: Pod, usable: NodeSet) -> bool:
    """Whether the scheduler would see an empty domain where a replica should not be sent.

    Those are AKS's numbered non-zones, virtual nodes, and nodes on which the pod's images may not run.
    """
    if usable.having(has_placeholder_zone) and len(usable.domains(ZONE)) > 1:
        return True
    return bool(usable.having(is_virtual)) or may_not_run_on_all(pod.spec, usable)


def _enough_nodes_have(key: str, usable: NodeSet) -> bool:
    """Zone and host may be missing on some nodes, as for the built-in constraints. Other keys may not."""
    labelled = usable.labelled(key)
    return bool(labelled) if key in (ZONE, HOSTNAME) else labelled == usable


def _would_crowd_a_zone(key: str, pod: Pod, usable: NodeSet) -> bool:
    """Whether spreading over this key, such as hosts or racks, would favour the zone that has most of them.

    It would not if the pod has a required zone constraint, or an affinity or anti-affinity term on zones.
    """
    on_zone = (it for it in (*working_rules(pod, usable), *pod.spec.affinity) if it.topology_key == ZONE)
    if any(rule.required or isinstance(rule, AffinityTerm) for rule in on_zone):
        return False
    zones = (usable.labelled(ZONE, [zone]) for zone in usable.domains(ZONE))
    sizes = {len(nodes if key == HOSTNAME else nodes.domains(key)) for nodes in zones}
    if usable.labelled(ZONE) != usable:
        sizes.add(1)  # A node without a zone counts as a zone of its own.
    return len(sizes) > 1


# Which rule each of those keys gets


def _choose_rules(entries: list[SpreadRule], situation: Situation) -> list[Rule]:
    """Use the entries as written if all of them are safe. If not, use anti-affinity for all of them.

    Anti-affinity is ruled out in a large cluster, where it is slow to score, and on Karpenter's nodes, where
    it buys a node for each replica. There, a pod that has lost the built-in constraints anyway gets the
    entries that are safe, and any other pod gets nothing.
    """
    pod = situation.pod
    on_karpenter = karpenter.provisions_for(pod.spec, situation.usable)
    if pod.spec.node_preferences and (on_karpenter or prefers_some_nodes(pod, situation.usable)):
        return []  # Stronger spreading than the built-in one could outweigh the author's node preference.

    terms_allowed = not (situation.large or on_karpenter)
    written = (_as_written(entry, situation, terms_allowed=terms_allowed) for entry in entries)
    safe = [rule for rule in written if _is_safe(rule, situation)]
    if on_karpenter:
        safe = _loosened_for_karpenter(safe, situation)
    if len(safe) == len(entries) and _keeps_built_in_coverage(safe, situation):
        weaker_than_built_in = not pod.spec.constraints and _slack(safe) > _BUILT_IN_SLACK
        return [] if weaker_than_built_in else safe
    if not terms_allowed:
        return safe if pod.spec.constraints else []
    weight = safe_term_weight(pod, situation.usable)
    return [term_for(entry, situation.siblings.selector, weight=weight) for entry in entries if weight]


def _as_written(entry: SpreadRule, situation: Situation, *, terms_allowed: bool) -> Rule:
    if entry.method is SpreadMethod.ANTI_AFFINITY and terms_allowed:
        return term_for(entry, situation.siblings.selector)
    return constraint_for(entry, situation.siblings.selector)


def _is_safe(rule: Rule, situation: Situation) -> bool:
    """Whether the rule keeps the pod valid, takes effect on every node, and weakens none of the author's."""
    pod, usable, key = situation.pod, situation.usable, rule.topology_key
    if isinstance(rule, AffinityTerm):
        return safe_term_weight(pod, usable) == rule.weight
    if situation.siblings.guessed:
        return False  # If the selector misses the siblings, the built-in spreading is lost for nothing.
    if conflicting_terms(pod, usable):
        return False  # A constraint has no weight by which to give way to them.
    if has_constraint(pod, key, required=False) or ignores_soft_constraints(pod, usable):
        return False
    if (rule.max_skew > 1 or _is_the_only_zone(key, usable)) and _has_soft_constraint(situation):
        return False  # It would add the same to every node's sum, which weakens the pod's other constraint.
    return usable is None or usable.labelled(key) == usable


def _has_soft_constraint(situation: Situation) -> bool:
    rules = working_rules(situation.pod, situation.usable)
    return any(isinstance(rule, Constraint) and not rule.required for rule in rules)


def _is_the_only_zone(key: str, usable: NodeSet | None) -> bool:
    return key == ZONE and usable is not None and len(usable.domains(ZONE)) == 1


def _keeps_built_in_coverage(rules: list[Rule], situation: Situation) -> bool:
    """False if the rules turn the built-in constraints off, and do not replace them on both zone and host."""
    constrained = {rule.topology_key for rule in rules if isinstance(rule, Constraint)}
    if not constrained or situation.pod.spec.constraints:
        return True
    if any(rule.topology_key == ZONE for rule in rules) and ZONE not in constrained:
        # A zone term and a host constraint are separate scores, so hosts could win over zones.
        return False
    return not unspread_keys(situation.pod, situation.usable, rules)


def _loosened_for_karpenter(rules: list[Rule], situation: Situation) -> list[Rule]:
    """Raise the host constraint's maxSkew, so that Karpenter may put several replicas on a new node.

    It is raised until the rules have as much slack as the built-in constraints.
    """
    others = [rule for rule in rules if rule.topology_key != HOSTNAME]
    if _has_soft_constraint(situation):
        return others  # That much slack would weaken the constraint that the pod already has.
    loosest = max(_MIN_KARPENTER_HOST_SKEW, 1 + _BUILT_IN_SLACK - _slack(others))
    return [
        replace(rule, max_skew=max(rule.max_skew, loosest))
        if isinstance(rule, Constraint) and rule.topology_key == HOSTNAME
        else rule
        for rule in rules
    ]


def _built_in_substitutes(entries: list[SpreadRule], situation: Situation) -> list[Rule]:
    """Loose constraints that stand in for the built-in ones, which a forced constraint has turned off."""
    rules = (constraint_for(entry, situation.siblings.selector) for entry in entries)
    loosened = (replace(rule, max_skew=max(rule.max_skew, 1 + _BUILT_IN_SLACK)) for rule in rules)
    return [rule for rule in loosened if _is_safe(rule, situation)]


def _slack(rules: list[Rule]) -> int:
    return sum(rule.max_skew - 1 for rule in rules if isinstance(rule, Constraint))
