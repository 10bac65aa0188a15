"""The form in which a method writes its steps, and the rules that all methods share.

In each phase, the first rule whose facts all hold applies. It names an action to perform, the next phase,
something to note in the record, or the end of the move. If no rule applies, the move waits.
"""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from podspread.policies.moves.facts import NOTHING, Action, Fact, Result
from podspread.policies.moves.record import Phase


class End(NamedTuple):
    result: Result
    message: str  # A template; `state_machine` lists its fields.


class Note(Enum):
    READY = auto()  # When the replacement was first seen Ready.
    NEWS = auto()  # What the autoscaler has said.


Rule = tuple[Fact, Action | Phase | Note | End | None]
Table = Mapping[Phase, Sequence[Rule]]

OTHERWISE, WAIT = NOTHING, None
REPLACED = "pod {pod} on {source} was replaced by {replacement} on {node}"
INTERRUPTED = End(Result.ABANDONED, "the move was interrupted before it changed pod {pod}")
SUPERSEDED: Rule = (
    Fact.SUPERSEDED,
    End(Result.SUPERSEDED, "{workload} rolled out, scaled down or went away while pod {pod} was being moved"),
)

# After a crash or a lost answer, nobody knows whether the request for the old pod was made.
AFTER_A_CRASH: Sequence[Rule] = (
    (Fact.FENCED, INTERRUPTED),
    (Fact.NOT_FENCED | Fact.EXPIRED, INTERRUPTED),
    (Fact.NOT_FENCED, WAIT),
    (OTHERWISE, Action.FENCE),
)
