"""Why a move is made, in a few words: "zones 4/2/0 to 3/2/1"."""

from podspread.policies import names
from podspread.policies.moves.facts import Ending, Result
from podspread.policies.moves.ledger import MoveRecord
from podspread.policies.moves.observation import replacement
from podspread.policies.skew.groups import group_of
from podspread.policies.skew.layout import Layout, layout_of
from podspread.policies.skew.spread import Spread
from podspread.policies.workloads.scope import Scope

_MOST_DOMAINS = 8
_PLURALS = {names.ZONE: "zones", names.HOSTNAME: "nodes"}


def why_move(before: Layout, after: Layout, *, evacuation: bool, new_node: bool) -> str:
    parts = (
        "evacuation" if evacuation else "",
        _change(*min(zip(before.spreads, after.spreads, strict=True), key=_rank)) if before.spreads else "",
        "needs a new node" if new_node else "",
    )
    return ", ".join(filter(None, parts))


def why_at_end(move: MoveRecord, ending: Ending, scope: Scope) -> str:
    """With the spread that the move led to, if it replaced the pod. Otherwise with the one it aimed for."""
    snapshot = scope.snapshot
    new = replacement(move, snapshot) if ending.result in (Result.SUCCEEDED, Result.MISSED) else None
    group = group_of(new, scope) if new else None
    source, target = snapshot.node(move.source), snapshot.node(new.node) if new else None
    if not (group and source and target):
        return move.why
    after = layout_of(group, snapshot)
    return why_move(
        after.moved(target, source), after, evacuation=move.evacuation, new_node=bool(move.request)
    )


def _rank(pair: tuple[Spread, Spread]) -> tuple[bool, bool, bool]:
    """First a key that got better, then one that was skewed, then one that changed."""
    before, after = pair
    return after.excess >= before.excess, not before.skewed, before.counts == after.counts


def _change(before: Spread, after: Spread) -> str:
    """The replicas of each domain, in order of name. Of many domains, only those that change."""
    noun = _PLURALS.get(before.key) or before.key.rpartition("/")[2]
    domains = sorted({*before.open_domains, *before.counts, *after.counts})
    if len(domains) > _MOST_DOMAINS:
        changed = [each for each in domains if before.counts.get(each) != after.counts.get(each)]
        if not changed:
            return f"{len(domains)} {noun}, unchanged"
        noun, domains = f"{len(changed)} of {len(domains)} {noun}:", changed
    old, new = ("/".join(str(spread.counts.get(each, 0)) for each in domains) for spread in (before, after))
    return f"{noun} {old} to {new}"
