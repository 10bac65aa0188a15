"""Which pods are cluster DNS. A cache on each node, such as NodeLocal DNSCache, only forwards to them."""

from collections.abc import Iterator

from podspread.policies.model import Pod, Requirement, Selector
from podspread.policies.scheduler.snapshot import Snapshot

_BY_NAMESPACE = {
    "kube-system": Selector.of({}, [Requirement("k8s-app", "In", ("kube-dns", "coredns"))]),
    "openshift-dns": Selector.of({"dns.operator.openshift.io/daemonset-dns": "default"}),
}


def serves_dns(pod: Pod) -> bool:
    return (selector := _BY_NAMESPACE.get(pod.namespace)) is not None and selector.matches(pod.labels)


def dns_pods(snapshot: Snapshot) -> Iterator[Pod]:
    """Of any owner, and not terminating."""
    found = (pod for each in _BY_NAMESPACE.items() for pod in snapshot.pods.matching(*each))
    return (pod for pod in found if not pod.terminating)
