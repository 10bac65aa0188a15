"""A drill as one HTML file, which loads nothing and runs no script."""

import sys
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

import jinja2

from podspread.policies import names
from podspread.policies.drills import Drill
from podspread.policies.drills.cluster import ClusterFinding, ClusterReason
from podspread.policies.drills.losses import SPOT
from podspread.policies.drills.report import Effect, Failure
from podspread.policies.drills.risk import Concern, Outlook, by_concern, outlooks, worst_by_key
from podspread.policies.model import OwnerRef
from podspread.policies.model.nodes.domains import NO_ZONE
from podspread.webhook.cli.output import drill_summary as summary
from podspread.webhook.cli.output.terminal import counted, key_noun, printable, some, zone_letters

# These keep the page small. None of them hides a workload that is at risk.
_MOST_IN_FULL = 1000  # Of the other workloads, each that is at risk gets a line, and the rest are counted.
_MOST_LOSSES = 20  # Of one key.
_MOST_LINKS = 200  # In one list.

_MEANINGS = {
    Concern.DOWN: "would lose all of several replicas",
    Concern.NO_QUORUM: "would lose their majority",
    Concern.BELOW_BUDGET: "would fall below their budget",
    Concern.STUCK: "would not get every replica back",
    Concern.LONE: "would lose their only replica",
    Concern.AFFECTED: "declare a need that would be down",
    Concern.PROBABLY_AFFECTED: "guessed from an address",
    Concern.PREEMPTED: "may lose a pod to another workload",
}


class Question(NamedTuple):
    """What the drill was asked, which a reader of the page has not seen."""

    origin: str
    namespace: str | None
    workload: str | None
    policy: str | None

    @property
    def only(self) -> str:
        """Such as "named web in namespace shop". Empty if every workload is shown."""
        parts = {"named": self.workload, "in namespace": self.namespace}
        return " ".join(f"{words} {value}" for words, value in parts.items() if value)


class _Cell(NamedTuple):
    """A workload in one zone, or on spot."""

    zone: str
    replicas: int
    effect: Effect | None  # Of losing that zone alone, if that was tried.


class _Findings:
    """What some losses would do."""

    def __init__(self, failures: Sequence[Failure]) -> None:
        self.outlooks = outlooks(failures)
        self.concerns = by_concern(self.outlooks)

    def of(self, owner: OwnerRef) -> Outlook:
        return self.outlooks.get(owner, Outlook())


class _Side(_Findings):
    """The cluster as it is, or after the plan."""

    def __init__(self, drill: Drill) -> None:
        super().__init__(drill.failures)
        self.drill = drill
        self.workloads = {each.owner: each for each in drill.workloads}
        self.failures = {(each.key, each.domain): each for each in drill.failures}
        exposed = [each.exposure for each in self.outlooks.values() if each.exposure]
        self.verdicts = summary.cluster_verdicts(drill, exposed)
        self.cluster: dict[tuple[ClusterReason, str], list[tuple[Failure, ClusterFinding]]] = {}
        for failure, finding in summary.cluster_cases(drill):
            self.cluster.setdefault((finding.reason, finding.name), []).append((failure, finding))

    def zones(self) -> set[str]:
        used = {it.node for each in self.drill.workloads for it in each.replicas if it.node}
        return {*self.drill.zones.values(), *(NO_ZONE for node in used if node not in self.drill.zones)}

    def cells(self, owner: OwnerRef, zones: list[str]) -> list[_Cell]:
        nodes = [each.node for each in self.workloads[owner].replicas if each.node]
        counts = Counter(self.drill.zones.get(node, NO_ZONE) for node in nodes)
        cases = exposure.cases if (exposure := self.of(owner).exposure) else []
        effects = {failure.domain: effect for failure, effect in cases if failure.key == names.ZONE}
        return [_Cell(zone, counts[zone], effects.get(zone)) for zone in zones]

    def on_spot(self, owner: OwnerRef) -> _Cell:
        cases = exposure.cases if (exposure := self.of(owner).exposure) else []
        replicas = sum(each.node in self.drill.spot_nodes for each in self.workloads[owner].replicas)
        return _Cell(SPOT, replicas, next((effect for failure, effect in cases if failure.is_spot), None))


class _Namespace:
    """Its workloads, worst first."""

    def __init__(self) -> None:
        self.in_full: list[OwnerRef] = []
        self.in_a_line: list[OwnerRef] = []
        self.at_risk = self.left_out = 0


def show_page(now: Drill, after: Drill, warnings: list[str], question: Question) -> None:
    sides = _Side(now), _Side(after)
    zones = sorted(sides[0].zones() | sides[1].zones(), key=lambda zone: (zone == NO_ZONE, zone))
    page = _environment().get_template("drill_page.html")
    pieces = page.generate(
        now=sides[0],
        after=sides[1],
        question=question,
        made=datetime.now(UTC),
        warnings=warnings,
        zones=zones,
        letters=zone_letters(zones),
        not_tried=[zone for zone in zones if (names.ZONE, zone) not in sides[0].failures],
        spot_is_tried=any(each.is_spot for each in now.failures),
        accepted=[owner for owner, it in sides[0].outlooks.items() if it.accepted and it.concerns()],
        namespaces=_namespaces(*sides),
        losses={key: [failure for failure, _ in losses] for key, losses in worst_by_key(now).items()},
    )
    for piece in pieces:
        sys.stdout.buffer.write(piece.encode())


def _namespaces(now: _Side, after: _Side) -> dict[str, _Namespace]:
    """In the order of their worst workloads. The plan may put a workload at risk that is at none today."""
    at_risk = {owner: None for side in (now, after) for owner, it in side.outlooks.items() if it.concerns()}
    namespaces: dict[str, _Namespace] = defaultdict(_Namespace)
    for rank, owner in enumerate(dict.fromkeys([*at_risk, *now.outlooks, *sorted(now.workloads)])):
        namespace = namespaces[owner.namespace]
        namespace.at_risk += owner in at_risk
        if rank < _MOST_IN_FULL:
            namespace.in_full.append(owner)
        elif owner in at_risk:
            namespace.in_a_line.append(owner)
        else:
            namespace.left_out += 1
    return dict(namespaces)


def _anchor(target: OwnerRef | str) -> str:
    """Of a workload or a namespace. It is the same in every page, so that a link to it lasts."""
    parts = [target] if isinstance(target, str) else [target.namespace, target.bare_kind.lower(), target.name]
    return quote(printable("/".join(parts)))


def _without(owners: list[OwnerRef], others: list[OwnerRef]) -> list[OwnerRef]:
    known = set(others)
    return [each for each in owners if each not in known]


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"anchor": _anchor, "without": _without}
    environment.filters |= {"loss": summary.loss_name, "number": "{:,}".format}
    environment.globals |= {"summary": summary, "counted": counted, "key_noun": key_noun, "some": some}
    environment.globals |= {"findings": _Findings, "MEANINGS": _MEANINGS, "Concern": Concern}
    environment.globals |= {"MOST_LOSSES": _MOST_LOSSES, "MOST_LINKS": _MOST_LINKS}
    environment.globals |= {"NODE": names.HOSTNAME}
    return environment
