"""The library's entry points, on plain dicts."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from podspread.policies.config.schema import Config
from podspread.policies.drains import Preflight, forecast
from podspread.policies.drains.roll import Roll
from podspread.policies.drills import Drill, run_drill
from podspread.policies.eviction.context import Context
from podspread.policies.model import STATEFUL_SET, Owner, OwnerRef
from podspread.policies.model.decoding.decode import to_json
from podspread.policies.mutation.admit import Mutation, admit, read_candidate
from podspread.policies.mutation.changes import Facts
from podspread.policies.planner import Plan, make_plan
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.scope import Scope


def mutate(
    pod: Mapping[str, Any],
    config: Config,
    *,
    policy: str | None = "default",
    snapshot: Snapshot | None = None,
) -> Mutation:
    """What admission would do to the pod, in a namespace labelled with `policy`.

    The pod's own label, or a policy's `match`, decides first. Without nodes, every key is taken to exist.
    """

    def stateful_set(namespace: str, name: str) -> Owner | None:
        return snapshot.owner(OwnerRef(namespace, STATEFUL_SET, name)) if snapshot else None

    nodes = snapshot.nodes if snapshot and snapshot.nodes else None
    facts = Facts(nodes, stateful_set, gates_lifted=config.reconciler.enabled)
    return admit(read_candidate(to_json(pod)), config, namespace_policy=policy, facts=facts)


def plan(snapshot: Snapshot, config: Config, *, now: float | None = None) -> Plan:
    """The moves that the reconciler would make. The snapshot is left as it was.

    `now` is in seconds since the epoch. Its default is the only use of the clock in this package.
    """
    return make_plan(snapshot, config, now=time.time() if now is None else now)


def drill(
    snapshot: Snapshot,
    config: Config,
    *,
    lose: Sequence[str] = (),
    nodes_removed: bool = False,
    after_plan: bool = False,
    now: float | None = None,
) -> Drill:
    """What losing nodes would do to every workload. The snapshot is left as it was.

    Each item of `lose` is KEY, KEY=VALUE or "spot", as for `podspread drill --lose`. `now` is for `plan`.
    """
    return run_drill(
        Scope(snapshot=snapshot, config=config),
        lose=[lose] if isinstance(lose, str) else lose,
        nodes_removed=nodes_removed,
        after=plan(snapshot, config, now=now) if after_plan else None,
    )


def preflight(
    snapshot: Snapshot,
    config: Config,
    *,
    nodes: Sequence[str] = (),
    replace: str = "surge",
    at_once: int = 1,
    now: float | None = None,
) -> Preflight:
    """Which drains would hang, and who would go down on the way. The snapshot is left as it was.

    Each item of `nodes` is KEY=VALUE, as for `podspread preflight --nodes`. `now` is as for `plan`.
    """
    labels = [nodes] if isinstance(nodes, str) else nodes
    roll = Roll.of(snapshot.nodes, labels=labels, replace=replace, at_once=at_once)
    return forecast(Context(snapshot=snapshot, config=config, now=time.time() if now is None else now), roll)
