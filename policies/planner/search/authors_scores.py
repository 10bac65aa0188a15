"""The nodes that meet the preferences of a pod's author no worse than the node it is on."""

from collections.abc import Iterable, Iterator

from podspread.policies.model import NodeSet, Pod, Spec
from podspread.policies.model.annotations.applied import authored
from podspread.policies.planner.search.occupancy import Occupancy
from podspread.policies.scheduler.filters.affinity import InterPodAffinity
from podspread.policies.scheduler.filters.counts import Counted
from podspread.policies.scheduler.filters.terms import counted_by
from podspread.policies.scheduler.snapshot import Snapshot

_Points = Iterable[tuple[int, NodeSet]]  # Each of the nodes scores that many.


def preferences(
    victim: Pod, replacement: Pod, occupancy: Occupancy, snapshot: Snapshot, among: NodeSet
) -> Iterator[tuple[str, NodeSet]]:
    """Each of the scheduler's scores that the author has a say in, and the nodes that score no lower.

    A preferred node affinity that none of `among` meets is passed over.
    """
    spec, nodes = authored(replacement), snapshot.nodes
    points: _Points
    if spec.node_preferences:
        scoring = ((each.weight, nodes.matching([each.preference])) for each in spec.node_preferences)
        points = ((weight, meeting) for weight, meeting in scoring if meeting & among)
        yield "preferred node affinity", _no_worse(victim.node, points, nodes)
    if spec.affinity or spec.anti_affinity:
        points = _affinity_points(victim, spec, occupancy, snapshot)
        yield "preferred pod affinity", _no_worse(victim.node, points, nodes)
    for rule in spec.constraints:
        # A rule about the siblings alone is handled as one of the workload's keys.
        if not rule.required and not occupancy.selects_only_siblings(rule, victim):
            if not (rule.selector and rule.selector.requirements):
                continue  # The scheduler counts no pod for it.
            counted = Counted(
                rule.topology_key, rule.selector, frozenset([victim.namespace]), terminating=False
            )
            points = _per_pod(-1, counted, victim, snapshot)
            yield f"spread among other pods over {rule.topology_key}", _no_worse(victim.node, points, nodes)


def _affinity_points(victim: Pod, spec: Spec, occupancy: Occupancy, snapshot: Snapshot) -> _Points:
    for sign, terms in ((1, spec.affinity), (-1, spec.anti_affinity)):
        for term in terms:
            if term.weight is None:
                continue
            if sign > 0 or not occupancy.selects_only_siblings(term, victim):
                counted = counted_by(snapshot, [term], term.topology_key, home=victim.namespace)
                yield from _per_pod(sign * term.weight, counted._replace(terminating=False), victim, snapshot)


def _per_pod(weight: int, counted: Counted, victim: Pod, snapshot: Snapshot) -> _Points:
    by_count = snapshot.filter(InterPodAffinity).counts.by_count_without(counted, victim)
    return ((weight * count, nodes) for count, nodes in by_count.items())


def _no_worse(present: str, points: _Points, nodes: NodeSet) -> NodeSet:
    by_score = {0: nodes}
    for worth, scoring in points:
        before, by_score = by_score, {}
        for score, alike in before.items():
            for total, part in ((score + worth, alike & scoring), (score, alike - scoring)):
                if part:
                    by_score[total] = by_score.get(total, nodes.none()) | part
    now = next(score for score, alike in by_score.items() if present in alike)
    for score, alike in by_score.items():
        if score < now:
            nodes -= alike
    return nodes
