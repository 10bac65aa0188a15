"""A plan for people: the verdict, each zone in numbers, then one line a workload, worst first."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import groupby
from typing import Any

from rich.text import Text

from podspread.policies import names
from podspread.policies.model.nodes.domains import NO_ZONE
from podspread.policies.planner.results.risk import Counts, Ranked, Risk
from podspread.policies.planner.results.splits import is_below_floor
from podspread.webhook.cli.output import layout
from podspread.webhook.cli.output.layout import BLANK, Cell, Remark, Row, change, paragraph, text
from podspread.webhook.cli.output.plan_balance import balance_lines, share_cells
from podspread.webhook.cli.output.plan_details import COLOURS, details
from podspread.webhook.cli.output.terminal import ARROW, counted, zone_letters

_MOST_ZONES = 12
_MOST_ZONES_IN_A_CELL = 5
_HEALTHY = (Risk.JOB, Risk.COVERED, Risk.ONLY_ZONE, Risk.EVEN)
_CONFINED = {
    Risk.ONE_NODE: "all on one node",
    Risk.ONE_ZONE: "all in one zone",
    Risk.ONE_DOMAIN: "all in one domain",
    Risk.LONE: "with a lone replica",
}
_BELOW_FLOOR = "below the floor off spot"
_METHODS = {"evict": "eviction", "surge": "surge"}
_NO_WORKLOADS = (
    "No workload has a policy. Try one with --policy default, "
    f"or opt a namespace in with the label {names.POLICY}=default."
)


def plan_table(
    workloads: list[Ranked],
    warnings: list[str],
    zones: list[str],
    balance: dict[str, Any],
    *,
    summary: bool,
    everything: bool,
) -> Iterator[Text]:
    """Without `summary`, only each workload's details."""
    zones = _with_new_zones(zones, workloads)
    if summary:
        yield from (paragraph(text(line, "bold")) for line in _verdict(workloads))
    yield from layout.notes(warnings)
    if summary and workloads and zones:
        yield BLANK
        yield from _zone_table(workloads, zones, balance, everything)
        yield from balance_lines(balance)
    if everything or not summary:
        for each in workloads:
            yield from details(each)
    elif workloads:
        yield from _overview(workloads, zones)


def _with_new_zones(zones: list[str], workloads: list[Ranked]) -> list[str]:
    """A zone that a policy declares may have no node yet, and a replica's node may have no zone."""
    spreads = (spread for each in workloads for spread in each.outcome["spread"])
    declared = {zone for it in spreads if it["topologyKey"] == names.ZONE for zone in it["planned"]}
    used = {zone for each in workloads for counts in (each.now, each.planned) for zone in counts.by_zone}
    named = sorted({*zones, *declared, *used} - {NO_ZONE})
    return named + [NO_ZONE] * bool(named and NO_ZONE in used)


def _verdict(workloads: list[Ranked]) -> Iterator[str]:
    if not workloads:
        yield _NO_WORKLOADS
        return
    skewed = sum(each.entry["skewed"] for each in workloads)
    moves = sum(len(each.entry["moves"]) for each in workloads)
    planned = f"{counted(moves, 'move')} would help" if moves else "No move would be made"
    yield f"{skewed:,} of {counted(len(workloads), 'workload')} skewed. {planned}."
    if held := sum(len(each.outcome["moves"]) for each in workloads) - moves:
        yield f"Lifting the pause would allow {counted(held, 'more move' if moves else 'move')}."
    if common := sorted(_common_waits(workloads)):
        yield f"Every move waits: {', '.join(common)}."
    risks = Counter(_CONFINED.get(each.by_spread) for each in workloads)
    risks[_BELOW_FLOOR] = sum(is_below_floor(each.entry) for each in workloads)
    if found := [
        f"{risks[words]:,} {words}" for words in (*_CONFINED.values(), _BELOW_FLOOR) if risks[words]
    ]:
        yield f"At risk: {', '.join(found)}."


def _zone_table(
    workloads: list[Ranked], zones: list[str], balance: dict[str, Any], everything: bool
) -> Iterator[Text]:
    distinct = {each.placement.owners: each for each in workloads}.values()  # Owners may share their pods.
    risks = [Risk.COVERED if each.placement.covered else each.by_spread for each in distinct]
    now = _by_zone([(risk, each.now) for risk, each in zip(risks, distinct, strict=True)])
    planned = _by_zone([(risk, each.planned) for risk, each in zip(risks, distinct, strict=True)])

    def row(zone: str) -> list[Cell]:
        return [
            zone,
            *(change(f"{old[zone]:,}", f"{new[zone]:,}") for old, new in zip(now, planned, strict=True)),
            *share_cells(balance, zone),
        ]

    rows = layout.cut(zones, row, most=len(zones) if everything else _MOST_ZONES)
    return layout.columns(
        ["Zone", "Replicas", "Workloads wholly there", "Lone replicas", "Of all pods", "Of room"],
        rows,
        indent=1,
    )


def _by_zone(workloads: list[tuple[Risk, Counts]]) -> tuple[Counter[Any], ...]:
    """The replicas, the workloads of several replicas that have no other zone, and the lone replicas."""
    replicas: Counter[str] = Counter()
    for _, counts in workloads:
        replicas.update(counts.by_zone)
    apart = (Risk.LONE, Risk.JOB, Risk.COVERED)
    confined = Counter(counts.only_zone for risk, counts in workloads if risk not in apart)
    return replicas, confined, Counter(counts.only_zone for risk, counts in workloads if risk is Risk.LONE)


def _overview(workloads: list[Ranked], zones: list[str]) -> Iterator[Text]:
    row = partial(_row, zones=zones, common=_common_waits(workloads))
    rows: list[Row] = []
    for risk, group in groupby(workloads, key=lambda each: each.risk):
        rows += layout.section((risk.value, COLOURS[risk]), list(group), row, healthy=risk in _HEALTHY)
    yield BLANK
    yield from layout.columns(
        ["Workload", *_zones_title(zones), "Node", *["Spot"] * _has_spot(workloads), "Plan"], rows, indent=1
    )
    if remarks := [remark for each in workloads for remark in _remarks(each)]:
        yield BLANK
        yield from layout.remarks(remarks)
    yield BLANK
    yield paragraph(text(_legend(workloads, zones), "dim"))


def _common_waits(workloads: list[Ranked]) -> set[str]:
    """The reasons that hold up all of several workloads' moves. They are said once, and not on each line."""
    waits = [{block["reason"] for block in each.blocks} for each in workloads if each.outcome["moves"]]
    return set.intersection(*waits) if len(waits) > layout.MOST_REMARKS else set()


def _row(workload: Ranked, zones: list[str], common: set[str]) -> list[Cell]:
    now, planned = workload.now, workload.planned
    by_zone = [change(_zones_cell(now, zones), _zones_cell(planned, zones))] if len(zones) > 1 else []
    return [
        workload.name,
        *by_zone,
        change(now.most_on_a_node, planned.most_on_a_node),
        *_split_cells(workload),
        _plan(workload, common),
    ]


def _has_spot(workloads: list[Ranked]) -> bool:
    return workloads[0].entry["split"] is not None


def _split_cells(workload: Ranked) -> Iterator[Cell]:
    if split := workload.outcome["split"]:
        cell = change(*("{onDemand}/{spot}".format_map(split[when]) for when in ("now", "planned")))
        yield cell + f" ({split['floor']})" if split["floor"] else cell


def _zones_title(zones: list[str]) -> list[str]:
    if len(zones) > _MOST_ZONES_IN_A_CELL:
        return ["Zone"]
    return [f"Zones {'/'.join(zone_letters(zones))}".strip()] if len(zones) > 1 else []


def _zones_cell(counts: Counts, zones: list[str]) -> str:
    if len(zones) > _MOST_ZONES_IN_A_CELL:
        return f"{counts.most_in_a_zone} of {counts.by_zone.total()}"
    return "/".join(str(counts.by_zone[zone]) for zone in zones)


def _plan(workload: Ranked, common: set[str]) -> Cell:
    moves, pending = workload.outcome["moves"], workload.placement.pending
    planned = [counted(count, _METHODS[it]) for it, count in Counter(it["method"] for it in moves).items()]
    if new_nodes := sum(move["to"] is None for move in moves):
        planned.append(counted(new_nodes, "new node"))
    problems = [it["reason"] for it in workload.blocks if not (moves and it["reason"] in common)]
    problems += ["Warning"] * bool(workload.entry["warnings"]) + [f"{pending:,} Pending"] * bool(pending)
    return text(", ".join(dict.fromkeys([*planned, *problems])), "yellow" if problems else "green")


def _remarks(workload: Ranked) -> Iterator[Remark]:
    for block in workload.blocks:
        yield Remark(workload.name, block["reason"], block["message"], block["advice"])
    for warning in workload.entry["warnings"]:
        yield Remark(workload.name, "Warning", warning, "")
    if workload.entry["acceptedRisk"] and workload.risk not in _HEALTHY:
        yield Remark(workload.name, "Accepted risk", workload.entry["acceptedRisk"], "")


def _legend(workloads: list[Ranked], zones: list[str]) -> str:
    resumed = ", with any pause lifted" if any(each.paused for each in workloads) else ""
    fullest = "Zone, Node" if len(zones) > _MOST_ZONES_IN_A_CELL else "Node"
    spot = " Spot: on demand/on spot (floor)." * _has_spot(workloads)
    columns = f"{fullest}: the most replicas on one.{spot}"
    return f"Now {ARROW} planned{resumed}. {columns} For details: NAME or --all."
