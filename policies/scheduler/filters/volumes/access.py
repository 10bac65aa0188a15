"""Whether a pod may use its claims while other pods do."""

from collections import defaultdict

from podspread.policies.model import NodeSet, Pod
from podspread.policies.scheduler.filters.volumes.storage import CLAIM, Storage
from podspread.policies.scheduler.plugin import LastingFilter
from podspread.policies.scheduler.view import ClusterView


class VolumeAccess(LastingFilter):
    kinds = (CLAIM,)

    def __init__(self, snapshot: ClusterView) -> None:
        super().__init__(snapshot)
        self._claims = snapshot.index(Storage).claims
        self._users: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for pod in snapshot.placed_pods():
            if pod.volumes.claims:
                self.placed(pod)

    def placed(self, pod: Pod) -> None:
        for claim in set(pod.volumes.claims):
            self._users[pod.namespace, claim].append(pod.name)

    def removed(self, pod: Pod) -> None:
        for claim in set(pod.volumes.claims):
            self._users[pod.namespace, claim].remove(pod.name)
            if not self._users[pod.namespace, claim]:
                del self._users[pod.namespace, claim]

    def narrow(self, pod: Pod, nodes: NodeSet) -> NodeSet:
        return nodes.none() if self._shared(pod, "ReadWriteOncePod") else nodes

    def explain(self, pod: Pod, nodes: NodeSet) -> str:
        claim = self._shared(pod, "ReadWriteOncePod")
        return f"cannot run the pod while another uses its ReadWriteOncePod claim {claim}"

    def anchor(self, pod: Pod) -> str | None:
        """A claim that only one node can mount, and that another pod uses too.

        The scheduler would put the pod on another node, where it would wait for ever for the volume.
        """
        return self._shared(pod, "ReadWriteOnce")

    def exclusive_claim(self, pod: Pod) -> str | None:
        """A claim that is not known to be mountable on two nodes at once."""
        for name in pod.volumes.claims:
            claim = self._claims.get(name, pod.namespace)
            if not (claim and {"ReadWriteMany", "ReadOnlyMany"} & set(claim.spec.access_modes)):
                return name
        return None

    def _shared(self, pod: Pod, only_mode: str) -> str | None:
        for name in pod.volumes.claims:
            if any(user != pod.name for user in self._users.get((pod.namespace, name), ())):
                claim = self._claims.get(name, pod.namespace)
                if claim and set(claim.spec.access_modes) == {only_mode}:
                    return name
        return None
