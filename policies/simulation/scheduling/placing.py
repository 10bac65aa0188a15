"""Plays the scheduler: takes pods from its queue in order, and places each on the roomiest node that fits."""

from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeVar

from podspread.policies.model import AffinityTerm, Node, NodeSet, Pod
from podspread.policies.model.annotations.independent_terms import independent_terms
from podspread.policies.scheduler.filters.resources import Resources
from podspread.policies.scheduler.snapshot import Snapshot

_Kind = TypeVar("_Kind", bound=Hashable)
_Pod = TypeVar("_Pod")  # A pod, or what it can be made from.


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


def queue_order(pod: Pod) -> tuple[int, bool, float, str]:
    """By priority, then age. Replacements have no uid and are all new, so the old pods' age stands in."""
    return -pod.spec.priority, not pod.uid, pod.created, pod.name


def run_queue(
    queue: list[tuple[_Kind, _Pod]],
    attempt: Callable[[_Kind, _Pod], bool],
    *,
    retry: Callable[[_Kind, _Pod], bool] = lambda kind, pod: True,
) -> list[tuple[_Kind, _Pod]]:
    """Attempts the pods in order, and the rest again for as long as that helps. Returns those that are left.

    Pods of one kind are alike, so one refusal stands for all. `retry` says which kinds are tried again.
    With preemption or a filter plugin that must be all, and otherwise those that `may_wait_for_others`.
    """
    refused: set[_Kind] = set()
    while True:
        left = []
        for entry in queue:
            kind, pod = entry
            if kind in refused or not attempt(kind, pod):
                refused.add(kind)
                left.append(entry)
        if len(left) == len(queue):
            return left
        queue, refused = left, {kind for kind, pod in dict(left).items() if not retry(kind, pod)}


def may_wait_for_others(pod: Pod) -> bool:
    """Whether another pod's arrival could open a node to it: as a partner, or in an emptier domain."""
    return any(rule.required for rule in pod.spec.constraints) or bool(affinity_terms(pod))


def affinity_terms(pod: Pod) -> list[AffinityTerm]:
    """The terms that the scheduler or podspread enforces."""
    return [*(term for term in pod.spec.affinity if term.required), *independent_terms(pod)]
