"""Which pods an affinity term matches, and which terms match a pod."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from podspread.policies import kinds, names
from podspread.policies.errors import CannotPredict
from podspread.policies.model import AffinityTerm, Pod, Requirement, Selector
from podspread.policies.model.selector_index import SelectorIndex
from podspread.policies.model.selectors import narrowest
from podspread.policies.scheduler.filters.counts import Counted, DomainCounts
from podspread.policies.scheduler.view import ClusterView, Index

_OF_NAMESPACE = "namespace "  # Before a label key, to set it apart from a pod's. No real key has a space.


def matches(snapshot: ClusterView, term: AffinityTerm, pod: Pod, *, home: str) -> bool:
    """Whether the term, on a pod in the namespace `home`, matches this pod."""
    return term.selects(pod.labels) and _covers(snapshot, term, pod.namespace, home)


def matched(snapshot: ClusterView, term: AffinityTerm, *, home: str) -> list[Pod]:
    """The scheduled pods that the term matches, terminating ones too."""
    return [pod for pod in matched_or_pending(snapshot, term, home=home) if pod.node]


def matched_or_pending(snapshot: ClusterView, term: AffinityTerm, *, home: str) -> list[Pod]:
    """Also those that it will match once they have a node."""
    if term.selector is None:
        return []
    covered = _covered_namespaces(snapshot, term, home=home)
    namespaces = snapshot.pods.namespaces_with(term.selector) if covered is None else covered
    return [pod for each in namespaces for pod in snapshot.pods.matching(each, term.selector)]


def counted_by(snapshot: ClusterView, terms: list[AffinityTerm], key: str, *, home: str) -> Counted:
    """The pods that match all the terms, terminating ones too."""
    requirements: tuple[Requirement, ...] = ()
    namespaces: frozenset[str] | None = None
    for term in terms:
        if term.selector is None:
            return Counted(key, None, None, terminating=True)
        requirements += term.selector.requirements
        if (covered := _covered_namespaces(snapshot, term, home=home)) is not None:
            namespaces = frozenset(covered) if namespaces is None else namespaces.intersection(covered)
    return Counted(key, Selector(requirements), namespaces, terminating=True)


def _covered_namespaces(snapshot: ClusterView, term: AffinityTerm, *, home: str) -> Collection[str] | None:
    """The term's namespaces, or None for all. Those in which it matches no pod may be left out."""
    if (selector := term.namespace_selector) is None:
        return dict.fromkeys(term.namespaces or (home,))
    if not selector.requirements:
        return None
    candidates = snapshot.pods.namespaces()
    if snapshot.knows(kinds.NAMESPACE):
        by_pods = snapshot.pods.namespaces_with(term.selector or Selector())
        candidates = narrowest(selector, snapshot.index(_Namespaces).by_value, by_pods)
        # A namespace that has pods but no object still has its name as a label.
        named = (
            it for each in selector.requirements if each.key == names.NAMESPACE_NAME for it in each.values
        )
        candidates = dict.fromkeys((*candidates, *named, *term.namespaces))
    return [each for each in candidates if _covers(snapshot, term, each, home)]


def domains_of(snapshot: ClusterView, pods: Iterable[Pod], key: str) -> frozenset[str]:
    return frozenset(domain for pod in pods if (domain := snapshot.domain_of(pod, key)) is not None)


def describe(term: AffinityTerm) -> str:
    """What the term selects, to follow the word "pod"."""
    if term.selector is None:
        return "that a term without a selector could match"
    return f"with {term.selector}" if term.selector.requirements else "of any kind"


def _covers(snapshot: ClusterView, term: AffinityTerm, namespace: str, home: str) -> bool:
    selector = term.namespace_selector
    needs_labels = selector and any(each.key != names.NAMESPACE_NAME for each in selector.requirements)
    if needs_labels and not _labels_known(snapshot, namespace):
        raise CannotPredict.for_lack_of(kinds.NAMESPACE, "an affinity term selects namespaces by label")
    return term.covers(namespace, snapshot.namespace_labels(namespace), home=home)


def _labels_known(snapshot: ClusterView, namespace: str) -> bool:
    return bool(snapshot.namespace(namespace)) or snapshot.knows(kinds.NAMESPACE)


class _Namespaces(Index):
    kinds = (kinds.NAMESPACE,)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self._by_label: dict[str, dict[str, list[str]]] = {}
        for namespace in snapshot.namespaces():
            for key, value in namespace.labels.items():
                self._by_label.setdefault(key, {}).setdefault(value, []).append(namespace.name)

    def by_value(self, key: str) -> dict[str, list[str]]:
        return self._by_label.get(key, {})


class NamespacedTerm(NamedTuple):
    """A term, and the namespace of the pods that have it."""

    term: AffinityTerm
    home: str


class TermIndex:
    """Maps each term of the placed pods to those pods' domains. It is searched by namespace and labels."""

    def __init__(self, snapshot: ClusterView) -> None:
        self._snapshot = snapshot
        self._domains: dict[NamespacedTerm, DomainCounts] = {}
        # Terms with a namespace selector are under None.
        self._by_namespace: defaultdict[str | None, SelectorIndex[NamespacedTerm]] = defaultdict(
            SelectorIndex
        )

    def add(self, entry: NamespacedTerm, domain: str, step: int) -> None:
        """`step` is 1 for a pod that was placed, and -1 for one that was removed."""
        if (domains := self._domains.get(entry)) is None:
            domains = self._domains[entry] = DomainCounts(entry.term.topology_key)
            for namespace in _filed_under(entry):
                self._by_namespace[namespace].add(entry, _with_namespace_labels(entry.term))
        domains.add(domain, step)
        if not domains:
            del self._domains[entry]
            for namespace in _filed_under(entry):
                self._by_namespace[namespace].remove(entry)
                if not self._by_namespace[namespace]:
                    del self._by_namespace[namespace]

    def matching(self, pod: Pod) -> Iterator[tuple[AffinityTerm, DomainCounts]]:
        """Every term that matches the pod, with its domains."""
        for entry in self._candidates(pod):
            if matches(self._snapshot, entry.term, pod, home=entry.home):
                yield entry.term, self._domains[entry]

    def forget_nodes(self) -> None:
        for domains in self._domains.values():
            domains.forget_nodes()

    def _candidates(self, pod: Pod) -> Iterator[NamespacedTerm]:
        if near := self._by_namespace.get(pod.namespace):
            yield from sorted(near.matching(pod.labels), key=_is_broad)
        if not (selecting := self._by_namespace.get(None)):
            return
        if _labels_known(self._snapshot, pod.namespace):
            labels = self._snapshot.namespace_labels(pod.namespace).items()
            both = {**pod.labels, **{_OF_NAMESPACE + key: value for key, value in labels}}
            yield from sorted(selecting.matching(both), key=_is_broad)
        else:
            yield from selecting


def _is_broad(entry: NamespacedTerm) -> bool:
    """A refusal is explained by the first term, and one that names the pod's labels explains it best."""
    return not (entry.term.selector and any(it.operator == "In" for it in entry.term.selector.requirements))


def _filed_under(entry: NamespacedTerm) -> set[str | None]:
    return {*(entry.term.namespaces or (entry.home,))} if entry.term.namespace_selector is None else {None}


def _with_namespace_labels(term: AffinityTerm) -> Selector:
    """What the term requires of a pod's labels, and of those of its namespace."""
    selector = term.selector or Selector()
    if term.namespace_selector is None or term.namespaces:  # A listed namespace needs no label.
        return selector
    more = (replace(each, key=_OF_NAMESPACE + each.key) for each in term.namespace_selector.requirements)
    return Selector((*selector.requirements, *more))
