"""`podspread drill`: what losing each zone, each node, the spot nodes or any labelled nodes would do."""

import gc
import sys
import time
from collections.abc import Iterable
from functools import partial
from typing import Any

import click

from podspread.policies import kinds
from podspread.policies.drills import run_drill
from podspread.policies.drills.checks import CHECKS, concerns, fails
from podspread.policies.drills.losses import SHORT_KEYS, at_once, key_of, losses_for
from podspread.policies.errors import InputError
from podspread.policies.model import OwnerRef
from podspread.policies.workloads.scope import Scope
from podspread.webhook.cli.applying import apply
from podspread.webhook.cli.options import (
    apply_option,
    is_named,
    namespace_option,
    output_option,
    policy_option,
    workload_argument,
)
from podspread.webhook.cli.output.json_output import show_json
from podspread.webhook.cli.output.terminal import Progress
from podspread.webhook.cli.subject import Subject, read_subject, subject_options

_NEEDED_TO_PASS = {
    "down": (kinds.SERVICE, kinds.DAEMON_SET, *kinds.WEBHOOK_CONFIGURATIONS),
    "budget": (kinds.DISRUPTION_BUDGET,),
    "stuck": kinds.FOR_DRILL,
    "affected": (kinds.SERVICE,),
}


@click.command()
@workload_argument
@click.option(
    "--lose",
    multiple=True,
    metavar="KEY[=VALUE]",
    shell_complete=lambda _context, _option, start: [each for each in SHORT_KEYS if each.startswith(start)],
    help="Each value of this node label in turn, or the nodes with this value; several values are lost "
    "together. `zone` and `node` are short for the usual keys, and `spot` removes every spot node at once. "
    "These three are the default.",
)
@namespace_option
@click.option("--after-plan", is_flag=True, help="As the cluster would be after the moves of `plan`.")
@policy_option
@click.option(
    "--nodes-removed", is_flag=True, help="The Node objects are deleted, and do not stay unreachable."
)
@click.option(
    "--fail-on",
    type=click.Choice(list(CHECKS)),
    multiple=True,
    help="Exit 1 if a workload of several replicas goes down or loses its quorum, falls below its budget, or "
    "has replicas stuck; or if any workload needs a Service that is down. `down` also covers cluster "
    "DNS, the control plane, and a webhook that does not come back.",
)
@output_option("table", "json", "html", "junit")
@click.option("--all", "everything", is_flag=True, help="Draw every loss of every workload in the table.")
@apply_option
@subject_options
def drill(
    *,
    workload: str | None,
    lose: tuple[str, ...],
    namespace: str | None,
    after_plan: bool,
    policy: str | None,
    nodes_removed: bool,
    fail_on: tuple[str, ...],
    output: str,
    everything: bool,
    files: tuple[str, ...],
    **source: Any,
) -> None:
    """Show who goes down if nodes are lost, who recovers, and who stays stuck and why.

    Only reads, needs no installation, and covers every workload. Name one to see each of its losses.
    """
    if files and (after_plan or output == "html"):
        raise click.UsageError("--apply goes with neither --after-plan nor -o html")
    gc.disable()  # It would walk the whole cluster again and again, and find next to nothing.
    with Progress() as progress:
        plans = after_plan or output == "html"
        also = (*kinds.FOR_DRILL, *(kinds.for_plan() if plans or files else ()))
        subject = read_subject(
            progress,
            also=also,
            programs=True,
            applies=bool(files),
            namespace=namespace,
            policy=policy,
            **source,
        )
        scope = Scope(snapshot=subject.snapshot, config=subject.config, trial_policy=policy)
        losses, _ = losses_for(lose, scope)  # A mistake should not wait for the plan.
        shown, detailed = partial(_is_chosen, namespace, workload), everything or bool(workload)
        run = partial(
            run_drill, lose=lose, nodes_removed=nodes_removed, shown=shown, progress=progress.drilling
        )
        checks, verdict = dict.fromkeys(fail_on or CHECKS), None
        if files:  # They may take the room of other namespaces, so those are checked too.
            every = partial(run, scope, shown=partial(is_named, workload), fixes=False)
            verdict = apply(
                files,
                scope,
                lambda: concerns(every(), checks),
                namespace=namespace,
                keys=[key_of(each) for each in lose],
                at_once=at_once(lose, losses),
                planner=lambda chosen: subject.planner(progress, policy)(now=time.time(), shown=chosen),
            )
            subject.warnings.extend(verdict.warnings)
        plan = subject.planner(progress, policy)(now=time.time()) if plans else None
        if output == "html":
            now, planned = run(scope), run(scope, after=plan, fixes=False)
            result, found = planned if after_plan else now, [*now.warnings, *planned.warnings]
        else:
            result = run(scope, after=plan, fixes=detailed or output == "json")
            found = result.warnings
    gc.freeze()  # Even the collection at exit.
    if workload is not None and not result.workloads:
        where = f" in namespace {namespace}" if namespace else ""
        raise InputError(
            f"no workload{where} is called {workload!r}; give NAME or NAMESPACE/NAME of a top owner, such as "
            "a Deployment. Static pods are left out, and daemon pods that are behind no Service."
        )
    warnings = list(dict.fromkeys([*subject.warnings, *found]))

    failed = bool(fail_on and verdict.forced) if verdict else fails(result, fail_on)
    if output == "junit" and not failed:  # Before the report, which would say that all is well.
        _require_kinds(subject, checks)

    # Each form imports its own library.
    if output == "json":
        applied = {"applied": verdict.to_dict()} if verdict else {}
        show_json({"failures": (each.to_dict() for each in result.failures), "warnings": warnings, **applied})
    elif output == "junit":
        from podspread.webhook.cli.output.junit import show_junit, show_verdict

        if verdict:
            show_verdict("drill", checks, verdict, warnings)
        else:
            show_junit("drill", checks, concerns(result, checks), warnings)
    elif output == "html":
        from podspread.webhook.cli.output.drill_page import Question, show_page

        show_page(now, planned, warnings, Question(subject.origin, namespace, workload, policy))
    else:
        from podspread.webhook.cli.output.drill_table import drill_table
        from podspread.webhook.cli.output.layout import draw
        from podspread.webhook.cli.output.verdict_table import verdict_table

        draw(drill_table(result, warnings, after_plan=after_plan, detailed=detailed))
        if verdict:
            draw(verdict_table(verdict))
    if failed:
        sys.exit(1)
    _require_kinds(subject, fail_on)


def _require_kinds(subject: Subject, checks: Iterable[str]) -> None:
    for name in checks:
        subject.require((kinds.REPLICA_SET, *_NEEDED_TO_PASS[name]), check=f"--fail-on {name}")


def _is_chosen(namespace: str | None, name: str | None, owner: OwnerRef) -> bool:
    return is_named(name, owner) and namespace in (None, owner.namespace)
