"""What holds up every move of a workload. `workloads.protections` has the checks on a single pod.

After a *stop*, no move is looked for. A *wait* only delays a move that has been found.
An evacuation that a drain is waiting for passes the holds that could outlast the drain.
"""

import math
from collections.abc import Iterator

from podspread.policies import names
from podspread.policies.config.pods_or_share import parse_extra_skew
from podspread.policies.config.schema import Mode, Policy
from podspread.policies.config.windows import next_open
from podspread.policies.errors import InputError
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.drains import awaited_since
from podspread.policies.eviction.outage import Outage
from podspread.policies.eviction.rate_limits import rate_limit_waits
from podspread.policies.model import OwnerRef
from podspread.policies.model.pause import Pause, pause_in
from podspread.policies.moves.facts import Need
from podspread.policies.reasons import Block, Reason, clock_time, degraded, not_settled
from podspread.policies.skew.groups import SiblingGroup
from podspread.policies.workloads.split import unreadable_minimum

_LONGEST_DRAIN = 3600  # By default, no managed provider waits longer for a node.
_RETRY_IN_A_DRAIN = 60
_WHEN_BACKING_OFF = "Wait. If it recurs, find what makes the moves fail or undoes them."
_CORRECT_IT = "Correct or remove the annotation."


def stops(group: SiblingGroup, context: Context, need: Need = Need.REPAIR) -> Iterator[Block]:
    evacuation = need is Need.FORCED
    yield from pauses(group, context, evacuation=evacuation)
    drain_began = awaited_since(group.pods, context) if evacuation else math.inf
    yield from _degradation(context, is_awaited=drain_began < math.inf)
    for top in group.owners:
        if not (last := context.ledger.last_move_of(top)):
            continue
        if need is Need.OPTIONAL:
            yield from filter(None, [resting(top, context)])
        hurried = last.ended < drain_began + _LONGEST_DRAIN < math.inf
        if context.now < (
            until := min(last.until, last.ended + _RETRY_IN_A_DRAIN) if hurried else last.until
        ):
            message = f"{last.failure}; no move until {clock_time(until)}"
            yield Block(Reason.BACKING_OFF, message, _WHEN_BACKING_OFF, until)


def resting(top: OwnerRef, context: Context) -> Block | None:
    """The back-off of the workload's optional moves. It holds up no repair."""
    last = context.ledger.last_move_of(top)
    if not (last and (rest := last.rest) and context.now < rest.until):
        return None
    message = f"{rest.why}; only repairs until {clock_time(rest.until)}"
    return Block(Reason.BACKING_OFF, message, _WHEN_BACKING_OFF, rest.until)


def waits(group: SiblingGroup, context: Context, need: Need = Need.REPAIR) -> tuple[Block, ...]:
    """Rate limits are reported only once the policy's mode and windows allow the move."""
    limits = rate_limit_waits(group, context, need)
    is_awaited = need is Need.FORCED and awaited_since(group.pods, context) < math.inf
    return tuple(_policy_waits(group.policy, context, is_awaited=is_awaited)) or tuple(limits)


def pauses(group: SiblingGroup, context: Context, *, evacuation: bool) -> Iterator[Block]:
    blocks = _pauses(group, context, evacuation=evacuation)
    return (block for block in blocks if not (context.as_if_resumed and block.reason is Reason.PAUSED))


def _pauses(group: SiblingGroup, context: Context, *, evacuation: bool) -> Iterator[Block]:
    snapshot = context.snapshot
    for name in dict.fromkeys(filter(None, (context.home, group.namespace))):
        if namespace := snapshot.namespace(name):
            everywhere = name == context.home
            yield from paused(
                f"namespace {name}", namespace.paused, evacuation=evacuation, everywhere=everywhere
            )
    if (namespace := snapshot.namespace(group.namespace)) and namespace.terminating:
        yield not_settled(f"namespace {namespace.name} is being deleted")
    for owner in filter(None, map(snapshot.owner, group.owners)):
        yield from paused(str(owner.ref), pause_in(owner.annotations), evacuation=evacuation)
        try:
            parse_extra_skew(owner.annotations.get(names.EXTRA_SKEW, "0"))
        except InputError as error:
            message = f"{names.EXTRA_SKEW} on {owner.ref} is unreadable: {error}"
            yield Block(Reason.CANNOT_PREDICT, message, _CORRECT_IT)
    for problem in filter(None, (unreadable_minimum(top, snapshot) for top in group.owners)):
        yield Block(Reason.CANNOT_PREDICT, problem, _CORRECT_IT)


def paused(
    subject: str, pause: Pause | None, *, evacuation: bool, everywhere: bool = False
) -> Iterator[Block]:
    if pause and (pause.stops_evacuation or not evacuation):
        stopped = "moves" if pause.stops_evacuation else "rebalancing"
        message = f"{subject} has the annotation {pause}"
        message += f", which stops all {stopped}" if everywhere else ""
        yield Block(Reason.PAUSED, message, f"Remove the annotation {names.PAUSED}.")


def _policy_waits(policy: Policy, context: Context, *, is_awaited: bool) -> Iterator[Block]:
    if policy.mode is not Mode.ENFORCE:
        advice = "Set mode: enforce to let podspread make these moves."
        yield Block(Reason.NOT_ENFORCED, f"policy {policy.name} is in mode {policy.mode}", advice)
    elif not context.config.reconciler.enabled:
        advice = "Set reconciler.enabled: true to let podspread make these moves."
        yield Block(Reason.NOT_ENFORCED, "the reconciler is not enabled", advice)
    if not is_awaited and (opens := next_open(policy.rebalance.windows, context.now)) > context.now:
        advice = "Wait, or change the policy's rebalance.windows."
        yield Block(Reason.OUTSIDE_WINDOW, f"the next window opens at {clock_time(opens)}", advice, opens)


def _degradation(context: Context, *, is_awaited: bool) -> Iterator[Block]:
    if context.outage and context.outage.shifted:
        message = f"a zonal shift has taken {context.outage.place} out of service"
        yield Block(
            Reason.CLUSTER_DEGRADED, message, "End the shift once the zone is well. Moves then resume."
        )
        return
    if is_awaited:  # The nodes that an upgrade shuts down or reboots can look like an outage.
        return
    outage = Outage("a zone", context.ledger.outage_at)
    if context.outage and context.outage.at >= outage.at:
        outage = context.outage
    held_until = outage.at + context.config.reconciler.outage_hold if outage.at else 0
    until, why = max(
        (held_until, f"most nodes of {outage.place} turned NotReady, or came back"),
        (context.ledger.halted_until, "moves failed in several namespaces"),
    )
    if context.now < until:
        yield degraded(f"{why}; no move until {clock_time(until)}", until)
