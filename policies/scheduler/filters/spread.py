"""Whether a pod on a node would break one of its own required topology spread constraints."""

from collections import Counter
from collections.abc import Iterator, Sequence

from podspread.policies import names
from podspread.policies.model import Constraint, Node, NodeSet, Pod, Requirement
from podspread.policies.model.nodes.node_set import index_nodes
from podspread.policies.scheduler.filters.counts import Counted, CountingFilter, DomainCounts


class TopologySpread(CountingFilter):
    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        for _, allowed in self._allowed_by_constraint(pod) if pod.spec.constraints else ():
            if not (nodes := nodes & allowed):
                break
        return nodes

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        for constraint in _required(pod):
            if not nodes.labelled(constraint.topology_key):
                return f"lacks the label {constraint.topology_key}, by which the pod must be spread"
        constraint = next(each for each, allowed in self._allowed_by_constraint(pod) if nodes - allowed)
        key, skew = constraint.topology_key, constraint.max_skew
        return f"would break the pod's required spread over {key} (maxSkew {skew})"

    def closed_domains(self, pod: Pod, coming: Sequence[Node]) -> Iterator[Requirement]:
        """Where a new node would not help. Each of the `coming` nodes is yet to be added, for such a pod."""
        constraints = _required(pod)
        keyed = _with_every_key(constraints, self.snapshot.nodes)
        for each in constraints:
            key, itself = each.topology_key, each.selects(pod.labels)
            if key == names.HOSTNAME or not (each.selector and each.selector.requirements):
                continue
            eligible = nodes_counted_by(each, pod, keyed)
            held = Counter(dict.fromkeys(eligible.domains(key), 0))
            for count, nodes in self._counts(pod, each, eligible).by_count(keyed).items():
                held.update(dict.fromkeys(nodes.domains(key), count))
            for node in nodes_counted_by(each, pod, _with_every_key(constraints, index_nodes(coming))):
                held[node.labels[key]] += itself
            fewest = min(held.values()) if len(held) >= max(1, each.min_domains) else 0
            if closed := sorted(it for it, count in held.items() if count + itself - fewest > each.max_skew):
                yield Requirement(key, "NotIn", tuple(closed))

    def _allowed_by_constraint(self, pod: Pod) -> Iterator[tuple[Constraint, NodeSet]]:
        constraints = _required(pod)
        keyed = _with_every_key(constraints, self.snapshot.nodes)
        for each in constraints:
            yield each, self._allowed(pod, each, keyed)

    def _allowed(self, pod: Pod, constraint: Constraint, keyed: NodeSet) -> NodeSet:
        if constraint.selector is None or not constraint.selector.requirements:
            return keyed  # Unlike in an affinity term, an empty selector counts no pod.
        eligible = nodes_counted_by(constraint, pod, keyed)
        key, counts = constraint.topology_key, self._counts(pod, constraint, eligible)
        empty = counts.outside(keyed)
        has_empty_domain = empty & eligible or (
            constraint.min_domains > 1 and len(eligible.domains(key)) < constraint.min_domains
        )
        fewest = 0 if has_empty_domain else min(counts.by_count(keyed), default=0)
        most = fewest + constraint.max_skew - constraint.selects(pod.labels)
        return counts.outside(keyed, most) if most else empty

    def _counts(self, pod: Pod, constraint: Constraint, eligible: NodeSet) -> DomainCounts:
        key, on = constraint.topology_key, None if eligible == self.snapshot.nodes else eligible
        counted = Counted(key, constraint.selector, frozenset([pod.namespace]), terminating=False, on=on)
        return self.counts.of(counted)


def nodes_counted_by(constraint: Constraint, pod: Pod, nodes: NodeSet) -> NodeSet:
    """Those that its nodeAffinityPolicy and nodeTaintsPolicy leave in."""
    if constraint.honors_affinity:
        nodes = nodes.wanted_by(pod.spec)
    return nodes.tolerated_by(pod.spec) if constraint.honors_taints else nodes


def _with_every_key(constraints: list[Constraint], nodes: NodeSet) -> NodeSet:
    """A node that lacks one constraint's key is left out of all of them, and so are its pods."""
    for each in constraints:
        nodes = nodes.labelled(each.topology_key)
    return nodes


def _required(pod: Pod) -> list[Constraint]:
    return [each.resolved(pod.labels) for each in pod.spec.constraints if each.required]
