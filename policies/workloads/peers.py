"""Finds the workloads that are judged together: those that are one service, and the members of a quorum.

In doubt, nothing is joined: joining too much hides an outage, and too little only raises a false alarm.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.errors import CannotPredict
from podspread.policies.model import DEPLOYMENT, Pod
from podspread.policies.model.decoding.decode import read_template
from podspread.policies.model.programs.zone_names import without_zones
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.budgets import budgets_of
from podspread.policies.workloads.declarations import MAJORITY, NONE, declared_quorum
from podspread.policies.workloads.health import Peers, Quorum
from podspread.policies.workloads.owners import top_owner
from podspread.policies.workloads.quorum_systems import COMPONENT, INSTANCE, NAME, Recognised, recognise
from podspread.policies.workloads.services import Service, services_of
from podspread.policies.workloads.surges import pods_under
from podspread.policies.workloads.workload import Workload

_ROLE_LABELS = (COMPONENT, "component", "role")
_LAST_LETTER = re.compile(r"-[0-9]?[a-z](?=$|-headless$)")
_FEWEST_TO_GUESS = 3  # Nobody runs fewer members for the sake of a majority.


class _Member(NamedTuple):
    workload: Workload
    sample: Pod
    desired: int
    declared: str | None
    recognised: Recognised | None


def find_peers(workloads: Iterable[Workload], snapshot: Snapshot) -> dict[Workload, Peers]:
    """Give it all the workloads of each namespace that matters. Costs about the same for each workload."""
    members = [_member(each, each.replicas[0], snapshot) for each in workloads]
    members += _without_pods(members, snapshot)
    found: dict[Workload, Peers] = {}
    for joined in _connected([(each, list(_links(each, snapshot))) for each in members]):
        quorum = _quorum(joined)
        # Too few for a quorum, such as a server and its arbiter, do not stand in for each other either.
        for part in ([each] for each in joined) if joined[0].recognised and not quorum else [joined]:
            together, desired = tuple(it.workload for it in part), tuple(it.desired for it in part)
            replicas = max(sum(map(_pods_that_count, part)), sum(desired))
            found |= dict.fromkeys(together, Peers(together, desired, replicas, quorum))
    return found


def _pods_that_count(member: _Member) -> int:
    """The extra pod of a rollout does not give a Deployment of one replica a second."""
    is_lone = member.workload.owner.kind == DEPLOYMENT and member.desired == 1
    return 1 if is_lone else len(member.workload.replicas)


def is_held_to_a_zone(pod: Pod) -> bool:
    spec = pod.spec
    required = (
        *spec.node_selector.requirements,
        *(it for t in spec.node_terms or () for it in t.match_expressions),
    )
    return any(
        each.key == names.ZONE and each.operator == "In" and len(each.values) == 1 for each in required
    )


def _member(workload: Workload, sample: Pod, snapshot: Snapshot) -> _Member:
    if workload.is_job:
        return _Member(workload, sample, len(workload.replicas), None, None)
    declared, program = declared_quorum(workload, snapshot), snapshot.programs.of(sample)
    recognised = None if declared == NONE else recognise(sample, program.ports if program else None)
    if owner := snapshot.owner(workload.owner):
        desired = owner.replicas
    else:  # An operator's wish is not read. A pod that is terminating stands for one that it will make again.
        desired = len(pods_under(workload.owner, snapshot)) if declared or recognised else 0
        desired = max(desired, len(workload.replicas))
    return _Member(workload, sample, desired, None if declared == NONE else declared, recognised)


def _without_pods(others: list[_Member], snapshot: Snapshot) -> list[_Member]:
    """The members of quorums whose owner wants pods and has none."""
    namespaces = {each.sample.namespace for each in others if each.declared or each.recognised}
    seen, found = {each.workload.owner for each in others}, []
    for owner in snapshot.owners() if namespaces else ():
        if (
            owner.template
            and owner.ref.namespace in namespaces
            and (top := top_owner(owner.ref, snapshot)) not in seen
        ):
            seen.add(top)
            with suppress(CannotPredict):
                found.append(
                    _member(Workload(top, [], 0, is_dns=False), read_template(owner.template), snapshot)
                )
    return [each for each in found if each.declared or each.recognised]


def _links(member: _Member, snapshot: Snapshot) -> Iterator[Hashable]:
    """Workloads that have a link in common are judged together."""
    workload, pod, desired, declared, recognised = member
    if workload.is_job:
        return
    if recognised and recognised.cluster:
        yield pod.namespace, recognised.system, recognised.cluster
        return
    services = [each for each in services_of(pod, snapshot) if not each.is_for_metrics]
    shared: list[Hashable] = [*services, *budgets_of(pod, snapshot)]
    if not (shared or declared or recognised):
        return
    purpose = _purpose(pod, services)
    if not recognised:
        program = _program(workload, pod, snapshot)
        yield from ((each, program, purpose) for each in shared)
    if declared or recognised:
        # Members differ in their arguments, and one that is a workload of its own often has its own Service.
        known = snapshot.programs.of(pod)
        kind = recognised.system if recognised else known and known.images
        if app := pod.labels.get(NAME) or pod.labels.get("app"):
            shared.append((pod.namespace, app, pod.labels.get(INSTANCE)))
        yield from ((each, kind, purpose if desired > 1 else None) for each in shared)


def _purpose(pod: Pod, services: list[Service]) -> Hashable:
    """One workload stands in for another only in the same role, and behind each of the other's Services."""
    roles = tuple(without_zones(pod.labels.get(key, "")) for key in _ROLE_LABELS)
    return roles, frozenset(_in_any_zone(each.name, pod) for each in services)


def _program(workload: Workload, pod: Pod, snapshot: Snapshot) -> Hashable:
    """Where the program was not read, only sets that are each held to a zone and named after it are alike."""
    if (program := snapshot.programs.of(pod)) and program.settings:
        return program.settings
    if is_held_to_a_zone(pod):
        return workload.owner.kind, _in_any_zone(workload.owner.name, pod)
    return workload.owner


def _in_any_zone(name: str, pod: Pod) -> str:
    name = without_zones(name)
    return _LAST_LETTER.sub("-zone", name) if is_held_to_a_zone(pod) else name


def _connected(linked: list[tuple[_Member, list[Hashable]]]) -> Iterator[list[_Member]]:
    """The members that reach each other through links, in the order of their owners."""
    sharing = defaultdict(list)
    for each in linked:
        for link in each[1]:
            sharing[link].append(each)
    seen: set[Workload] = set()
    for first in linked:
        joined, waiting = [], [first]
        while waiting:
            member, links = waiting.pop()
            if member.workload not in seen:
                seen.add(member.workload)
                joined.append(member)
                waiting += (other for link in links for other in sharing.pop(link, ()))
        if joined:
            yield sorted(joined, key=lambda each: each.workload.owner)


def _quorum(joined: list[_Member]) -> Quorum | None:
    """What is declared overrides what is recognised. Of several declarations, the strictest counts."""
    members = sum(each.desired for each in joined)
    majority = members // 2 + 1
    if declared := [each.declared for each in joined if each.declared]:
        needed = max(majority if each == MAJORITY else int(each) for each in declared)
        return Quorum(members=members, needed=needed, system=None, sure=True) if members else None
    if (found := joined[0].recognised) and members >= (2 if found.sure else _FEWEST_TO_GUESS):
        return Quorum(members=members, needed=majority, system=found.system, sure=found.sure)
    return None
