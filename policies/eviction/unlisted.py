"""No move is predicted on a guess at a kind that the cluster would not list."""

from collections.abc import Iterable

from podspread.policies.kinds import Kind
from podspread.policies.reasons import Block, Reason
from podspread.policies.scheduler.snapshot import Snapshot


def unlisted(needed: Iterable[Kind], snapshot: Snapshot) -> Block | None:
    if not (plurals := ", ".join(kind.plural for kind in needed if snapshot.why_unlisted(kind))):
        return None
    message = f"the move depends on {plurals}, which could not be listed"
    return Block(Reason.CANNOT_PREDICT, message, "Use an account that may list them, or try again.")
