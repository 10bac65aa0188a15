"""A drill for people: the verdict, each loss in numbers, then one line a workload, worst first."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from rich.text import Text

from podspread.policies import names
from podspread.policies.drills import Drill
from podspread.policies.drills.report import Affected, Effect, Failure, Impact
from podspread.policies.drills.risk import (
    Case,
    Exposure,
    LossRisk,
    Tally,
    all_find_room,
    exposures,
    worst_affected,
    worst_by_key,
)
from podspread.webhook.cli.output import drill_summary as summary
from podspread.webhook.cli.output import layout
from podspread.webhook.cli.output.drill_summary import loss_name, name_of
from podspread.webhook.cli.output.layout import BLANK, Cell, Heading, Remark, Row, paragraph, text
from podspread.webhook.cli.output.terminal import ARROW, counted, some

_MOST_LOSSES = 6
_MOST_AFFECTED = 10
_MOST_RECOVERING = 5
_MOST_LONE = 30
_WHAT_TO_DO = {
    **dict.fromkeys((LossRisk.ONE_NODE, LossRisk.ONE_ZONE, LossRisk.DOWN), "spread them"),
    LossRisk.NO_QUORUM: "spread the members",
    LossRisk.BELOW_BUDGET: "spread the pods, or loosen the budget",
    LossRisk.LONE: "run two, where that is safe",
}
_OFF_SPOT = "set and meet spot.minOnDemand"
_COLOURS = {Impact.DOWN: "red", Impact.NO_QUORUM: "red", Impact.BELOW_BUDGET: "yellow", Impact.DEGRADED: ""}


def drill_table(drill: Drill, warnings: list[str], *, after_plan: bool, detailed: bool) -> Iterator[Text]:
    found, affected = exposures(drill.failures), worst_affected(drill.failures)
    verdict = ["After the plan's moves:" if after_plan else None, *summary.cluster_verdicts(drill, found)]
    if not (found and detailed and len(drill.workloads) == 1):  # The details of one workload say it all.
        verdict.append(summary.verdict(found, len(drill.workloads), len(affected)))
    yield from (paragraph(text(line, "bold")) for line in verdict if line)
    yield from _cluster(drill, every_loss=detailed and len(drill.workloads) > 1)
    if found:
        yield from _losses(drill, found, detailed)
    yield from _side_effects(drill, detailed)  # A workload may be preempted, although it loses no node.
    if found:
        yield from chain.from_iterable(map(_details, found)) if detailed else _overview(found)
    if affected:
        yield from _affected(affected, detailed)
    if found or warnings:
        yield BLANK
    yield from layout.notes(warnings)
    if found:
        yield paragraph(text(_legend(found, detailed), "dim"))


def _cluster(drill: Drill, *, every_loss: bool) -> Iterator[Text]:
    """Without `every_loss`, each thing that goes down is shown once, in its worst loss."""
    cases = summary.cluster_cases(drill)
    worst = {(finding.reason, finding.name): (failure, finding) for failure, finding in reversed(cases)}
    if not every_loss:
        cases = [each for each in cases if worst[each[1].reason, each[1].name][0] is each[0]]
    if cases:
        remarks = [
            Remark(f"{it.name}, without {loss_name(failure)}", it.reason.value, it.message, it.advice)
            for failure, it in cases
        ]
        yield BLANK
        yield from layout.remarks(remarks, most=len(remarks))
    for failure, finding in worst.values():
        yield from _offer(summary.webhook_fix(failure, finding))


def _losses(drill: Drill, found: list[Exposure], detailed: bool) -> Iterator[Text]:
    if len(drill.workloads) > 1:
        quorums = any(it.effect.impact is Impact.NO_QUORUM for each in found for it in each.cases)
        titles = ["Hit by losing" if quorums else "Workloads hit by losing", "Nodes", "Down"]
        titles += [*["No quorum"] * quorums, "Lone", "Below PDB", "Degraded", "Stuck"]
        yield BLANK
        yield from layout.columns(titles, _loss_rows(drill, detailed, quorums), indent=1)
        room = " No replacement pod lacks cpu or memory." * all_find_room(drill, found)
        yield paragraph(summary.node_model(drill), text(room, "green"), indent=1)


def _side_effects(drill: Drill, detailed: bool) -> Iterator[Text]:
    largest_first = sorted(drill.failures, key=lambda each: -each.nodes)
    effects = [
        Remark(loss_name(it), title, facts, summary.nodes_to_add(it) if title == "Lacking room" else "")
        for it in largest_first
        for title, facts in summary.side_effects(it)
    ]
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
    for (title, colour), group in summary.by_heading(found):
        risk, sure = group[0].risk, list(filter(_surely_recovers, group))
        title += f": {advice}" if (advice := _what_to_do(group)) else ""
        if risk in (LossRisk.LONE, LossRisk.DEGRADED) and len(sure) > _MOST_RECOVERING:
            rows += [Heading(title, f"bold {colour}"), *_shortened(group, sure)]
        elif risk is LossRisk.ON_SPOT and sum(not each.stuck for each in group) > _MOST_RECOVERING:
            rows += [Heading(title, f"bold {colour}"), *_named_unless_stuck(group)]
        else:
            rows += layout.section((title, colour), group, _workload_row, healthy=False)
    yield BLANK
    yield from layout.columns(["Workload", "Worst loss", "Pods", "Stuck"], rows, indent=1)
    if remarks := _remarks(found):
        yield BLANK
        yield from layout.remarks(remarks, terse=True)
    at_risk = (
        each for each in found if each.risk is not LossRisk.DEGRADED or each.worst.effect.surviving == 0
    )
    standing = (
        Remark(name_of(each.workload.owner), title, facts, "")
        for each in at_risk
        for title, facts in summary.standing(each.worst.effect)
        if title != "Together" or not each.worst.effect.stops
    )
    yield from layout.remarks(standing)


def _what_to_do(group: list[Exposure]) -> str:
    """No spread helps against the loss of the spot nodes."""
    if (risk := group[0].risk) is LossRisk.ON_SPOT:
        return _OFF_SPOT
    if risk not in _WHAT_TO_DO:
        return ""
    on_spot = [each.worst.failure.is_spot for each in group]
    return _OFF_SPOT if all(on_spot) else _WHAT_TO_DO[risk] + f"; for spot, {_OFF_SPOT}" * any(on_spot)


def _shortened(group: list[Exposure], sure: list[Exposure]) -> list[Row]:
    """Only those that may not recover get a row. Of the others, those that go down are named."""
    doubtful = [each for each in group if not _surely_recovers(each)]
    rows = layout.cut(doubtful, _workload_row, most=_MOST_LONE)
    if group[0].risk is LossRisk.LONE:
        named = some([name_of(each.workload.owner) for each in sure], most=_MOST_LONE)
        return [*rows, Heading(f"Until rescheduled: {named}", "", indent=1)]
    rest = f"and {len(sure):,} more" if rows else counted(len(sure), "workload")
    return [*rows, Heading(f"{rest}, which recover", "dim", indent=1)]


def _named_unless_stuck(group: list[Exposure]) -> Iterator[Row]:
    """Most of a cluster may be on spot, and a row for each would say the same of all."""
    yield from layout.cut([each for each in group if each.stuck], _workload_row, most=_MOST_LONE)
    for contended in (True, False):
        alike = (it for it in group if not it.stuck and it.worst.effect.contended is contended)
        if named := [name_of(each.workload.owner) for each in alike]:
            when = "Until rescheduled, which is not sure" if contended else "Until rescheduled"
            yield Heading(f"{when}: {some(named, most=_MOST_LONE)}", "", indent=1)


def _surely_recovers(exposure: Exposure) -> bool:
    return not (exposure.stuck or exposure.worst.effect.contended)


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


def _remarks(found: list[Exposure]) -> list[Remark]:
    """Where workloads are stuck for one reason but differ in their advice, they share the general one."""
    stuck = [
        (it, it.stuck.failure, why) for it in found if it.stuck for why, _ in it.stuck.effect.stuck_counts()
    ]
    kinds_of_advice = Counter(
        general for general, _ in {(why.general_advice, why.advice) for *_, why in stuck}
    )
    return [
        Remark(
            name_of(exposure.workload.owner),
            why.reason.value,
            f"without {loss_name(failure)}, " * _is_stuck_elsewhere(exposure) + why.message,
            (kinds_of_advice[why.general_advice] > 1 and why.general_advice) or why.advice,
        )
        for exposure, failure, why in stuck
    ]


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
    yield from (paragraph(text(advice, "cyan"), indent=2) for advice in exposure.advice())
    yield from _offer(summary.workload_fix(exposure))


def _offer(offer: summary.Offer | None) -> Iterator[Text]:
    """The command is never wrapped, so that it can be copied."""
    if offer:
        yield paragraph(offer.words, indent=2)
        yield text(f"   {offer.command}", "cyan")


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
    return pods if detailed else f"{pods}{brackets} For fixes: NAME or --all."
