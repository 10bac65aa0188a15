"""Why a move is not made, and what a user can do about it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from enum import StrEnum

import msgspec


class Reason(StrEnum):
    NO_ROOM = "NoRoom"
    VOLUME_PINNED = "VolumePinned"
    TOO_FEW_DOMAINS = "TooFewDomains"
    DISRUPTION_BUDGET = "DisruptionBudget"
    PROTECTED = "Protected"
    PAUSED = "Paused"
    NOT_SETTLED = "NotSettled"
    WOULD_WORSEN = "WouldWorsen"
    AUTHOR_PREFERS = "AuthorPrefers"
    OUTSIDE_WINDOW = "OutsideWindow"
    CLUSTER_DEGRADED = "ClusterDegraded"
    BACKING_OFF = "BackingOff"
    WEBHOOK_UNREACHABLE = "WebhookUnreachable"
    CANNOT_PREDICT = "CannotPredict"
    NOT_ENFORCED = "NotEnforced"
    MOVE_BUDGET = "MoveBudget"
    CANNOT_SURGE = "CannotSurge"
    WAITING_FOR_ROOM = "WaitingForRoom"
    WOULD_PREEMPT = "WouldPreempt"


class Block(msgspec.Struct, frozen=True):
    """One thing that keeps a move from being made."""

    reason: Reason
    message: str
    advice: str
    until: float | None = None  # When it may end without anything changing in the cluster.

    def to_dict(self) -> dict[str, str]:
        return {"reason": self.reason.value, "message": self.message, "advice": self.advice}


def not_settled(message: str, until: float | None = None) -> Block:
    """A block that the cluster is expected to clear by itself."""
    advice = "Wait." if until else "Wait. If it lasts, look at the workload's pods and Events."
    return Block(Reason.NOT_SETTLED, message, advice, until)


def degraded(message: str, until: float | None = None) -> Block:
    return Block(Reason.CLUSTER_DEGRADED, message, "Wait. Moves resume by themselves.", until)


def unreachable(message: str) -> Block:
    advice = "Check the webhook's pods, and firewalls between them and the API server."
    return Block(Reason.WEBHOOK_UNREACHABLE, message, advice)


def cannot_predict(message: str) -> Block:
    return Block(Reason.CANNOT_PREDICT, message, "Supply what is missing, or move a pod yourself.")


def failed_with(error: Exception, doing: str, now: float) -> Block:
    """For a bug in a filter plugin or in podspread. It is tried each minute, so a lasting one alerts."""
    message = f"{doing} failed with {type(error).__name__}: {error}"
    return Block(
        Reason.CANNOT_PREDICT,
        message,
        "Fix the filter plugin if it is yours, or report this as a bug.",
        now + 60,
    )


def clock_time(seconds: float) -> str:
    latest = 253_402_300_799  # The end of the year 9999.
    return datetime.fromtimestamp(min(seconds, latest), UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def listed(values: Iterable[str], most: int = 20) -> str:
    """The first few in order, for a message."""
    ordered = sorted(values)
    more = f" and {len(ordered) - most:,} more" if len(ordered) > most else ""
    return (", ".join(ordered[:most]) or "none") + more
