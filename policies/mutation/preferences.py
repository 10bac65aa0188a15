"""Finds the preferred affinities that a pod's author wrote, so that our rules do not outweigh them."""

from podspread.policies.model import MAX_WEIGHT, AffinityTerm, NodeSet, Pod
from podspread.policies.mutation.existing_rules import no_node_has
from podspread.policies.names import HOSTNAME
from podspread.policies.selection.siblings import is_about_siblings

# Beside an author's term of this weight or more, a term of weight 1 only breaks ties.
_HEAVY_WEIGHT = 50


def prefers_some_nodes(pod: Pod, usable: NodeSet | None) -> bool:
    """Whether a preferred node affinity favours some of the pod's nodes over others."""
    if usable is None:
        return bool(pod.spec.node_preferences)
    matches = (usable.matching([each.preference]) for each in pod.spec.node_preferences)
    return any(nodes and nodes != usable for nodes in matches)


def conflicting_terms(pod: Pod, usable: NodeSet | None) -> list[AffinityTerm]:
    """The pod's preferred affinity and anti-affinity terms that spreading could work against.

    Anti-affinity to its siblings' hosts is not among them, because it asks for spreading too.
    """
    avoiding = (term for term in pod.spec.anti_affinity if not _is_about_siblings_hosts(term, pod))
    return _preferred((*pod.spec.affinity, *avoiding), usable)


def safe_term_weight(pod: Pod, usable: NodeSet | None) -> int:
    """The weight for an anti-affinity term of ours, which is summed with the author's preferred terms.

    It is the maximum if the author has none, and 1 if all of theirs are heavy. Otherwise it is 0: add no
    term, because even weight 1 could outweigh a light one.
    """
    if not (terms := _preferred((*pod.spec.affinity, *pod.spec.anti_affinity), usable)):
        return MAX_WEIGHT
    return 1 if all((term.weight or 0) >= _HEAVY_WEIGHT for term in terms) else 0


def _preferred(terms: tuple[AffinityTerm, ...], usable: NodeSet | None) -> list[AffinityTerm]:
    """The preferred terms, except those that match no pod or no node."""
    return [
        term
        for term in terms
        if not term.required and term.selector is not None and not no_node_has(term.topology_key, usable)
    ]


def _is_about_siblings_hosts(term: AffinityTerm, pod: Pod) -> bool:
    return term.topology_key == HOSTNAME and is_about_siblings(term, pod)
