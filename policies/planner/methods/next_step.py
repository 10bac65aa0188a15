"""An open move's next step, by the table of its method."""

from msgspec.structs import replace

from podspread.policies.eviction.context import Context
from podspread.policies.moves.facts import ActionResult
from podspread.policies.moves.observation import observe
from podspread.policies.moves.record import MoveRecord
from podspread.policies.moves.state_machine import Step, step
from podspread.policies.planner.methods.evict import EVICT
from podspread.policies.planner.methods.method import Method
from podspread.policies.planner.methods.request_node import REQUEST_NODE
from podspread.policies.planner.methods.surge import SURGE
from podspread.policies.planner.purposes.judging import judged, why_at_end

METHODS = (EVICT, SURGE)  # One for each name. A request for a node is a surge.


def method_of(move: MoveRecord) -> Method:
    return REQUEST_NODE if move.request else SURGE if move.surge else EVICT


def next_step(move: MoveRecord, last: ActionResult, context: Context) -> Step | None:
    method, seen = method_of(move), judged(move, observe(move, context, last), context)
    found = step(move, method.steps, method.observe(move, seen, context), context.now)
    if found and found.ending:
        return found._replace(record=replace(found.record, why=why_at_end(move, found.ending, context)))
    return found
