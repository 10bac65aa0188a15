"""What the reconciler must not forget: open moves, back-offs and recent evictions. Stored as versioned JSON.

Times are seconds since the epoch. Every change makes a new value, to be written by compare-and-swap.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate

import msgspec
from msgspec.structs import replace

from podspread.policies.errors import InputError
from podspread.policies.model import STATEFUL_SET, OwnerRef, Pod
from podspread.policies.moves.facts import Ending, Result
from podspread.policies.moves.history import FinishedMove
from podspread.policies.moves.past_moves import DAY, HOUR, Balanced, BoughtNodes, LastMove
from podspread.policies.moves.record import MoveRecord, Phase

VERSION = 2  # It only adds fields to version 1.
_LAST_MOVES_BYTES = 400_000  # Keeps the ledger well within a ConfigMap's 1 MiB, however long names are.
_MOST_FINISHED = 100  # While the history cannot be written, older ones are dropped.
_MOST_BALANCED = 100
_LONGEST_NAME = 253
_DID_NOT_HELP = "its last move did not help"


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
