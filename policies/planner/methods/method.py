"""A move that has been found, and what a way of making it must provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

import msgspec

from podspread.policies.eviction.context import Context
from podspread.policies.eviction.safeties import Safety
from podspread.policies.model import Node, NodeSet, OwnerRef, Pod
from podspread.policies.model.steering import Pin
from podspread.policies.moves.facts import Action
from podspread.policies.moves.observation import Observation
from podspread.policies.moves.record import MoveRecord, NodeRequest
from podspread.policies.moves.rules import Table
from podspread.policies.planner.purposes.purpose import Purpose
from podspread.policies.planner.search.gains import Change
from podspread.policies.reasons import Block
from podspread.policies.scheduler.snapshot import Snapshot


class Move(msgspec.Struct, frozen=True):
    method: "Method"
    pod: Pod
    replacement: Pod
    source: Node
    target: Node  # The likeliest of `places`. With a `request`, a made-up node.
    places: NodeSet  # The equally good targets.
    change: Change
    purpose: Purpose
    request: NodeRequest | None = None
    pin: Pin | None = None  # Only a surge may have one, since it can be undone.

    def __str__(self) -> str:
        target = self.request.place if self.request else self.target.name
        return f"pod {self.pod.name} from {self.source.name} to {target}"


class Method(ABC):
    """A way to replace a pod. The planner and the reconciler treat all methods alike."""

    name: ClassVar[str]  # As `plan`, `status` and the history print it.
    steps: ClassVar[Table]
    dry_run: ClassVar[Action]  # Shows, without a write, whether the API server would let the move begin.
    began: ClassVar[str]  # The log's event for the first change to the old pod.
    announcement: ClassVar[str]  # The Event's text for that change, with the fields pod, source and target.

    @abstractmethod
    def budget_refusal(self, pod: Pod, snapshot: Snapshot) -> Block | None:
        """Why the Eviction API would refuse the old pod, at the moment when this method evicts it."""

    @abstractmethod
    def depart(self, old: Pod, trial: Snapshot) -> None:
        """Leaves the old pod as the scheduler will see it when it places the replacement."""

    def risk(self, old: Pod, new: Pod, safeties: list[Safety], context: Context) -> Block | None:
        """What the workload could lose by this method, whatever the target. Raises CannotPredict."""
        return None

    def waits(self, move: Move, context: Context) -> Iterable[Block]:
        """The rate limits that only this method has."""
        return ()

    def assumptions(self, moved: Iterable[OwnerRef], snapshot: Snapshot) -> Iterable[str]:
        """Warnings about what a plan takes for granted when it moves these workloads by this method."""
        return ()

    @abstractmethod
    def recorded(self, move: Move, record: MoveRecord, context: Context) -> MoveRecord:
        """Completes the record that every move starts with."""

    def observe(self, move: MoveRecord, seen: Observation, context: Context) -> Observation:
        """Adds the facts that only this method's steps ask for."""
        return seen
