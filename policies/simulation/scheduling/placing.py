"""Plays the scheduler: takes pods from its queue in order, and places each on the roomiest node that fits."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from podspread.policies.model import AffinityTerm, Node, NodeSet, Pod
from podspread.policies.model.annotations.independent_terms import independent_terms
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.snapshot import Snapshot

_Kind = TypeVar("_Kind", bound=Hashable)


class TrialPlacement(NamedTuple):
    node: Node
    choices: NodeSet  # Where the pod fitted at that moment.


def choose(pod: Pod, choices: NodeSet, snapshot: Snapshot) -> TrialPlacement | None:
    return TrialPlacement(snapshot.filter(Resources).roomiest(pod, choices), choices) if choices else None


def place(pod: Pod, choices: NodeSet, snapshot: Snapshot) -> bool:
    """Puts the pod on the best of the nodes where it fits, if there is any."""
    if placement := choose(pod, choices, snapshot):
        snapshot.place(pod, placement.node.name)
    return placement is not None


def in_queue_order(queue: Iterable[tuple[_Kind, Pod]]) -> list[tuple[_Kind, Pod]]:
    """By priority, then age. Replacements have no uid and are all new, so the old pods' age stands in."""
    return sorted(queue, key=lambda it: (-it[1].spec.priority, not it[1].uid, it[1].created, it[1].name))


def run_queue(
    queue: list[tuple[_Kind, Pod]], attempt: Callable[[_Kind, Pod], bool], *, retry_all: bool
) -> list[tuple[_Kind, Pod]]:
    """Attempts the pods in order, and the rest again for as long as that helps. Returns those that are left.

    Pods of one kind are alike, so one refusal stands for all. Only pods to which another's arrival can open
    a node are tried again, unless `retry_all` is set, as it must be with preemption or a filter plugin.
    """
    refused: set[_Kind] = set()
    while True:
        left = []
        for kind, pod in queue:
            if kind in refused or not attempt(kind, pod):
                refused.add(kind)
                left.append((kind, pod))
        if len(left) == len(queue):
            return left
        samples = dict(left).items()
        queue, refused = left, {kind for kind, pod in samples if not (retry_all or _may_wait_for_others(pod))}


def _may_wait_for_others(pod: Pod) -> bool:
    """Whether another pod's arrival could open a node to it: as a partner, or in an emptier domain."""
    return any(rule.required for rule in pod.spec.constraints) or bool(affinity_terms(pod))


def affinity_terms(pod: Pod) -> list[AffinityTerm]:
    """The terms that the scheduler or podspread enforces."""
    return [*(term for term in pod.spec.affinity if term.required), *independent_terms(pod)]
