"""Where the replacement of one lost replica surely meets its spread constraints, with no simulation.

It may return to its own domain, if that is within `maxSkew` now: the count there ends no higher than it was,
and no other domain's falls. A host without such a pod is always allowed.
"""

from msgspec.structs import replace

from podspread.policies import names
from podspread.policies.model import Constraint, NodeSet, Pod
from podspread.policies.scheduler.filters.spread import TopologySpread
from podspread.policies.scheduler.filters.terms import domains_of
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.scheduling.batches import QueuedPod


class OwnDomains:
    """Ask while the snapshot shows no loss."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._known: dict[QueuedPod, tuple[list[Constraint], NodeSet, NodeSet]] = {}

    def nodes_for(self, queued: QueuedPod, old: Pod) -> NodeSet | None:
        """Holds if only the old pod's node is lost, and the constraints count no other pod of the queue."""
        snapshot, fits = self._snapshot, queued.fits_but_for_spread
        if not fits or snapshot.pods.get(old.namespace, old.name) is not old:
            return None
        if queued not in self._known:
            self._known[queued] = self._before_any_loss(queued, fits)
        rules, within_skew, nodes = self._known[queued]
        if old.node not in within_skew or not all(rule.selects(old.labels) for rule in rules):
            return None
        for key in (rule.topology_key for rule in rules if rule.topology_key != names.HOSTNAME):
            nodes = nodes.labelled(key, domains_of(snapshot, [old], key))
        return nodes

    def _before_any_loss(self, queued: QueuedPod, fits: NodeSet) -> tuple[list[Constraint], NodeSet, NodeSet]:
        """The constraints, the nodes whose domains are within them, and those that could take the pod."""
        snapshot, pod = self._snapshot, queued.pod
        spec = pod.spec.resolved(pod.labels)
        rules = [rule for rule in spec.constraints if rule.required]
        uncounted = replace(pod, spec=spec, labels={})
        within_skew = snapshot.filter(TopologySpread).narrow(uncounted, queued.usable)
        nodes = fits & within_skew
        for rule in (each for each in rules if each.topology_key == names.HOSTNAME):
            counted = snapshot.pods.matching(pod.namespace, rule.selector)
            nodes -= nodes.labelled(names.HOSTNAME, domains_of(snapshot, counted, names.HOSTNAME))
        return rules, within_skew, nodes
