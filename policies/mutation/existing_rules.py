"""Sorts a pod's own spread constraints and anti-affinity terms into those that work and those that cannot.

Throughout, `usable` is the set of nodes that the pod may run on, or None if the nodes are unknown.
"""

from collections.abc import Iterator

from podspread.policies.model import Constraint, NodeSet, Pod, Rule
from podspread.policies.selection.siblings import is_about_siblings


def working_rules(pod: Pod, usable: NodeSet | None) -> list[Rule]:
    """The constraints and anti-affinity terms that keep the pod apart from its siblings."""
    spec = pod.spec
    if not (spec.constraints or spec.anti_affinity):
        return []
    soft_ignored = ignores_soft_constraints(pod, usable)
    constraints = (
        it for it in spec.constraints if _counts_pod(it, pod) and (it.required or not soft_ignored)
    )
    terms = (it for it in spec.anti_affinity if is_about_siblings(it, pod))
    rules: tuple[Rule, ...] = (*constraints, *terms)
    return [rule for rule in rules if not no_node_has(rule.topology_key, usable)]


def ignores_soft_constraints(pod: Pod, usable: NodeSet | None) -> bool:
    """Whether the scheduler ignores all of the pod's ScheduleAnyway constraints.

    It skips a node that lacks the key of any one of them, so one key that no node has disables them all.
    """
    return any(not it.required and no_node_has(it.topology_key, usable) for it in pod.spec.constraints)


def has_constraint(pod: Pod, key: str, *, required: bool) -> bool:
    """Whether the pod has a constraint with this key and action. A second one would make it invalid."""
    return any((it.topology_key, it.required) == (key, required) for it in pod.spec.constraints)


def no_node_has(key: str, usable: NodeSet | None) -> bool:
    """Whether the pod has nodes to run on, and none of them has this label."""
    return usable is not None and bool(usable) and not usable.labelled(key)


def broken_rule_warnings(pod: Pod, usable: NodeSet | None) -> Iterator[str]:
    for constraint in pod.spec.constraints:
        if fault := _constraint_fault(constraint, pod, usable):
            yield f"the pod's topology spread constraint on {constraint.topology_key} {fault}"
    # A term that selects other pods is no mistake: that is how a pod avoids another workload.
    for term in pod.spec.anti_affinity:
        if term.selector is None:
            yield f"the pod's anti-affinity on {term.topology_key} selects no pod; give it a labelSelector"
        elif no_node_has(term.topology_key, usable):
            yield f"the pod's anti-affinity on {term.topology_key} does nothing: its nodes lack that label"


def _constraint_fault(constraint: Constraint, pod: Pod, usable: NodeSet | None) -> str:
    if no_node_has(constraint.topology_key, usable):
        effect = "keeps it Pending" if constraint.required else "disables all its ScheduleAnyway constraints"
        return f"{effect}: its nodes lack that label"
    if _counts_pod(constraint, pod):
        return ""
    if constraint.selector is None or not constraint.selector.requirements:
        return "selects no pod; give it a labelSelector"
    return "does not spread its replicas: the labelSelector does not match the pod's own labels"


def _counts_pod(constraint: Constraint, pod: Pod) -> bool:
    return constraint.resolved(pod.labels).selects(pod.labels)
