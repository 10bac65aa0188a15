"""One workload of a plan in full: every domain, every move, and all that holds it up."""

from collections.abc import Iterator
from typing import Any

from rich.text import Text

from podspread.policies.planner.purposes.balance import BALANCE
from podspread.policies.planner.results.risk import Ranked, Risk
from podspread.webhook.cli.output.layout import BLANK, Cell, columns, paragraph, text, unbroken
from podspread.webhook.cli.output.terminal import BLOCK, counted, key_noun

COLOURS = {
    **dict.fromkeys(Risk, "red"),
    **dict.fromkeys((Risk.SKEWED, Risk.OTHER, Risk.LONE), "yellow"),
    **dict.fromkeys((Risk.JOB, Risk.COVERED, Risk.ONLY_ZONE), ""),
    Risk.EVEN: "green",
}
_BAR = 12


def details(workload: Ranked) -> Iterator[Text]:
    entry = workload.entry
    about = f"{entry['kind']}, {counted(entry['replicas'], 'replica')}, policy {entry['policy']}"
    if pending := workload.placement.pending:
        about += f", {pending:,} Pending"
    yield BLANK
    yield paragraph(text(workload.name, "bold"), f"  {about}")
    yield paragraph(text(workload.risk.value, COLOURS[workload.risk]), indent=2)
    placed = max((sum(each["now"].values()) for each in entry["spread"]), default=0)
    rows = [row for spread in workload.outcome["spread"] for row in _spread_rows(spread, placed)]
    if rows := [*rows, *_split_rows(workload.outcome["split"])]:
        yield from columns(["Domain", "Now", "If resumed" if workload.paused else "Planned"], rows, indent=2)
    for move in workload.outcome["moves"]:
        yield _move(move, workload.paused)
    for block in workload.blocks:
        yield paragraph(text(f"{block['reason']}: ", "yellow"), block["message"], indent=2, hang=2)
        yield paragraph(text(block["advice"], "cyan"), indent=4)
    for warning in entry["warnings"]:
        yield paragraph(text("Warning: ", "yellow"), warning, indent=2, hang=2)
    if entry["acceptedRisk"]:
        yield paragraph(f"Accepted risk: {entry['acceptedRisk']}", indent=2, hang=2)


def _spread_rows(spread: dict[str, Any], placed: int) -> Iterator[list[Cell]]:
    sides, noun = (spread["now"], spread["planned"]), key_noun(spread["topologyKey"])
    most = max([_BAR, *(count for side in sides for count in side.values())])
    for domain in sorted({*sides[0], *sides[1]}):
        yield [unbroken(f"{noun} {domain}"), *(_bar(side.get(domain, 0), most) for side in sides)]
    if placed:
        colour = "red" if spread["skew"] > spread["allowedSkew"] else ""
        now, planned = (f"{max(side.values(), default=0) / placed:.0%}" for side in sides)
        yield [f"losing one {noun} takes", text(now, colour), planned]


def _split_rows(split: dict[str, Any] | None) -> Iterator[list[Cell]]:
    if split:
        sides = split["now"], split["planned"]
        most = max(_BAR, *(count for side in sides for count in side.values()))
        floor = f", floor {split['floor']}" if split["floor"] else ""
        for title, key in ((f"on demand{floor}", "onDemand"), ("on spot", "spot")):
            yield [title, *(_bar(side[key], most) for side in sides)]


def _bar(pods: int, most: int) -> Cell:
    return unbroken(f"{BLOCK * -(-pods * _BAR // most)} {pods}".strip())


def _move(move: dict[str, Any], paused: bool) -> Text:
    target = move["to"] or f"{move['room']}, which is yet to come"
    verb = text(f"{'if resumed, ' if paused else ''}{move['method']}", "green")
    why = ", for the zones' balance" if move["purpose"] == BALANCE.name else ""
    return paragraph(verb, f" {move['pod']} from {move['from']} to {target}{why}", indent=2, hang=2)
