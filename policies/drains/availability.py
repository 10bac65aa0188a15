"""How few Ready pods a roll may leave. A drain waits for no replacement, so only budgets hold pods back."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby

from podspread.policies.drains.evictions import Evictions
from podspread.policies.drains.prospects import Prospects
from podspread.policies.drains.report import Dip
from podspread.policies.drains.roll import may_land_on_a_cordoned_node
from podspread.policies.drills.report import Impact
from podspread.policies.model import Budget
from podspread.policies.simulation.replicas import Replica
from podspread.policies.workloads.declarations import accepted_risk
from podspread.policies.workloads.health import Health, Peers
from podspread.policies.workloads.workload import Workload

_IMPACTS = {Health.DOWN: Impact.DOWN, Health.NO_QUORUM: Impact.NO_QUORUM, Health.WORKING: Impact.DEGRADED}


def gone_at_once(replicas: Iterable[Replica], evictions: Evictions) -> Iterator[Replica]:
    """As many of the Ready ones among these evicted replicas as their budgets let go together."""
    taken: Counter[Budget] = Counter()
    for each in replicas:
        budgets = each.variant.budgets
        if each.pod.ready_since is None or len(budgets) > 1:
            continue
        if budgets:
            allowance = evictions.allowances[budgets[0]]
            if taken[budgets[0]] >= allowance.most:
                continue
            taken[budgets[0]] += 1
        yield each


def dips(peers: Peers, evictions: Evictions, prospects: Prospects) -> Iterator[Dip]:
    """For each of the peers that has a pod on a drained node."""
    evicted = [each for workload in peers.workloads for each in evictions.of.get(workload, ())]
    health = _health(peers, evicted, evictions)
    slow = health is not Health.WORKING and not _stops_on_one_node(
        peers, evicted, health, evictions, prospects
    )
    for workload in filter(evictions.of.__contains__, peers.workloads):
        replicas = evictions.of[workload]
        batches = dict.fromkeys(map(evictions.batch_of, replicas))
        unguarded = any(may_land_on_a_cordoned_node(each.queued.pod) for each in batches) or (
            bool(prospects.may_preempt) and any(map(prospects.may_be_preempted, evictions.index.of(workload)))
        )
        yield Dip(
            workload,
            peers,
            _IMPACTS[health],
            fewest_ready=_fewest_ready(workload, evictions),
            only_if_slow=slow,
            stuck=tuple(why for it in batches if (why := prospects[it].never) for _ in it.replicas),
            contended=unguarded,
            accepted=accepted_risk(workload.owner, workload.replicas, evictions.snapshot),
        )


def _fewest_ready(workload: Workload, evictions: Evictions) -> int:
    return workload.ready - sum(1 for _ in gone_at_once(evictions.of[workload], evictions))


def _health(peers: Peers, evicted: list[Replica], evictions: Evictions) -> Health:
    gone = Counter(each.variant.workload for each in gone_at_once(evicted, evictions))
    return peers.health(lambda workload: workload.ready - gone[workload])


def _stops_on_one_node(
    peers: Peers, evicted: list[Replica], health: Health, evictions: Evictions, prospects: Prospects
) -> bool:
    """Whether it comes to that however fast pods start: by one node's drain, and the pods that never do."""
    lost = [each for each in evicted if prospects[evictions.batch_of(each)].never]
    others = sorted((each for each in evicted if each not in lost), key=lambda each: each.pod.node)
    by_node = [list(here) for _, here in groupby(others, lambda each: each.pod.node)]
    return _health(peers, lost + max(by_node, key=len, default=[]), evictions) is health
