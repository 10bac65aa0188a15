"""A drill as one HTML file, which loads nothing and runs no script."""

import sys
from collections import Counter
from datetime import UTC, datetime
from typing import NamedTuple

import jinja2

from podspread.policies import names
from podspread.policies.drills import Drill
from podspread.policies.drills.report import Effect, Failure
from podspread.policies.drills.risk import Exposure, Tally, exposures, takes_dns, worst_by_key
from podspread.policies.model import OwnerRef
from podspread.policies.model.nodes.domains import NO_ZONE
from podspread.webhook.cli.output import drill_summary as summary
from podspread.webhook.cli.output.terminal import counted, key_noun, printable, zone_letters

# A browser takes seconds over every 10,000 table cells.
_MOST_WORKLOADS = 150  # Under one heading, or in one loss.
_MOST_LOSSES = 50  # Of one key.


class _Cell(NamedTuple):
    """A workload in one zone."""

    zone: str
    replicas: int
    effect: Effect | None  # Of losing the zone, if that was tried.


class _Side:
    """The cluster now, or after the plan."""

    def __init__(self, title: str, drill: Drill) -> None:
        self.title, self.drill = title, drill
        self.found = exposures(drill.failures)
        self.tally = Tally.at_worst(self.found)
        self.dns = " ".join(summary.cluster_verdicts(drill, self.found))
        self.exposures = {each.workload.owner: each for each in self.found}
        self.workloads = {each.owner: each for each in drill.workloads}
        self.failures = {(each.key, each.domain): each for each in drill.failures}

    def zones(self) -> set[str]:
        used = {it.node for each in self.drill.workloads for it in each.replicas if it.node}
        return {*self.drill.zones.values(), *(NO_ZONE for node in used if node not in self.drill.zones)}

    def cells(self, owner: OwnerRef, zones: list[str]) -> list[_Cell]:
        nodes = [each.node for each in self.workloads[owner].replicas if each.node]
        counts = Counter(self.drill.zones.get(node, NO_ZONE) for node in nodes)
        cases = self.exposures[owner].cases if owner in self.exposures else []
        effects = {failure.domain: effect for failure, effect in cases if failure.key == names.ZONE}
        return [_Cell(zone, counts[zone], effects.get(zone)) for zone in zones]


class _Loss(NamedTuple):
    now: Failure
    after: Failure

    def effects(self) -> list[tuple[OwnerRef, Effect | None, Effect | None]]:
        """Worst first. The plan may move a workload off the lost nodes, or onto them."""
        now, after = ({each.workload.owner: each.worst.effect for each in exposures([side])} for side in self)
        return [(owner, now.get(owner), after.get(owner)) for owner in now | after]


def show_page(now: Drill, after: Drill, warnings: list[str], *, policy: str | None) -> None:
    sides = _Side("Now", now), _Side("After the plan", after)
    zones = sorted(sides[0].zones() | sides[1].zones(), key=lambda zone: (zone == NO_ZONE, zone))
    page = _environment().get_template("drill_page.html")
    html = page.render(
        sides=sides,
        made=datetime.now(UTC),
        policy=policy,
        warnings=warnings,
        zones=zones,
        letters=zone_letters(zones),
        groups=_groups(sides[0].found, now),
        losses={
            key: [_Loss(failure, sides[1].failures[key, failure.domain]) for failure, _ in losses]
            for key, losses in worst_by_key(now).items()
        },
    )
    sys.stdout.buffer.write(html.encode())


def _groups(found: list[Exposure], drill: Drill) -> list[tuple[str, list[OwnerRef]]]:
    """The map's headings, each with its workloads."""
    groups = [(title, [it.workload.owner for it in group]) for (title, _), group in summary.by_heading(found)]
    spared = set(drill.workloads).difference(each.workload for each in found)
    return groups + [("Not touched by these losses", sorted(it.owner for it in spared))] * bool(spared)


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"summary": summary, "tally": Tally.of, "counted": counted, "key_noun": key_noun}
    environment.globals |= {"MOST_WORKLOADS": _MOST_WORKLOADS, "MOST_LOSSES": _MOST_LOSSES}
    environment.globals |= {"ZONE": names.ZONE, "NODE": names.HOSTNAME, "takes_dns": takes_dns}
    return environment
