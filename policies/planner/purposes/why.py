"""Why a move is made, in a few words: "zones 4/2/0 to 3/2/1"."""

from podspread.policies import names
from podspread.policies.eviction.context import Context
from podspread.policies.model.nodes.spot import is_spot
from podspread.policies.planner.purposes.purpose import Purpose, Shift
from podspread.policies.skew.split import splits_of
from podspread.policies.skew.spread import Spread

_MOST_DOMAINS = 8
_PLURALS = {names.ZONE: "zones", names.HOSTNAME: "nodes"}


def why_move(purpose: Purpose, shift: Shift, context: Context, *, new_node: bool) -> str:
    pairs = list(zip(shift.before.spreads, shift.after.spreads, strict=True))
    parts = (
        purpose.in_words(shift, context),
        _on_demand(shift, context),
        _change(*min(pairs, key=_rank)) if pairs else "",
        "needs a new node" if new_node else "",
    )
    return ", ".join(filter(None, parts))


def _on_demand(shift: Shift, context: Context) -> str:
    """Such as "on demand 0 to 1 of 2", for a workload with a floor or `moveBack`."""
    from_spot, to_spot = (is_spot(node, context.config.spot_nodes) for node in (shift.source, shift.target))
    if from_spot == to_spot or not (split := splits_of(shift.group, context).get(shift.workload)):
        return ""
    gained = from_spot - to_spot
    before = split.on_demand - (gained if shift.landed else 0)
    return f"on demand {before} to {before + gained}" + (f" of {split.floor}" if before < split.floor else "")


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
