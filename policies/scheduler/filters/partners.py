"""Enforces a pod's independent affinity terms. A partner is a pod that matches one of the terms."""

from collections.abc import Iterator
from functools import reduce
from operator import or_

from podspread.policies.model import AffinityTerm, NodeSet, Pod, Requirement, Selector
from podspread.policies.model.annotations.independent_terms import independent_terms
from podspread.policies.model.selector_index import SelectorIndex
from podspread.policies.scheduler.filters.counts import CountingFilter
from podspread.policies.scheduler.filters.terms import counted_by, describe, domains_of, matched, matches
from podspread.policies.scheduler.view import ClusterView

_NAMESPACE = " namespace"  # Stands for a label that names a pod's namespace. No real key has a space.


def partners(snapshot: ClusterView, term: AffinityTerm, *, home: str) -> list[Pod]:
    """The scheduled pods that meet the term of a pod in `home`. Terminating pods do not count."""
    return [pod for pod in matched(snapshot, term, home=home) if not pod.terminating]


def allowed_domains(snapshot: ClusterView, pod: Pod, term: AffinityTerm) -> frozenset[str] | None:
    """The domains that have a partner other than the pod. None allows any: it is the first of its group."""
    term, itself = term.resolved(pod.labels), snapshot.pods.get(pod.namespace, pod.name)
    others = (each for each in partners(snapshot, term, home=pod.namespace) if each is not itself)
    domains = domains_of(snapshot, others, term.topology_key)
    return None if not domains and matches(snapshot, term, pod, home=pod.namespace) else domains


class IndependentAffinity(CountingFilter):
    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self._terms: SelectorIndex[tuple[str, str, int]] = SelectorIndex()  # Namespace, pod, position.
        for pod in snapshot.placed_pods():
            if pod.spec.affinity:
                self.placed(pod)

    def possible_dependents(self, pod: Pod) -> Iterator[tuple[Pod, AffinityTerm]]:
        """The placed pods that are not terminating, with each independent term that may match this pod."""
        for namespace, name, position in self._terms.matching({**pod.labels, _NAMESPACE: pod.namespace}):
            dependent = self.snapshot.pods.get(namespace, name)
            assert dependent
            yield dependent, independent_terms(dependent)[position].resolved(dependent.labels)

    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        for term in independent_terms(pod):
            nodes = self._meeting(term, pod, nodes)
        return nodes

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        for term in independent_terms(pod):
            if not (nodes := self._meeting(term, pod, nodes)):
                break
        return f"has no pod {describe(term)}, which the pod's affinity requires (by {term.topology_key})"

    def _record(self, pod: Pod, step: int) -> None:
        self.counts.record(pod, step)
        for position, term in enumerate(() if pod.terminating else independent_terms(pod)):
            if step > 0:
                self._terms.add((pod.namespace, pod.name, position), _with_namespaces(term, pod))
            else:
                self._terms.remove((pod.namespace, pod.name, position))

    def _meeting(self, term: AffinityTerm, pod: Pod, nodes: NodeSet) -> NodeSet:
        """The nodes in `allowed_domains`, found without looking at every partner."""
        term, home = term.resolved(pod.labels), pod.namespace
        counted = counted_by(self.snapshot, [term], term.topology_key, home=home)._replace(terminating=False)
        partnered = self.counts.by_count_without(counted, pod).values()
        if not partnered and matches(self.snapshot, term, pod, home=home):
            return nodes.labelled(term.topology_key)
        return nodes & reduce(or_, partnered, nodes.none())


def _with_namespaces(term: AffinityTerm, pod: Pod) -> Selector:
    selector = term.resolved(pod.labels).selector or Selector()
    if term.namespace_selector is not None:
        return selector
    return Selector(
        (*selector.requirements, Requirement(_NAMESPACE, "In", term.namespaces or (pod.namespace,)))
    )
