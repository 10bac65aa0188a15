"""`podspread preflight`: which drains would hang, and who would go down on the way."""

import gc
import sys
import time
from functools import partial
from typing import Any

import click
from msgspec.structs import replace as changed

from podspread.policies import kinds
from podspread.policies.drains import forecast
from podspread.policies.drains.checks import DRAINS, concerns
from podspread.policies.drains.roll import Replace, Roll
from podspread.policies.errors import InputError
from podspread.policies.workloads.declarations import accepted_risk
from podspread.policies.workloads.workload import Workload
from podspread.webhook.cli.applying import apply
from podspread.webhook.cli.options import apply_option, namespace_option, output_option
from podspread.webhook.cli.output.json_output import show_json
from podspread.webhook.cli.output.terminal import Progress
from podspread.webhook.cli.subject import read_subject, subject_options

_NEEDED_TO_PASS = (kinds.DISRUPTION_BUDGET, kinds.REPLICA_SET, kinds.SERVICE, *kinds.WEBHOOK_CONFIGURATIONS)
_NO_BUDGETS = (
    "the input has no poddisruptionbudgets, so no drain can be said to finish. If the cluster has none, "
    "`podspread dump` would tell"
)


@click.command()
@click.option(
    "--nodes",
    multiple=True,
    metavar="KEY=VALUE",
    help="Drain the nodes with this label, and not all. Repeat it to add more. `zone` and `node` are short "
    "for the usual keys.",
)
@click.option(
    "--replace",
    type=click.Choice([each.value for each in Replace]),
    default=Replace.SURGE.value,
    show_default=True,
    help="surge: a node like it joins first, as in a managed pool. in-place: each comes back, as with "
    "kubeadm. none: all are cordoned first, and none comes back.",
)
@click.option(
    "--at-once", type=click.IntRange(min=1), default=1, metavar="N", help="Drain N nodes at a time."
)
@namespace_option
@click.option(
    "--fail-on",
    type=click.Choice(["down"]),
    help="Also exit 1 if a workload of several replicas may go down or lose its quorum.",
)
@output_option("table", "json", "junit")
@apply_option
@subject_options
def preflight(
    *,
    nodes: tuple[str, ...],
    replace: str,
    at_once: int,
    namespace: str | None,
    fail_on: str | None,
    output: str,
    files: tuple[str, ...],
    **source: Any,
) -> None:
    """Show which drains would hang, and who would go down on the way.

    Only reads, and needs no installation. Exits 1 unless every drain surely finishes.
    """
    gc.disable()  # It would walk the whole cluster again and again, and find next to nothing.
    with Progress() as progress:
        also = (*kinds.FOR_DRILL, *kinds.for_plan())
        subject = read_subject(
            progress,
            also=also,
            programs=True,
            applies=bool(files),
            namespace=namespace,
            policy=None,
            **source,
        )
        roll = Roll.of(subject.snapshot.nodes, labels=nodes, replace=replace, at_once=at_once)
        context = subject.context(now=time.time())
        run = partial(forecast, context, roll, progress=progress.draining)
        checks, verdict = [DRAINS, *filter(None, [fail_on])], None
        if files:
            # An accepted risk may be merged, although it stops an upgrade.
            def accepts(workload: Workload) -> str | None:
                return accepted_risk(workload.owner, workload.replicas, subject.snapshot)

            verdict = apply(files, context, lambda: concerns(run(), checks, accepts), namespace=namespace)
            subject.warnings.extend(verdict.warnings)
        result = run(namespace=namespace)
    gc.freeze()  # Even the collection at exit.
    result = changed(result, warnings=[*subject.warnings, *result.warnings])
    fails = any(each.fails for each in (verdict.forced if verdict else concerns(result, checks)))
    if not fails:  # Before any output, which would say that every drain finishes.
        subject.require(_NEEDED_TO_PASS, check="preflight")
        if not result.knows_budgets:
            raise InputError(_NO_BUDGETS)

    if output == "json":
        show_json(result.to_dict() | ({"applied": verdict.to_dict()} if verdict else {}))
    elif output == "junit":
        from podspread.webhook.cli.output.junit import show_junit, show_verdict

        if verdict:
            show_verdict("preflight", checks, verdict, result.warnings)
        else:
            show_junit("preflight", checks, concerns(result, checks), result.warnings)
    else:
        from podspread.webhook.cli.output.layout import draw
        from podspread.webhook.cli.output.preflight_table import preflight_table
        from podspread.webhook.cli.output.verdict_table import verdict_table

        draw(preflight_table(result, subject.snapshot.nodes.named(result.nodes)))
        if verdict:
            draw(verdict_table(verdict))
    if fails:
        sys.exit(1)
