"""Whether a pod on a node would break one of its own required topology spread constraints."""

from collections.abc import Iterator

from podspread.policies.model import Constraint, NodeSet, Pod
from podspread.policies.scheduler.filters.counts import Counted, CountingFilter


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

    def _allowed_by_constraint(self, pod: Pod) -> Iterator[tuple[Constraint, NodeSet]]:
        # A node that lacks one constraint's key is left out of all of them, and so are its pods.
        constraints, keyed = _required(pod), self.snapshot.nodes
        for each in constraints:
            keyed = keyed.labelled(each.topology_key)
        for each in constraints:
            yield each, self._allowed(pod, each, keyed)

    def _allowed(self, pod: Pod, constraint: Constraint, keyed: NodeSet) -> NodeSet:
        if constraint.selector is None or not constraint.selector.requirements:
            return keyed  # Unlike in an affinity term, an empty selector counts no pod.
        eligible = nodes_counted_by(constraint, pod, keyed)
        key, on = constraint.topology_key, None if eligible == self.snapshot.nodes else eligible
        counted = Counted(key, constraint.selector, frozenset([pod.namespace]), terminating=False, on=on)
        counts = self.counts.of(counted)
        empty = counts.outside(keyed)
        has_empty_domain = empty & eligible or (
            constraint.min_domains > 1 and len(eligible.domains(key)) < constraint.min_domains
        )
        fewest = 0 if has_empty_domain else min(counts.by_count(keyed), default=0)
        most = fewest + constraint.max_skew - constraint.selects(pod.labels)
        return counts.outside(keyed, most) if most else empty


def nodes_counted_by(constraint: Constraint, pod: Pod, nodes: NodeSet) -> NodeSet:
    """Those that its nodeAffinityPolicy and nodeTaintsPolicy leave in."""
    if constraint.honors_affinity:
        nodes = nodes.wanted_by(pod.spec)
    return nodes.tolerated_by(pod.spec) if constraint.honors_taints else nodes


def _required(pod: Pod) -> list[Constraint]:
    return [each.resolved(pod.labels) for each in pod.spec.constraints if each.required]
