"""`reconcile --once --dry-run`: the reconciler's first decisions, with read access only."""

import time
from collections.abc import Iterable, Iterator

from podspread.policies import kinds
from podspread.policies.config.schema import Config
from podspread.policies.eviction.context import Context
from podspread.policies.eviction.outage import latest_outage
from podspread.policies.model import Namespace
from podspread.policies.moves.ledger import Ledger
from podspread.policies.planner.balance.holds import is_wanted, repairs_first, why_not_balance
from podspread.policies.planner.balance.starting import first_moves
from podspread.policies.planner.forecast import namespace_mistake
from podspread.policies.planner.results.status import WorkloadStatus
from podspread.policies.planner.survey import survey
from podspread.policies.skew.zones.tally import ZoneTally
from podspread.policies.workloads.owners import top_owner
from podspread.policies.workloads.scope import Scope
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.errors import ApiError
from podspread.webhook.cluster.list_all import read_cluster
from podspread.webhook.cluster.release.ledger_store import LedgerStore
from podspread.webhook.installation import Installation
from podspread.webhook.logs import log
from podspread.webhook.reconciler.events import log_decision


def preview(api: Api, installation: Installation, config: Config) -> Iterator[str]:
    """A line for each workload that is skewed or blocked, or would move for the zones' balance."""
    snapshot = read_cluster(api, kinds.for_plan(surges=config.surges))
    context = Context(
        snapshot=snapshot,
        config=config,
        now=time.time(),
        ledger=_ledger(api, installation),
        outage=latest_outage(snapshot.nodes, config.reconciler.outage_hold),
        zones=ZoneTally(Scope(snapshot=snapshot, config=config)),
        home=installation.namespace,
    )
    tops = sorted({top_owner(each, snapshot) for each in snapshot.pods.controllers()})
    found = survey(tops, context, upkeep=False)
    namespaces = (each for each in snapshot.stored(kinds.NAMESPACE) if isinstance(each, Namespace))
    mistakes = (*(namespace_mistake(each, config) for each in namespaces), *found.label_mistakes.values())
    for mistake in filter(None, mistakes):
        log("label chooses no policy", level="warning", message=mistake)
    for top, status in found.statuses.items():
        if status and (status.move or status.blocks):
            log_decision(top, status)
            move = [f"would move {status.move}"] if status.move else []
            yield f"{top}: " + "; ".join([*move, *(f"{b.reason}: {b.message}" for b in status.blocks)])
    if is_wanted(context):
        yield from _balance(filter(None, found.statuses.values()), context)


def _balance(statuses: Iterable[WorkloadStatus], context: Context) -> Iterator[str]:
    if block := why_not_balance(context) or repairs_first(statuses, context):
        yield f"zone balance: {block.reason}: {block.message}"
        return
    decisions = first_moves(context)
    for each in decisions:
        waits = (f"{block.reason}: {block.message}" for block in each.blocks)
        yield "; ".join([f"{each.group.owners[0]}: would move {each.move} for the zones' balance", *waits])
    if not decisions:
        yield "zone balance: no move is possible; `podspread plan` says why"


def _ledger(api: Api, installation: Installation) -> Ledger:
    store = LedgerStore(api, installation)
    try:
        store.load()
    except ApiError as error:
        if error.status != 403:
            raise
        store.problem = error.message
    if store.problem:
        log("open moves and back-offs are unknown", level="warning", error=store.problem)
    return store.ledger
