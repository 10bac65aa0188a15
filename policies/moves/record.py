"""An open move, as the ledger stores it."""

from collections.abc import Collection, Iterable
from enum import StrEnum
from typing import Self

import msgspec

from podspread.policies.model import OwnerRef, Pod
from podspread.policies.model.annotations.applied import steering_move
from podspread.policies.model.steering import Pin, Places, Steering
from podspread.policies.moves.facts import Need

FOR_SPREAD = "spread"


class Phase(StrEnum):
    RECORDED = "recorded"  # The eviction, or the detaching, may or may not have been asked for.
    EVICTED = "evicted"
    DETACHED = "detached"  # The old pod is out of its ReplicaSet.
    WAITING = "waiting"  # The replacement is pinned, and waits for a node. Steering is over.
    REPLACED = "replaced"  # A new sibling has been seen, so steering is over.


class Newest(msgspec.Struct, frozen=True):
    """The newest siblings when a move began, to tell the replacement from them."""

    created: float  # In whole seconds, so the replacement may have the same.
    uids: frozenset[str]  # The first eight characters of each.

    @classmethod
    def among(cls, pods: Collection[Pod]) -> Self:
        created = max(pod.created for pod in pods)
        return cls(created, frozenset(pod.uid[:8] for pod in pods if pod.created == created))

    def predates(self, pod: Pod) -> bool:
        return pod.created > self.created or (pod.created == self.created and pod.uid[:8] not in self.uids)


class NodeRequest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A request for a node that does not exist yet."""

    place: str  # In words, such as "a node in zone c".
    pin: Pin
    timeout: float
    losses: int = 0  # How often the workload has lost the nodes that its earlier requests brought.
    said: str = ""  # The autoscaler's latest Event on the replacement.


class ZoneMove(msgspec.Struct, frozen=True, rename="camel"):
    """What a move for the zones' balance aims at."""

    source: str
    target: str
    replicas_there: int  # In the target zone, after the move.


class MoveRecord(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    id: str
    workload: OwnerRef
    controller: OwnerRef
    generation: int  # The sum of the workload's and the controller's.
    replicas: int  # The controller's, in all its sibling groups.
    pod: str
    uid: str
    newest: Newest
    source: str
    target: str  # Empty for a node that is yet to come.
    places: Places
    nominate: bool  # The scheduler's sample could miss all the places.
    phase: Phase
    started: float
    expires: float
    surge: bool = False
    purpose: str = FOR_SPREAD
    evacuation: bool = False  # This and `optional` store the purpose's `Need`.
    optional: bool = False
    request: NodeRequest | None = msgspec.field(default=None, name="room")
    pin: Pin | None = None  # For a target that exists. A `request` has its own.
    raises_floor: bool = False  # It takes a replica off spot that the floor needs.
    zones: ZoneMove | None = None
    replacement: str = ""  # Its name, once it has been seen.
    ready_at: float = 0  # When a surge first saw its replacement Ready.
    why: str = ""  # Such as "zones 4/2/0 to 3/2/1".

    @property
    def steering(self) -> Steering:
        nominee, pin = self.target if self.nominate else "", self.request.pin if self.request else self.pin
        return Steering(move=self.id, places=self.places, nominee=nominee, pin=pin)

    @property
    def steers(self) -> bool:
        return self.phase in (Phase.RECORDED, Phase.EVICTED, Phase.DETACHED)

    @property
    def need(self) -> Need:
        return Need.FORCED if self.evacuation else Need.OPTIONAL if self.optional else Need.REPAIR

    @property
    def method(self) -> str:
        return "surge" if self.surge else "evict"

    @property
    def deadline(self) -> float:
        """When the present phase runs out of time."""
        return (
            self.started + self.request.timeout
            if self.request and self.phase is Phase.WAITING
            else self.expires
        )

    def replacement_among(self, pods: Iterable[Pod]) -> Pod | None:
        """Of the controller's new pods the first that this move steered, or else the first."""
        new = (pod for pod in pods if not pod.terminating and self.newest.predates(pod))
        return min(new, key=lambda pod: (steering_move(pod) != self.id, pod.created, pod.name), default=None)
