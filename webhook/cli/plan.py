"""`podspread plan`: the reconciler's own planner, on a live cluster or on a file."""

import gc
import sys
import time
from datetime import datetime
from functools import partial
from typing import Any

import click

from podspread.policies import kinds
from podspread.policies.errors import InputError
from podspread.policies.model.nodes.domains import by_zone
from podspread.policies.planner.purposes.balance import BALANCE
from podspread.policies.planner.purposes.move_back import MOVE_BACK
from podspread.policies.planner.results.report import (
    as_stream,
    placements,
    stacked_past_bound,
    with_unreadable_floor,
)
from podspread.policies.planner.results.risk import worst_first
from podspread.policies.planner.results.splits import is_below_floor
from podspread.policies.reasons import Reason
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.workloads.scope import Scope
from podspread.webhook.cli.input.gaps import unlisted_in_use
from podspread.webhook.cli.options import (
    apply_option,
    is_named,
    namespace_option,
    output_option,
    policy_option,
    workload_argument,
)
from podspread.webhook.cli.output.json_output import show_json
from podspread.webhook.cli.output.terminal import Progress, note
from podspread.webhook.cli.subject import read_subject, subject_options

_TIMES = click.DateTime(["%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%dT%H:%M%z"])


@click.command()
@workload_argument
@namespace_option
@policy_option
@click.option(
    "--check",
    is_flag=True,
    help="Exit 1 if a move would help, a skewed workload is all in one domain, "
    "or one is below its floor off spot.",
)
@output_option("table", "json")
@click.option("--all", "everything", is_flag=True, help="Draw every workload, domain and move in the table.")
@click.option("--at", type=_TIMES, metavar="TIME", help="Plan as of this time, such as 2030-01-31T22:00Z.")
@apply_option
@subject_options
def plan(
    *,
    workload: str | None,
    namespace: str | None,
    policy: str | None,
    check: bool,
    output: str,
    everything: bool,
    at: datetime | None,
    files: tuple[str, ...],
    **source: Any,
) -> None:
    """Show what is skewed, which moves would be made, and why the rest would not.

    Only reads, and works before anything is installed. On a live cluster it uses the installed
    configuration, unless it is given another. Name a workload to see its domains and moves.
    """
    gc.disable()  # It would walk the whole cluster again and again, and find next to nothing.
    with Progress() as progress:
        subject = read_subject(
            progress, also=kinds.for_plan(), applies=bool(files), namespace=namespace, policy=policy, **source
        )
        now = at.timestamp() if at else time.time()
        run, verdict = (
            partial(subject.planner(progress, policy), now=now, shown=partial(is_named, workload)),
            None,
        )
        if files:
            from podspread.policies.applying.skew import skew_concerns  # These load drills and drains.
            from podspread.policies.drills.losses import spot_loss
            from podspread.webhook.cli.applying import apply

            scope = Scope(snapshot=subject.snapshot, config=subject.config, trial_policy=policy)
            spot = spot_loss(scope)
            verdict = apply(files, scope, lambda: skew_concerns(run()), namespace=namespace, at_once=spot)
            subject.warnings.extend(verdict.warnings)
        made = run(namespace=namespace)
        read_once = output == "json" and workload is None and not check
        result = as_stream(made) if read_once else made.to_dict()
    gc.freeze()  # Even the collection at exit.
    if workload is not None and not result["workloads"]:
        hint = "" if policy else "; if it has none yet, try --policy default"
        raise InputError(f"no workload with a policy is called {workload!r}{hint}")
    result["warnings"] = [*subject.warnings, *result["warnings"]]
    if output == "json":
        show_json(result | ({"applied": verdict.to_dict()} if verdict else {}))
    else:
        from podspread.webhook.cli.output.layout import draw
        from podspread.webhook.cli.output.plan_table import plan_table  # Imports rich.

        zones = list(by_zone(subject.snapshot.nodes))
        ranked = worst_first(result["workloads"], placements(made), zones)
        draw(
            plan_table(
                ranked,
                result["warnings"],
                zones,
                result["zoneBalance"],
                summary=workload is None,
                everything=everything,
            )
        )
        if verdict:
            from podspread.webhook.cli.output.verdict_table import verdict_table

            draw(verdict_table(verdict))
    if check:
        if not verdict:
            at_risk = bool(stacked_past_bound(made) or with_unreadable_floor(made))
            _check(result["workloads"], at_risk=at_risk, whole=not (namespace or workload))
        elif verdict.forced:
            sys.exit(1)
        subject.require(_needed_to_pass(result["workloads"], policy, subject.snapshot), check="--check")


def _needed_to_pass(
    workloads: list[dict[str, Any]], policy: str | None, snapshot: Snapshot
) -> list[kinds.Kind]:
    needed = [] if policy else [kinds.NAMESPACE]  # Their labels choose the workloads.
    if any(block["reason"] == Reason.CANNOT_PREDICT for each in workloads for block in each["blocked"]):
        needed += unlisted_in_use(snapshot, kinds.for_plan())
    return needed


def _check(workloads: list[dict[str, Any]], *, at_risk: bool, whole: bool) -> None:
    """The zones' balance is no one workload's fault, so only a check of the `whole` cluster fails on it."""
    moves = (
        (each, move["purpose"])
        for each in workloads
        for move in each["moves"]
        if move["purpose"] != MOVE_BACK.name
    )
    if at_risk or any(whole if purpose == BALANCE.name else not it["acceptedRisk"] for it, purpose in moves):
        sys.exit(1)
    if any(is_below_floor(each) and not each["acceptedRisk"] for each in workloads):
        sys.exit(1)
    spreads = (spread for each in workloads for spread in each["spread"])
    has_floor = any(each["split"] and each["split"]["floor"] for each in workloads)
    if not workloads:
        note("--check had nothing to check: no workload has a policy.")
    elif not has_floor and not any(it["domains"] > 1 and sum(it["now"].values()) > 1 for it in spreads):
        note("--check had nothing to check: no workload has several replicas and several domains.")
