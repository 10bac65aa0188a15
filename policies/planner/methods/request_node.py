"""A surge to a node that does not exist yet: the replacement is pinned, and Pending for an autoscaler."""

from collections.abc import Iterable

from msgspec.structs import replace

from podspread.policies.config.schema import Policy
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.drains import is_awaited
from podspread.policies.eviction.rate_limits import room_request_waits
from podspread.policies.moves.facts import Action, Fact, Need
from podspread.policies.moves.record import MoveRecord, Phase
from podspread.policies.moves.rules import OTHERWISE, WAIT, Note, Table
from podspread.policies.planner.methods.method import Move
from podspread.policies.planner.methods.surge import (
    CANNOT_CREATE,
    UNTIL_CREATED,
    WHILE_DETACHED,
    Surge,
    roll_back,
)
from podspread.policies.reasons import Block

_STEPS: Table = {
    **Surge.steps,
    Phase.DETACHED: (*WHILE_DETACHED, (Fact.UNSCHEDULED, Phase.WAITING), *UNTIL_CREATED),
    Phase.WAITING: (
        *WHILE_DETACHED,
        (Fact.SCHEDULED, Phase.REPLACED),
        (
            Fact.OLD_POD_UNREADY,
            roll_back("the old pod turned unready while its replacement waited for a node"),
        ),
        CANNOT_CREATE,  # The pinned pod may be using up the quota that a sibling needs.
        (Fact.EXPIRED, roll_back("{request} did not come within roomTimeout{said}")),
        (Fact.NEWS, Note.NEWS),
        (Fact.EVENTS_READ, WAIT),
        (OTHERWISE, Action.READ_EVENTS),
    ),
}


class RequestNode(Surge):
    """`planner.new_nodes` finds the node to ask for, and checks that asking would work."""

    steps = _STEPS

    def waits(self, move: Move, context: Context) -> Iterable[Block]:
        if move.purpose.need is Need.FORCED and is_awaited(move.pod, context):
            return ()
        return room_request_waits(move.pod.namespace, context)

    def recorded(self, move: Move, record: MoveRecord, context: Context) -> MoveRecord:
        return replace(
            super().recorded(move, record, context), request=move.request, target="", nominate=False
        )

    def why_unwanted(self, move: MoveRecord, policy: Policy | None) -> str | None:
        if policy and move.phase is Phase.WAITING and not policy.rebalance.request_room:
            return "no policy asks for room any more"
        return super().why_unwanted(move, policy)


REQUEST_NODE = RequestNode()
