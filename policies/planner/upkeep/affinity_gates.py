"""Independent affinity terms: when and where a gated pod may be released, and whose partner a pod is."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.model import AffinityTerm, NodeSet, Pod, Requirement, Selector
from podspread.policies.model.annotations.independent_terms import independent_terms
from podspread.policies.scheduler.filters.partners import IndependentAffinity, allowed_domains, partners
from podspread.policies.scheduler.filters.terms import describe, matches
from podspread.policies.scheduler.snapshot import Snapshot


class Resolution(NamedTuple):
    pod: Pod
    requirements: tuple[Requirement, ...] = ()  # For its node affinity.
    unmet: str = ""  # If set, it must wait.
    first: bool = False  # It is the first of its group, and may take any domain.


def resolutions(snapshot: Snapshot, releasing: Collection[str] = ()) -> Iterator[Resolution]:
    """For every pod behind the affinity gate. `releasing` has the uids of those that are being let go.

    They come first, so that the first pod of a group stays the first until its gate is seen to be gone.
    """
    pending = [pod for pod in snapshot.pods.pending() if not pod.terminating]
    gated = [pod for pod in pending if names.AFFINITY_GATE in pod.gates]
    released = [pod for pod in pending if not pod.gates] if gated else []
    known: dict[object, Resolution] = {}
    for pod in sorted(gated, key=lambda pod: (pod.uid not in releasing, pod.created, pod.name)):
        key = pod.equivalence_key()
        found = known.get(key) or _resolve(pod, released, snapshot)
        if not found.first:
            known[key] = found
        if not found.unmet and len(pod.gates) == 1:
            released.append(pod)
        yield found._replace(pod=pod)


def dependents_of(
    pod: Pod, snapshot: Snapshot, is_leaving: Callable[[Pod], bool]
) -> Iterator[tuple[str, NodeSet]]:
    """The pods whose last partner this one is, each with the nodes on which it would remain so."""
    staying: dict[tuple[AffinityTerm, str], list[Pod]] = {}  # A term's other partners in the pod's domain.
    for dependent, term in snapshot.filter(IndependentAffinity).possible_dependents(pod):
        key, home = term.topology_key, dependent.namespace
        domain = snapshot.domain_of(dependent, key)
        if dependent is pod or domain is None or domain != snapshot.domain_of(pod, key):
            continue
        if not matches(snapshot, term, pod, home=home):
            continue
        if (term, home) not in staying:
            near = (it for it in partners(snapshot, term, home=home) if snapshot.domain_of(it, key) == domain)
            staying[term, home] = [each for each in near if each != pod and not is_leaving(each)]
        if all(each == dependent for each in staying[term, home]):
            yield f"pod {home}/{dependent.name}", snapshot.nodes.labelled(key, [domain])


def _resolve(pod: Pod, released: Iterable[Pod], snapshot: Snapshot) -> Resolution:
    requirements = []
    for term in independent_terms(pod):
        key = term.topology_key
        if (domains := allowed_domains(snapshot, pod, term)) is None:
            if first := _first_of_group(term, pod, released, snapshot):
                return Resolution(pod, unmet=f"pod {first.name}, the first of its group, has no node yet")
            if others := [gate for gate in pod.gates if gate != names.AFFINITY_GATE]:
                # It could not take a node now, and by the time it can, another may have been the first.
                return Resolution(pod, unmet=f"its group has no pod yet, and the gate {others[0]} holds it")
            requirements.append(Requirement(key, "Exists"))
        elif domains:
            requirements.append(Requirement(key, "In", tuple(sorted(domains))))
        else:
            return Resolution(pod, unmet=f"no scheduled pod {describe(term)} meets its term on {key}")
    # Node affinity is frozen once the gate is lifted. No node need have room: an autoscaler may add one.
    if requirements and not snapshot.nodes.selected_by(Selector(tuple(requirements))):
        return Resolution(pod, unmet="each of its terms has a partner, but no node meets them all")
    needed = (each for each in dict.fromkeys(requirements) if not _is_any_host(each, snapshot.nodes))
    return Resolution(pod, tuple(needed), first=any(each.operator == "Exists" for each in requirements))


def _is_any_host(requirement: Requirement, nodes: NodeSet) -> bool:
    """Karpenter starts no node for a pod whose required node affinity names the hostname label at all."""
    return requirement == Requirement(names.HOSTNAME, "Exists") and nodes.labelled(names.HOSTNAME) == nodes


def _first_of_group(term: AffinityTerm, pod: Pod, released: Iterable[Pod], snapshot: Snapshot) -> Pod | None:
    term = term.resolved(pod.labels)
    return next((each for each in released if matches(snapshot, term, each, home=pod.namespace)), None)
