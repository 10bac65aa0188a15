"""A drill for people: the verdict, each loss in numbers, then one line a workload, worst first."""

from collections.abc import Iterator
from itertools import chain

from rich.text import Text

from podspread.policies import names
from podspread.policies.drills import Drill
from podspread.policies.drills.report import Affected, Effect, Failure, Impact
from podspread.policies.drills.risk import (
    Case,
    Exposure,
    Risk,
    Tally,
    all_find_room,
    exposures,
    worst_affected,
    worst_by_key,
)
from podspread.webhook.cli.output import drill_summary as summary
from podspread.webhook.cli.output import layout
from podspread.webhook.cli.output.drill_summary import loss_name, name_of
from podspread.webhook.cli.output.layout import BLANK, Cell, Remark, Row, paragraph, text
from podspread.webhook.cli.output.terminal import ARROW, counted

_MOST_LOSSES = 6
_MOST_AFFECTED = 10
_COLOURS = {Impact.DOWN: "red", Impact.NO_QUORUM: "red", Impact.BELOW_BUDGET: "yellow", Impact.DEGRADED: ""}


def drill_table(drill: Drill, warnings: list[str], *, after_plan: bool, detailed: bool) -> Iterator[Text]:
    found, affected = exposures(drill.failures), worst_affected(drill.failures)
    verdict = ["After the plan's moves:" if after_plan else None, *summary.cluster_verdicts(drill, found)]
    if not (found and detailed and len(drill.workloads) == 1):  # The details of one workload say it all.
        verdict.append(summary.verdict(found, len(drill.workloads), len(affected)))
    yield from (paragraph(text(line, "bold")) for line in verdict if line)
    yield from layout.notes(warnings)
    yield from _cluster(drill, detailed and len(drill.workloads) > 1)
    if found:
        yield from _losses(drill, found, detailed)
        yield from chain.from_iterable(map(_details, found)) if detailed else _overview(found)
    if affected:
        yield from _affected(affected, detailed)
    if found:
        yield BLANK
        yield paragraph(text(_legend(found, detailed), "dim"))


def _cluster(drill: Drill, detailed: bool) -> Iterator[Text]:
    """Unless it is detailed, each thing that goes down is shown once, in its worst loss."""
    cases = summary.cluster_cases(drill)
    if not detailed:
        worst = {(finding.reason, finding.name): (failure, finding) for failure, finding in reversed(cases)}
        cases = [each for each in cases if worst[each[1].reason, each[1].name][0] is each[0]]
    if cases:
        remarks = [
            Remark(f"{it.name}, without {loss_name(failure)}", it.reason.value, it.message, it.advice)
            for failure, it in cases
        ]
        yield BLANK
        yield from layout.remarks(remarks, most=len(remarks) if detailed else layout.MOST_REMARKS)


def _losses(drill: Drill, found: list[Exposure], detailed: bool) -> Iterator[Text]:
    if len(drill.workloads) > 1:
        quorums = any(it.effect.impact is Impact.NO_QUORUM for each in found for it in each.cases)
        titles = ["Hit by losing" if quorums else "Workloads hit by losing", "Nodes", "Down"]
        titles += [*["No quorum"] * quorums, "Lone", "Below PDB", "Degraded", "Stuck"]
        yield BLANK
        yield from layout.columns(titles, _loss_rows(drill, detailed, quorums), indent=1)
        room = " No replacement pod lacks cpu or memory." * all_find_room(drill, found)
        yield paragraph(summary.node_model(drill), text(room, "green"), indent=1)
    largest_first = sorted(drill.failures, key=lambda each: -each.nodes)
    effects = [Remark(loss_name(it), *each, "") for it in largest_first for each in summary.side_effects(it)]
    if effects:
        yield BLANK
        yield from layout.remarks(effects, most=len(effects) if detailed else layout.MOST_REMARKS)


def _loss_rows(drill: Drill, detailed: bool, quorums: bool) -> Iterator[Row]:
    def row(loss: tuple[Failure, Tally]) -> list[Cell]:
        failure, (down, no_quorum, *rest) = loss
        return [layout.unbroken(loss_name(failure)), failure.nodes, down, *[no_quorum] * quorums, *rest]

    for key, losses in worst_by_key(drill).items():
        single = [each for each in losses if "," not in each[0].domain]
        if key == names.HOSTNAME and len(single) > 1 and not detailed:
            yield from (row(each) for each in losses if "," in each[0].domain)
            yield [f"worst of {len(single):,} nodes", *row(single[0])[1:]]
        else:
            yield from layout.cut(losses, row, most=len(losses) if detailed else _MOST_LOSSES)


def _overview(found: list[Exposure]) -> Iterator[Text]:
    rows: list[Row] = []
    for heading, group in summary.by_heading(found):
        rows += layout.section(heading, group, _workload_row, healthy=group[0].risk is Risk.DEGRADED)
    yield BLANK
    yield from layout.columns(["Workload", "Worst loss", "Pods", "Stuck"], rows, indent=1)
    if remarks := [remark for each in found for remark in _remarks(each)]:
        yield BLANK
        yield from layout.remarks(remarks, terse=True)
    at_risk = (each for each in found if each.risk is not Risk.DEGRADED or each.worst.effect.surviving == 0)
    yield from layout.remarks(
        Remark(name_of(each.workload.owner), title, facts, "")
        for each in at_risk
        for title, facts in summary.standing(each.worst.effect)
        if title != "Together" or not each.worst.effect.stops
    )


def _affected(affected: list[tuple[Affected, Failure]], detailed: bool) -> Iterator[Text]:
    def row(hit: tuple[Affected, Failure]) -> Row:
        return [name_of(hit[0].need.workload.owner), summary.short_name(hit[1]), summary.needs(hit[0])]

    rows = map(row, affected) if detailed else layout.cut(affected, row, most=_MOST_AFFECTED)
    yield BLANK
    yield from layout.columns(["Affected", "Worst loss", "Service that is down"], rows, indent=1)
    accepted = ((name_of(each.need.workload.owner), each.accepted) for each, _ in affected)
    yield from layout.remarks(Remark(name, "Accepted risk", why, "") for name, why in accepted if why)


def _workload_row(exposure: Exposure) -> list[Cell]:
    failure, effect = exposure.worst
    stuck = exposure.stuck.effect.stuck_counts() if exposure.stuck else []
    reasons = ", ".join(dict.fromkeys(why.reason.value for why, _ in stuck))
    shown = text(f"({reasons})" if _is_stuck_elsewhere(exposure) else reasons, "yellow")
    return [name_of(exposure.workload.owner), summary.short_name(failure), _pods(effect), shown]


def _is_stuck_elsewhere(exposure: Exposure) -> bool:
    return bool(exposure.stuck and not exposure.worst.effect.stuck)


def _remarks(exposure: Exposure) -> Iterator[Remark]:
    if exposure.stuck:
        failure, effect = exposure.stuck
        when = f"without {loss_name(failure)}, " if _is_stuck_elsewhere(exposure) else ""
        for why, _ in effect.stuck_counts():
            yield Remark(name_of(exposure.workload.owner), why.reason.value, when + why.message, why.advice)


def _details(exposure: Exposure) -> Iterator[Text]:
    workload, cases = exposure.workload, sorted(exposure.cases, key=Case.severity)
    about = f"{workload.owner.bare_kind}, {counted(len(workload.replicas), 'replica')}"
    if workload.ready < len(workload.replicas):
        about += f", {workload.ready:,} Ready"
    yield BLANK
    yield paragraph(text(name_of(workload.owner), "bold"), f"  {about}")
    yield paragraph(text(*summary.heading(exposure)), indent=2)
    yield from layout.columns(["Loss", "Impact", "Pods", "Stuck"], map(_case_row, cases), indent=2)
    for title, facts in summary.standing(exposure.worst.effect):
        yield paragraph(f"{title}: {facts}.", indent=2)
    if budgets := sorted({each.effect.budget for each in cases if each.effect.budget}):
        yield paragraph(f"It can fall below PodDisruptionBudget {', '.join(budgets)}.", indent=2)
    stuck = [
        Remark(loss_name(failure), why.reason.value, why.message, why.advice)
        for failure, effect in cases
        for why in effect.stuck
    ]
    yield from layout.remarks(stuck, most=len(stuck), terse=True, indent=2)


def _case_row(case: Case) -> list[Cell]:
    failure, effect = case
    impact = text(summary.IMPACTS[effect.impact], _COLOURS[effect.impact])
    stuck = ", ".join(f"{count} {why.reason.value}" for why, count in effect.stuck_counts())
    return [layout.unbroken(loss_name(failure)), impact, _pods(effect), text(stuck, "yellow")]


def _pods(effect: Effect) -> str:
    return ARROW.join(summary.pods(effect))


def _legend(found: list[Exposure], detailed: bool) -> str:
    shown = (case for each in found for case in (each.cases if detailed else [each.worst]))
    estimates = " (~ estimated)" * any(case.effect.contended for case in shown)
    pods = f"Pods: now {ARROW} surviving {ARROW} rescheduled{estimates}."
    brackets = " A reason in brackets belongs to another loss." * any(map(_is_stuck_elsewhere, found))
    return pods if detailed else f"{pods}{brackets} For details: NAME or --all."
