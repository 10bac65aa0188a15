"""A filter plugin for a scheduler extender that allows only so many licensed pods in each zone.

A pod labelled `example.com/licence: NAME` takes a seat of the Licence of that name, in its node's zone.
"""

from collections import Counter

from podspread.policies import CannotPredict, Filter, Kind, NodeSet, Pod, Snapshot

LICENCE = Kind("example.com/v1", "Licence", "licences", namespaced=False, fields="spec.seatsByZone")
LABEL = "example.com/licence"
ZONE = "topology.kubernetes.io/zone"


class LicenceSeats(Filter):
    kinds = (LICENCE,)

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self.taken: Counter[tuple[str, str | None]] = Counter()
        for pod in snapshot.placed_pods():
            self.placed(pod)

    def placed(self, pod: Pod) -> None:
        if LABEL in pod.labels:
            self.taken[pod.labels[LABEL], self.snapshot.domain_of(pod, ZONE)] += 1

    def removed(self, pod: Pod) -> None:
        if LABEL in pod.labels:
            self.taken[pod.labels[LABEL], self.snapshot.domain_of(pod, ZONE)] -= 1

    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        if (name := pod.labels.get(LABEL)) is None:
            return nodes
        if (licence := self.snapshot.get(LICENCE, name)) is None:
            raise CannotPredict(f"the pod needs Licence {name}, which was not found")
        seats = licence["spec"]["seatsByZone"]
        return nodes.labelled(ZONE, [zone for zone in seats if self.taken[name, zone] < seats[zone]])

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        return f"has no free seat of the licence {pod.labels[LABEL]}"
