"""What the reconciler must not forget: open moves, back-offs and recent evictions. Stored as versioned JSON.

Times are seconds since the epoch. Every change makes a new value, to be written by compare-and-swap.
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from enum import StrEnum
from itertools import accumulate
from typing import Self

import msgspec
from msgspec.structs import replace

from podspread.policies.errors import InputError
from podspread.policies.model import STATEFUL_SET, OwnerRef, Pod
from podspread.policies.model.annotations.applied import steering_move
from podspread.policies.model.steering import Pin, Places, Steering
from podspread.policies.moves.facts import Ending, Mark, Need, Result
from podspread.policies.moves.history import FinishedMove

VERSION = 2  # It only adds fields to version 1.
FOR_SPREAD = "spread"
HOUR = 3600
DAY = 24 * HOUR
_LAST_MOVES_BYTES = 400_000  # Keeps the ledger well within a ConfigMap's 1 MiB, however long names are.
_MOST_FINISHED = 100  # While the history cannot be written, older ones are dropped.
_MOST_BALANCED = 100
_LONGEST_NAME = 253
_DID_NOT_HELP = "its last move did not help"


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


class BoughtNodes(msgspec.Struct, frozen=True):
    """The nodes that requests have brought for one ReplicaSet."""

    controller: OwnerRef
    nodes: tuple[str, ...]  # Those that came since the latest loss.
    last: float  # When the latest came.
    losses: int = 0  # As in `NodeRequest`.


class ZoneMove(msgspec.Struct, frozen=True, rename="camel"):
    """What a move for the zones' balance aims at."""

    source: str
    target: str
    replicas_there: int  # In the target zone, after the move.


class Balanced(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A finished move for the zones' balance. It is kept for a day, to see whether it lasts."""

    workload: OwnerRef
    replicas: int
    zones: ZoneMove
    ended: float
    failed: bool = False


class MoveRecord(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    id: str
    workload: OwnerRef
    controller: OwnerRef
    generation: int  # The sum of the workload's and the controller's.
    replicas: int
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


class Rest(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A back-off that holds only optional moves. It is remembered for a day after its end."""

    why: str = ""
    until: float = 0
    failures: int = 0  # In a row.
    undone: int = 0


class Peak(msgspec.Struct, frozen=True):
    """The most replicas that a workload lately had when its floor needed a move."""

    replicas: int
    until: float


class LastMove(msgspec.Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    """How a workload's last move went."""

    workload: OwnerRef
    ended: float
    failure: str = ""  # Why it did not help.
    failures: int = 0  # In a row.
    until: float = 0  # The end of its back-off.
    replicas_before: int = msgspec.field(default=0, name="owed")  # Set if the move cost it a replica.
    generation: int = 0
    controller: str = ""  # Its name, if there are `marks`.
    crowding: Mark = ()  # The spread's mark.
    marks: Mapping[str, Mark] = {}  # The other purposes'.
    undone: int = 0  # How many of its moves something has undone.
    rest: Rest | None = None  # This and `peak` outlast later moves.
    peak: Peak | None = None

    @property
    def short_until(self) -> float:
        """Until then, a missing replica is blamed on the failed move. Later, on a scale-in."""
        return self.ended + DAY if self.replicas_before else 0

    def lasting(self, now: float) -> "LastMove":
        """Only what outlasts later moves, and still matters."""
        rest = self.rest if self.rest and now < self.rest.until + DAY else None
        peak = self.peak if self.peak and now < self.peak.until else None
        return LastMove(workload=self.workload, ended=now, rest=rest, peak=peak)

    def still_matters(self, now: float) -> bool:
        ends = (
            self.short_until,
            self.rest.until + DAY if self.rest else 0,
            self.peak.until if self.peak else 0,
        )
        return self.recent(now) or now < max(ends)

    def mark_of(self, purpose: str) -> Mark:
        return self.crowding if purpose == FOR_SPREAD else self.marks.get(purpose, ())

    def recent(self, now: float) -> bool:
        return now < max(self.ended, self.until) + 2 * HOUR


class Spent(msgspec.Struct, frozen=True):
    minute: int
    namespace: str
    moves: int


class Ledger(msgspec.Struct, frozen=True, kw_only=True, rename="camel"):
    moves: Mapping[str, MoveRecord] = {}  # By id.
    # By `key_of` the workload, oldest first.
    last_moves: Mapping[str, LastMove] = msgspec.field(default_factory=dict, name="histories")
    spent: tuple[Spent, ...] = ()
    halted_until: float = 0  # Moves failed in several namespaces.
    halts: int = 0
    outage_at: float = 0  # Kept here, because dead nodes get deleted.
    reclaimed_at: float = 0  # Likewise, for spot nodes.
    no_surge_until: float = 0  # Set before an upgrade that takes the right to surge away.
    room_requests: tuple[Spent, ...] = ()
    bought: Mapping[str, BoughtNodes] = {}  # By `key_of` the workload.
    balanced: tuple[Balanced, ...] = ()  # Oldest first.
    finished: tuple[FinishedMove, ...] = ()  # Not yet in the history.

    @classmethod
    def loads(cls, text: str) -> "Ledger":
        """An empty text is an empty ledger."""
        if not text:
            return cls()
        try:
            version = msgspec.json.decode(text, type=_Versioned).version
            if not 1 <= version <= VERSION:
                raise InputError(
                    f"the state has format version {version}; this podspread reads 1 to {VERSION}"
                )
            return msgspec.json.decode(text, type=Ledger)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"the state is unreadable: {error}") from None

    def dumps(self) -> str:
        return msgspec.json.encode({"version": VERSION, **msgspec.to_builtins(self)}).decode()

    def steering_for(self, pod: Pod, now: float) -> MoveRecord | None:
        """The move that this new pod would be the replacement of."""
        for move in self.moves.values():
            if move.controller == pod.controller and move.steers and now < move.expires:
                return move if move.controller.kind != STATEFUL_SET or move.pod == pod.name else None
        return None

    def move_of(self, workload: OwnerRef) -> MoveRecord | None:
        return next((move for move in self.moves.values() if move.workload == workload), None)

    def surges(self) -> list[MoveRecord]:
        """The open moves whose old pod may have to be put back."""
        return [move for move in self.moves.values() if move.surge]

    def last_move_of(self, workload: OwnerRef) -> LastMove | None:
        return self.last_moves.get(key_of(workload)) if self.last_moves else None

    def spent_by_namespace(self, now: float) -> Counter[str]:
        """The evictions of the last hour, and those that are about to be made. Evacuations do not count."""
        return _by_namespace(self.spent, (move for move in self.moves.values() if not move.evacuation), now)

    def room_requests_by_namespace(self, now: float) -> Counter[str]:
        return _by_namespace(self.room_requests, (move for move in self.moves.values() if move.request), now)

    def with_move(self, move: MoveRecord) -> "Ledger":
        return replace(self, moves={**self.moves, move.id: move})

    def without_move(self, move: MoveRecord) -> "Ledger":
        return replace(self, moves={key: each for key, each in self.moves.items() if key != move.id})

    def with_finished(self, move: MoveRecord, ending: Ending, now: float) -> "Ledger":
        """An abandoned move changed nothing and is soon tried again, so it is left out."""
        if ending.result is Result.ABANDONED:
            return self
        return replace(self, finished=(*self.finished, _as_finished(move, ending, now))[-_MOST_FINISHED:])

    def without_finished(self, moves: Iterable[FinishedMove]) -> "Ledger":
        ids = {move.id for move in moves}
        return replace(self, finished=tuple(each for each in self.finished if each.id not in ids))

    def with_last_move(self, last: LastMove) -> "Ledger":
        key = key_of(last.workload)
        kept = [
            (other, each)
            for other, each in self.last_moves.items()
            if other != key and each.still_matters(last.ended)
        ]
        kept.append((key, last))
        sizes = accumulate(len(msgspec.json.encode(each)) for each in reversed(kept))
        fitting = sum(size <= _LAST_MOVES_BYTES for size in sizes)
        return replace(self, last_moves=dict(kept[len(kept) - fitting :]))

    def with_eviction(self, namespace: str, now: float) -> "Ledger":
        return replace(self, spent=_with_one_more(self.spent, namespace, now))

    def with_room_request(self, namespace: str, now: float) -> "Ledger":
        return replace(self, room_requests=_with_one_more(self.room_requests, namespace, now))

    def with_bought_node(self, move: MoveRecord, node: str, now: float) -> "Ledger":
        before, losses = (
            self.bought.get(key := key_of(move.workload)),
            move.request.losses if move.request else 0,
        )
        none_lost = before and (before.controller, before.losses) == (move.controller, losses)
        earlier = before.nodes if before and none_lost else ()
        bought = BoughtNodes(move.controller, (*earlier, node)[-10:], now, losses)
        return replace(self, bought={**self.bought, key: bought})

    def with_balanced(self, move: MoveRecord, now: float, *, failed: bool) -> "Ledger":
        assert move.zones
        new = Balanced(
            workload=move.workload, replicas=move.replicas, zones=move.zones, ended=now, failed=failed
        )
        kept = (each for each in self.balanced if now < each.ended + DAY)
        return replace(self, balanced=(*kept, new)[-_MOST_BALANCED:])

    def pruned(self, now: float, still_matters: Callable[[BoughtNodes], bool]) -> "Ledger":
        """Drops the requests for room that no longer count."""
        bought = {key: each for key, each in self.bought.items() if still_matters(each)}
        return replace(self, room_requests=_last_hour(self.room_requests, now), bought=bought)

    def without_surges(self, *, until: float) -> "Ledger":
        """Ends the open surges, and lets none start until then."""
        moves = {key: move for key, move in self.moves.items() if not move.surge}
        return replace(self, moves=moves, no_surge_until=until)

    def without_messages(self) -> "Ledger":
        """A message may quote admission control or a cloud provider, and so an image or an account."""
        moves = {
            key: replace(move, request=move.request and replace(move.request, said=""))
            for key, move in self.moves.items()
        }
        last_moves = {
            key: replace(
                last,
                failure=last.failure and _DID_NOT_HELP,
                rest=last.rest and replace(last.rest, why=_DID_NOT_HELP),
            )
            for key, last in self.last_moves.items()
        }
        return replace(self, moves=moves, last_moves=last_moves, finished=())


def _as_finished(move: MoveRecord, ending: Ending, now: float) -> FinishedMove:
    """An owner reference may name anything, and a message may quote anyone, so both are cut short."""
    return FinishedMove(
        id=move.id,
        time=now,
        namespace=move.workload.namespace,
        kind=move.workload.bare_kind[:63],
        name=move.workload.name[:_LONGEST_NAME],
        pod=move.pod,
        replacement=move.replacement,
        source=move.source,
        target=ending.node,
        method=move.method,
        result=ending.result.value,
        why=move.why,
        message=ending.message[:400],
    )


def _last_hour(spent: tuple[Spent, ...], now: float) -> tuple[Spent, ...]:
    return tuple(each for each in spent if (each.minute + 1) * 60 > now - HOUR)


def _by_namespace(spent: tuple[Spent, ...], moves: Iterable[MoveRecord], now: float) -> Counter[str]:
    counts = Counter(move.workload.namespace for move in moves if move.phase is Phase.RECORDED)
    for each in _last_hour(spent, now):
        counts[each.namespace] += each.moves
    return counts


def _with_one_more(spent: tuple[Spent, ...], namespace: str, now: float) -> tuple[Spent, ...]:
    counts = Counter({(each.minute, each.namespace): each.moves for each in _last_hour(spent, now)})
    counts[int(now // 60), namespace] += 1
    return tuple(Spent(*key, moves) for key, moves in counts.items())


class _Versioned(msgspec.Struct):
    version: int


def key_of(workload: OwnerRef) -> str:
    return f"{workload.namespace}/{workload.kind}/{workload.name}"
