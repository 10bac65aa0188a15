"""Which Services each workload needs, and so who else is hit when some workloads stop working."""

from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from podspread.policies import kinds, names
from podspread.policies.model import Pod
from podspread.policies.model.programs.addresses import Address
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.declarations import declared_needs
from podspread.policies.workloads.health import Peers
from podspread.policies.workloads.services import Service, service_named, services_of
from podspread.policies.workloads.workload import Workload


class Need(NamedTuple):
    workload: Workload
    service: Service
    declared: bool  # Otherwise it is a guess, from an address in an env value or an argument.


def service_at(address: Address, snapshot: Snapshot) -> Service | None:
    service = service_named(address.namespace, address.service, snapshot)
    if service and address.port and service.ports:
        return service if any(address.port in (it.port, it.target_port) for it in service.ports) else None
    return service


class Needs:
    """Made once for a cluster. Each question then costs as much as the pods and workloads that it touches."""

    def __init__(self, peers: Mapping[Workload, Peers], snapshot: Snapshot) -> None:
        self._snapshot, self._peers = snapshot, peers
        self.unknown: list[tuple[Workload, str]] = []  # Why a declared need cannot be judged.
        self._callers: defaultdict[Service, list[Need]] = defaultdict(list)
        for workload in peers:
            for need in self._needs_of(workload):
                self._callers[need.service].append(need)
        # The Ready pods behind the Services that are needed.
        self._endpoints: Counter[Service] = Counter()
        self._behind: dict[Workload, dict[str, list[Service]]] = {}
        namespaces = {each.namespace for each in self._callers}
        for workload in peers:
            if workload.owner.namespace in namespaces and (behind := dict(self._serving(workload))):
                self._behind[workload] = behind
                self._endpoints.update(each for services in behind.values() for each in services)
        # A workload that names a Service in front of itself is looking for its peers.
        for service, needs in self._callers.items():
            needs[:] = [each for each in needs if each.declared or not self._is_own(each.workload, service)]

    def affected(self, lost: Iterable[tuple[Workload, Pod]], stopped: Collection[Workload]) -> list[Need]:
        """One need for each further workload that stops working, the nearest to the cause first.

        `stopped` are down or have no quorum. A Service is down once each of its Ready pods is lost, or
        belongs to a workload that has stopped or is affected itself.
        """
        if not self._behind:
            return []
        gone: set[tuple[Workload, str]] = set()
        fewer: Counter[Service] = Counter()
        down: deque[Service] = deque()

        def lose(workload: Workload, pods: Iterable[str]) -> None:
            for pod in pods:
                if (workload, pod) not in gone:
                    gone.add((workload, pod))
                    for service in self._behind[workload].get(pod, ()):
                        fewer[service] += 1
                        if fewer[service] == self._endpoints[service]:
                            down.append(service)

        for workload, pod in lost:
            if workload in self._behind:
                lose(workload, [pod.name])
        for workload in stopped:
            lose(workload, self._behind.get(workload, ()))
        found: dict[Workload, Need] = {}
        while down:
            for need in self._callers[down.popleft()]:
                if need.workload not in found and need.workload not in stopped:
                    found[need.workload] = need
                    lose(need.workload, self._behind.get(need.workload, ()))
        return list(found.values())

    def _needs_of(self, workload: Workload) -> Iterator[Need]:
        snapshot = self._snapshot
        if (declared := declared_needs(workload, snapshot)) == []:
            return
        sure = dict.fromkeys(filter(None, (self._declared(workload, *each) for each in declared or ())))
        yield from (Need(workload, each, declared=True) for each in sure)
        one_of_each = {pod.controller: pod for pod in workload.replicas}
        programs = filter(None, map(snapshot.programs.of, one_of_each.values()))
        named = dict.fromkeys(service_at(it, snapshot) for each in programs for it in each.addresses)
        yield from (Need(workload, it, declared=False) for it in named if it and it not in sure)

    def _declared(self, workload: Workload, namespace: str, name: str) -> Service | None:
        service = service_named(namespace, name, self._snapshot)
        if service and service.selector:
            return service
        if service:
            why = "has no selector, so no loss is taken to bring it down"
        else:
            why = (
                "does not exist"
                if self._snapshot.knows(kinds.SERVICE)
                else "cannot be judged without the Services"
            )
        self.unknown.append(
            (workload, f"{workload.owner}: Service {namespace}/{name} of {names.NEEDS} {why}")
        )
        return None

    def _serving(self, workload: Workload) -> Iterator[tuple[str, list[Service]]]:
        labels = None
        services: list[Service] = []
        for pod in workload.replicas:
            if pod.labels is not labels:  # Most pods share them with the one before.
                labels = pod.labels
                services = [each for each in services_of(pod, self._snapshot) if each in self._callers]
            if services and pod.ready_since is not None:
                yield pod.name, services

    def _is_own(self, workload: Workload, service: Service) -> bool:
        selector = service.selector if service.namespace == workload.owner.namespace else None
        peers = self._peers[workload].workloads
        return bool(selector and any(selector.matches(it.replicas[0].labels) for it in peers if it.replicas))
