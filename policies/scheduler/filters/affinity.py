"""Required affinity and anti-affinity between pods. Terminating pods count here, though not for spread."""

from collections.abc import Iterator
from itertools import chain

from podspread.policies import names
from podspread.policies.model import AffinityTerm, Node, NodeSet, Pod, Requirement
from podspread.policies.scheduler.filters.counts import CountingFilter, DomainCounts
from podspread.policies.scheduler.filters.terms import (
    NamespacedTerm,
    TermIndex,
    counted_by,
    describe,
    matches,
)
from podspread.policies.scheduler.plugin import same_labels
from podspread.policies.scheduler.view import ClusterView

_AllowedByTerm = Iterator[tuple[AffinityTerm, NodeSet]]  # The nodes that each term allows.


class InterPodAffinity(CountingFilter):
    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self._anti_affinity_terms = TermIndex(snapshot)
        for pod in snapshot.placed_pods():
            if pod.spec.anti_affinity and pod.spec.anti_affinity[0].required:
                self.placed(pod)

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        super().node_changed(old, new)
        if not same_labels(old, new):
            self._anti_affinity_terms.forget_nodes()

    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        allowed_by_term = self._others_anti_affinity(pod)
        if pod.spec.affinity or pod.spec.anti_affinity:
            allowed_by_term = chain(self._own_affinity(pod), self._own_anti_affinity(pod), allowed_by_term)
        for _, allowed in allowed_by_term:
            nodes &= allowed
        return nodes

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        reasons = (
            (self._own_affinity(pod), "has no pod {pods}, which the pod's affinity requires (by {key})"),
            (
                self._own_anti_affinity(pod),
                "has a pod {pods}, which the pod's anti-affinity forbids (by {key})",
            ),
            (
                self._others_anti_affinity(pod),
                "has a pod whose anti-affinity keeps away any pod {pods} (by {key})",
            ),
        )
        return next(
            reason.format(pods=describe(term), key=term.topology_key)
            for by_term, reason in reasons
            for term, allowed in by_term
            if nodes - allowed
        )

    def closed_domains(self, pod: Pod) -> Iterator[Requirement]:
        """What required anti-affinity, the pod's own or another's, asks of a node that has no pod yet."""
        for term, allowed in chain(self._own_anti_affinity(pod), self._others_anti_affinity(pod)):
            if (key := term.topology_key) != names.HOSTNAME:
                yield Requirement(key, "NotIn", tuple((self.snapshot.nodes - allowed).domains(key)))

    def _record(self, pod: Pod, step: int) -> None:
        self.counts.record(pod, step)
        for term in pod.spec.anti_affinity:
            if term.required and (domain := self.snapshot.domain_of(pod, term.topology_key)) is not None:
                self._anti_affinity_terms.add(NamespacedTerm(term, pod.namespace), domain, step)

    def _own_affinity(self, pod: Pod) -> _AllowedByTerm:
        if not (terms := _required(pod.spec.affinity, pod)):
            return
        partners = [self._meeting_all(terms, term.topology_key, pod.namespace) for term in terms]
        first_of_its_group = not any(partners) and all(
            matches(self.snapshot, term, pod, home=pod.namespace) for term in terms
        )
        nodes = self.snapshot.nodes
        for term, found in zip(terms, partners, strict=True):
            yield (
                term,
                nodes.labelled(term.topology_key) if first_of_its_group else nodes - found.outside(nodes),
            )

    def _own_anti_affinity(self, pod: Pod) -> _AllowedByTerm:
        for term in _required(pod.spec.anti_affinity, pod):
            yield (
                term,
                self._meeting_all([term], term.topology_key, pod.namespace).outside(self.snapshot.nodes),
            )

    def _others_anti_affinity(self, pod: Pod) -> _AllowedByTerm:
        for term, domains in self._anti_affinity_terms.matching(pod):
            yield term, domains.outside(self.snapshot.nodes)

    def _meeting_all(self, terms: list[AffinityTerm], key: str, home: str) -> DomainCounts:
        """Counts the pods that match every one of the terms."""
        return self.counts.of(counted_by(self.snapshot, terms, key, home=home))


def _required(terms: tuple[AffinityTerm, ...], pod: Pod) -> list[AffinityTerm]:
    return [term.resolved(pod.labels) for term in terms if term.required]
