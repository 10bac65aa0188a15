"""Why each workload's last attempt at a move was refused, and when it may try again."""

import threading

from msgspec.structs import replace

from podspread.policies.backoff import Backoff
from podspread.policies.model import OwnerRef
from podspread.policies.reasons import Block, Reason
from podspread.policies.skew.groups import SiblingGroup
from podspread.webhook.reconciler.moves.denials import MissingRight

_RETRY = Backoff(first=6, longest=6)  # With the time that an attempt can take, within ten seconds.
_RETRY_SOON = Backoff(first=1)  # After one race with a change in the cluster.
_FORGET_AFTER = 600
# We count as lacking a right only after this many seconds, as new RBAC rules take a moment.
_SURGE_REFUSAL_LASTS = 60


class Refusals:
    """Safe to share between threads. Kept in memory only: a new leader just tries again."""

    def __init__(self, surge_refused: dict[OwnerRef, Block]) -> None:
        """Adds to `surge_refused` the owners whose pods we keep lacking the right to detach."""
        self._surge_refused = surge_refused
        self._surge_refused_since: dict[OwnerRef, float] = {}
        self._lock = threading.Lock()
        self._blocks: dict[OwnerRef | str, Block] = {}  # By top owner, or by namespace.

    def of(self, group: SiblingGroup) -> Block | None:
        found = [self._blocks.get(group.namespace), *map(self._blocks.get, group.owners)]
        return max(filter(None, found), key=lambda block: block.until or 0, default=None)

    def __contains__(self, top: OwnerRef) -> bool:
        return top in self._blocks or top.namespace in self._blocks

    def note(self, top: OwnerRef, block: Block | None, now: float) -> None:
        """Records how an attempt went. None means that it was not refused."""
        with self._lock:
            self._note_surge(top, block, now)
            blocks = {
                key: each
                for key, each in self._blocks.items()
                if key not in (top, top.namespace) and now < (each.until or 0) + _FORGET_AFTER
            }
            if block:
                retry = _RETRY_SOON if block.reason is Reason.NOT_SETTLED and top not in self else _RETRY
                key = top.namespace if block.reason is Reason.WEBHOOK_UNREACHABLE else top
                blocks[key] = replace(block, until=now + next(retry.pauses()))
            self._blocks = blocks

    def _note_surge(self, top: OwnerRef, block: Block | None, now: float) -> None:
        since, before = self._surge_refused_since.pop(top, now), self._blocks.get(top)
        if not before or now > (before.until or 0) + _SURGE_REFUSAL_LASTS:
            since = now  # Nothing was tried for a while, so the refusal may not have lasted.
        for each in [each for each, old in self._surge_refused.items() if (old.until or 0) <= now]:
            del self._surge_refused[each]
        if not isinstance(block, MissingRight):
            return
        if now < since + _SURGE_REFUSAL_LASTS:
            self._surge_refused_since[top] = since
        else:
            self._surge_refused[top] = replace(block, until=now + _FORGET_AFTER)
