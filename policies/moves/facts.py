"""What a move's state machine can learn, and what it can ask for."""

from collections.abc import Mapping
from enum import Enum, Flag, StrEnum, auto
from typing import NamedTuple

from podspread.policies.reasons import Block

Mark = tuple[int, ...]  # How a move left its workload, by one purpose's measure.


class Need(Enum):
    """How much a move is needed. That decides which holds and limits apply to it."""

    FORCED = auto()  # The pod has to leave anyway.
    REPAIR = auto()
    OPTIONAL = auto()  # Nothing is at risk without it, so it must not stand in the way of a repair.


class Action(Enum):
    """Something that the executor does. The comments give the facts that it can report."""

    WAIT_FOR_WEBHOOKS = auto()  # WEBHOOKS_KNOW or REFUSED
    DRY_RUN_EVICTION = auto()  # DRY_RUN_PASSED or REFUSED
    EVICT = auto()  # EVICTED or REFUSED. It checks the move against the live cluster first.
    # Changes the old pod's resourceVersion, so that a request that is still on its way must fail.
    FENCE = auto()  # FENCED, NOT_FENCED, or EVICTED or DETACHED if it is too late
    READ_REPLACEMENT = auto()  # CACHE_CONFIRMED or CACHE_LAGS
    DRY_RUN_SURGE = auto()  # DRY_RUN_PASSED or REFUSED
    DETACH = auto()  # DETACHED or REFUSED. It makes the same checks as EVICT.
    READ_EVENTS = auto()  # EVENTS_READ, with NEWS if the autoscaler has said something new
    REMOVE_IF_FAILED = auto()  # REMOVED, also if the old pod was gone already
    EVICT_SURGED = auto()  # EVICTED or REFUSED. It checks the replacement against the live cluster first.


class Fact(Flag):
    # The result of the last action. A leader that takes a move over has none of these.
    JUST_RECORDED = auto()
    WEBHOOKS_KNOW = auto()  # Every Ready webhook pod has the move's record.
    DRY_RUN_PASSED = auto()
    EVICTED = auto()
    DETACHED = auto()
    REMOVED = auto()
    EVENTS_READ = auto()
    NEWS = auto()
    REFUSED = auto()  # The action changed nothing.
    FENCED = auto()
    NOT_FENCED = auto()
    CACHE_CONFIRMED = auto()
    CACHE_LAGS = auto()

    # From the snapshot.
    SUPERSEDED = auto()  # A rollout, scaling down or a deletion has begun.
    HELD = auto()  # A pause, a protection or the policy no longer allows the old pod's eviction.
    OLD_POD_GONE = auto()
    OLD_POD_GOING = auto()  # It is terminating, or gone.
    OLD_POD_UNREADY = auto()
    CANNOT_CREATE = auto()  # The ReplicaSet reports that it failed to create a pod.
    CREATED = auto()  # The replacement exists.
    UNSCHEDULED = auto()  # It has no node.
    SCHEDULED = auto()
    PINNED_OUT = auto()  # It is pinned for a target that exists, and the scheduler has found it no node.
    READY = auto()
    WAS_READY = auto()  # The record says since when.
    BETTER = auto()  # It is Ready where it serves the move's purpose, or the old pod's node is being drained.
    NO_BETTER = auto()

    # From the clock.
    AVAILABLE = auto()  # It has been Ready for minReadySeconds. A surge asks for more.
    EXPIRED = auto()
    DRAINED = auto()  # OLD_POD_GONE or EXPIRED


NOTHING = Fact(0)


class ActionResult(NamedTuple):
    """What an action came to."""

    fact: Fact = NOTHING
    block: Block | None = None  # Why it did not work.
    news: str = ""


class Result(StrEnum):
    SUCCEEDED = "succeeded"
    MISSED = "missed"  # The replacement is available, but does not serve the move's purpose.
    FAILED = "failed"  # The replacement was not available in time.
    SUPERSEDED = "superseded"  # The owner began a rollout or scaled down, or someone else took the old pod.
    ABANDONED = "abandoned"  # Nothing was changed.
    ROLLED_BACK = "rolled_back"  # A surge did not work, and the old pod still serves.


class Ending(NamedTuple):
    result: Result
    message: str
    marks: Mapping[str, Mark] = {}  # By purpose, after a move that succeeded.
    node: str = ""  # The replacement's.
