"""The words that a drill's table and page share."""

import json
import shlex
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from podspread.policies import names
from podspread.policies.drills import Drill
from podspread.policies.drills.cluster import ClusterFinding, ClusterReason
from podspread.policies.drills.report import Affected, Effect, Failure, Impact
from podspread.policies.drills.risk import Case, Exposure, LossRisk, Tally
from podspread.policies.model import OwnerRef
from podspread.policies.simulation.remedies.fix import Fix
from podspread.policies.simulation.stuck import StuckReason
from podspread.webhook.cli.output.terminal import counted, key_noun, some

IMPACTS = {
    Impact.DOWN: "Down",
    Impact.NO_QUORUM: "No quorum",
    Impact.BELOW_BUDGET: "Below PDB",
    Impact.DEGRADED: "Degraded",
}

_COLOURS = {
    LossRisk.BELOW_BUDGET: "yellow",
    LossRisk.STUCK: "yellow",
    LossRisk.LONE: "yellow",
    LossRisk.DEGRADED: "green",
}
_TAKEN = {
    ClusterReason.CONTROL_PLANE_DOWN: "the control plane",
    ClusterReason.DNS_DOWN: "cluster DNS",
    ClusterReason.WEBHOOK_DOWN: "the webhook {}",
}
_MOST_NAMED = 3
_SHORT_NAME = range(6, 19)


class Offer(NamedTuple):
    """A fix, ready for a ticket."""

    words: str
    command: str


def heading(exposure: Exposure) -> tuple[str, str]:
    """The title that a workload is listed under, and its colour."""
    title, colour = exposure.risk.value, _COLOURS.get(exposure.risk, "red")
    return f"Cluster DNS: {title[0].lower()}{title[1:]}" if exposure.workload.is_dns else title, colour


def by_heading(found: list[Exposure]) -> list[tuple[tuple[str, str], list[Exposure]]]:
    return [(title, list(group)) for title, group in groupby(found, key=heading)]


def cluster_cases(drill: Drill) -> list[tuple[Failure, ClusterFinding]]:
    """Worst first. Of the losses that take the same thing down, the smallest is the likeliest."""
    reasons = list(ClusterReason)
    return sorted(
        ((failure, finding) for failure in drill.failures for finding in failure.cluster),
        key=lambda it: (reasons.index(it[1].reason), it[1].passing, it[0].nodes, it[0].key != names.HOSTNAME),
    )


def cluster_verdicts(drill: Drill, found: list[Exposure]) -> list[str]:
    """What takes the control plane, cluster DNS or a webhook down. A webhook that comes back is left out."""
    verdicts: dict[ClusterReason, str] = {}
    for failure, finding in cluster_cases(drill):
        if not finding.passing:
            verdicts.setdefault(finding.reason, f"Losing {loss_name(failure)} takes {taken(finding)} down.")
    if (dns := [each.workload for each in found if each.workload.is_dns]) and not any(it.ready for it in dns):
        verdicts.setdefault(ClusterReason.DNS_DOWN, "Cluster DNS has no Ready replica.")
    return list(verdicts.values())


def taken(finding: ClusterFinding) -> str:
    return _TAKEN[finding.reason].format(finding.name)


def verdict(found: list[Exposure], workloads: int, affected: int) -> str:
    if not (found or affected):
        return "No workload has a pod on the lost nodes."
    tally = Tally.at_worst(found)
    counts = {
        "down": tally.down,
        "without a quorum": tally.no_quorum,
        "below a PDB": tally.below_budget,
        "with a lone replica": tally.lone,
        "stuck": tally.stuck,
        "without a Service": affected,
    }
    risks = ", ".join(f"{count:,} {words}" for words, count in counts.items() if count)
    return f"{counted(workloads, 'workload')}, at worst: {risks or 'degraded until rescheduled'}."


def side_effects(failure: Failure) -> Iterator[tuple[str, str]]:
    """What a loss means beyond the workloads that it touches: a title, and the facts."""
    if failure.lacking:
        amounts = [f"{amount} {name}" for name, amount in failure.lacking_quantities().items()]
        whose, total = some(_without_room(failure), most=1), some(amounts, most=len(amounts))
        yield "Lacking room", f"the pods of {whose} that fit nowhere request {total}"
    elif failure.nodes_to_add:
        yield "Lacking room", f"the pods of {some(_without_room(failure), most=1)} fit nowhere"
    if failure.preemption:
        by, victims = (some(list(map(name_of, it)), most=_MOST_NAMED) for it in failure.preemption)
        yield "Preemption", f"{by} may preempt pods of {victims}"
    for warning in failure.warnings:
        yield "Warning", warning


def nodes_to_add(failure: Failure) -> str:
    if not (nodes := failure.nodes_to_add):
        return "More nodes like those that are left would not help."
    doubt = " That may be too few." * any(each.contended for each in nodes)
    return f"Add {'; and '.join(each.message for each in nodes)}.{doubt}"


def workload_fix(exposure: Exposure) -> Offer | None:
    fixed = [(it.failure, it.effect.fix) for it in sorted(exposure.cases, key=Case.severity) if it.effect.fix]
    if not fixed:
        return None
    owner, failures = exposure.workload.owner, [failure for failure, _ in fixed]
    return _offer(fixed[0][1], failures, owner.bare_kind, owner.name, "-n", owner.namespace)


def webhook_fix(failure: Failure, finding: ClusterFinding) -> Offer | None:
    if not finding.fix:
        return None
    return _offer(finding.fix, [failure], *finding.locked_by[0].webhook.configuration.split(" ", 1))


def _offer(fix: Fix, helps_in: list[Failure], kind: str, *target: str) -> Offer:
    losses = some(list(map(loss_name, helps_in)), most=_MOST_NAMED)
    patch = json.dumps(fix.patch, separators=(",", ":"))
    return Offer(
        f"This fix {fix.message}. In a second drill, it helped without {losses}:",
        shlex.join(["kubectl", "patch", kind.lower(), *target, "-p", patch]),
    )


def needs(affected: Affected) -> str:
    return f"{'needs' if affected.need.declared else 'probably needs'} {affected.service}"


def standing(effect: Effect) -> Iterator[tuple[str, str]]:
    """What a workload is judged by, beyond its own replicas: a title, and the facts."""
    if effect.peers.quorum and effect.impact is Impact.NO_QUORUM:
        yield "NoQuorum", str(effect.peers.quorum)
    if together := effect.together():
        yield "Together", f"it is judged with {some(together, most=_MOST_NAMED)}"
    if effect.accepted:
        yield "Accepted risk", effect.accepted.rstrip(".")


def _without_room(failure: Failure) -> list[str]:
    stuck = (it for it in failure.effects if any(why.reason is StuckReason.NO_ROOM for why in it.stuck))
    return [name_of(each.workload.owner) for each in stuck] or ["cluster DNS or a webhook"]


def pods(effect: Effect) -> tuple[str, ...]:
    """Now, surviving, and once rescheduled."""
    return f"{effect.replicas}", f"{effect.surviving}", f"{'~' * effect.contended}{effect.recovered}"


def node_model(drill: Drill) -> str:
    spot = [each.is_spot for each in drill.failures]
    if drill.nodes_removed or all(spot):
        return "Lost nodes are deleted."
    return f"Lost nodes stay, unreachable{', but spot is deleted' * any(spot)}."


def loss_name(failure: Failure) -> str:
    if failure.is_spot:
        return "all spot nodes"
    keys, values = failure.key.split(","), failure.domain.split(",")
    keys *= len(values) if len(keys) == 1 else 1
    return some([f"{key_noun(key)} {it}" for key, it in zip(keys, values, strict=False)], most=_MOST_NAMED)


def short_name(failure: Failure) -> str:
    """For a narrow column. A host loses its DNS domain, and a name that is still long is left out."""
    if failure.is_spot:
        return "spot"
    if "," in failure.domain:
        return "those nodes"
    host, noun = failure.domain.partition(".")[0], key_noun(failure.key)
    name = host if failure.key == names.HOSTNAME and not host.isdecimal() else failure.domain
    if len(name) in _SHORT_NAME:
        return name
    return f"{noun} {name}" if len(name) < _SHORT_NAME.start else f"one {noun}"


def name_of(owner: OwnerRef) -> str:
    return f"{owner.namespace}/{owner.name}"
