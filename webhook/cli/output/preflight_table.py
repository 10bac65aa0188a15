"""A preflight for people: the verdict, each cause of a hang once, who goes down, and what else to know."""

from collections.abc import Iterable, Iterator

from rich.text import Text

from podspread.policies import names
from podspread.policies.drains import Preflight
from podspread.policies.drains.remarks import DAEMON_SETS, EMPTY_DIR, FORCE
from podspread.policies.drains.report import Dip, Finding, Remark
from podspread.policies.drains.roll import Replace
from podspread.policies.drills.report import Impact
from podspread.policies.model import NodeSet, OwnerRef
from podspread.webhook.cli.output import layout
from podspread.webhook.cli.output.layout import BLANK, Row, paragraph, text
from podspread.webhook.cli.output.terminal import counted, some

_MOST_FINDINGS, _MOST_DIPS, _MOST_NAMES = 20, 15, 4
_HOW = {
    Replace.SURGE: "each replaced by a new node",
    Replace.IN_PLACE: "each coming back",
    Replace.NONE: "none replaced",
}
_WHEN_IT_HANGS = {  # By a label of the provider's nodes.
    "eks.amazonaws.com/nodegroup": "EKS fails the update after 15 minutes, unless it is forced",
    "cloud.google.com/gke-nodepool": "GKE waits for an hour, and then deletes the pods",
    "kubernetes.azure.com/cluster": "AKS stops the upgrade after 30 minutes, by default",
    "karpenter.sh/nodepool": "Karpenter leaves the node, unless its pool has a terminationGracePeriod",
}
_REMARKS = {
    FORCE: f"kubectl drain needs {FORCE}, and nothing replaces",
    EMPTY_DIR: f"kubectl drain needs {EMPTY_DIR} for",
    DAEMON_SETS: f"kubectl drain needs {DAEMON_SETS} for",
    names.DO_NOT_DISRUPT: "Karpenter leaves the nodes of these, for do-not-disrupt:",
    names.SAFE_TO_EVICT: "Cluster Autoscaler leaves the nodes of these, for safe-to-evict:",
    names.HOSTNAME: "These end up on one node:",
    names.ZONE: "These end up in one zone:",
}


def preflight_table(result: Preflight, nodes: NodeSet) -> Iterator[Text]:
    findings = result.findings()
    yield paragraph(text(_verdict(result), "bold"))
    yield from layout.notes(result.warnings)
    for each in findings[:_MOST_FINDINGS]:
        yield from _finding(each)
    if (more := len(findings) - _MOST_FINDINGS) > 0:
        yield from (BLANK, paragraph(text(f"and {counted(more, 'more cause')}; see -o json", "dim")))
    if findings:
        yield from (BLANK, paragraph(text(_when_it_hangs(nodes), "dim")))
    yield from _dips([each for each in result.dips if each.stops and not each.is_lone])
    if lines := list(_remarks(result)):
        yield from (BLANK, *(paragraph(each, hang=2) for each in lines))


def _verdict(result: Preflight) -> str:
    hanging = {each.replica.pod.node for each in result.blocked if not each.contended}
    roll = (
        f"Draining {counted(len(result.nodes), 'node')}, {result.at_once:,} at a time, {_HOW[result.replace]}"
    )
    if hanging:
        ending = f"{len(hanging):,} would hang"
    elif result.finishes:
        ending = (
            f"no pod of {result.namespace} holds a drain up" if result.namespace else "every drain finishes"
        )
    else:
        ending = "a drain may hang"
    stopped = sum(each.stops and not each.is_lone for each in result.dips)
    return f"{roll}: {ending}." + (f" {counted(stopped, 'workload')} may stop." if stopped else "")


def _finding(finding: Finding) -> Iterator[Text]:
    first, nodes = finding.blocked[0], [name.partition(".")[0] for name in finding.nodes]
    pods = [f"{each.owner.namespace}/{each.replica.pod.name}" for each in finding.blocked]
    title = "May hang" if finding.contended else f"Hangs {counted(len(nodes), 'node')}"
    owners = _names(each.owner for each in finding.blocked)
    yield BLANK
    yield paragraph(
        text(title, "bold yellow" if finding.contended else "bold red"),
        f": {owners} ({first.cause.reason})",
        hang=2,
    )
    yield paragraph(f"{finding.message[0].upper()}{finding.message[1:]}.", indent=2)
    where = f"{'Such as pod' if finding.contended else 'Pod'} {some(pods[:1], most=1)}"
    others = f" and {len(pods) - 1:,} more" if len(pods) > 1 else ""
    yield paragraph(text(f"{where}{others}, on {some(nodes, most=_MOST_NAMES)}.", "dim"), indent=2)
    yield paragraph(text(first.cause.advice, "cyan"), indent=2)


def _when_it_hangs(nodes: NodeSet) -> str:
    known = [said for label, said in _WHEN_IT_HANGS.items() if nodes.labelled(label)]
    return f"When a drain hangs, {'; '.join(known or ['kubectl waits for ever', *_WHEN_IT_HANGS.values()])}."


def _dips(dips: list[Dip]) -> Iterator[Text]:
    if not dips:
        return
    yield BLANK
    titles = ["May stop on the way", "Replicas", "Fewest Ready", "Impact"]
    yield from layout.columns(titles, layout.cut(dips, _row, most=_MOST_DIPS))
    advice = "A drain waits for no replacement. Give each a PodDisruptionBudget that keeps enough pods Ready."
    yield paragraph(text(advice, "cyan"))
    if any(each.only_if_slow for each in dips):
        yield paragraph(text("If slow: only if more nodes are drained before its new pods are Ready.", "dim"))


def _row(dip: Dip) -> Row:
    impact = "Down" if dip.impact is Impact.DOWN else "No quorum"
    impact += " if slow" if dip.only_if_slow else ""
    impact += f", accepted: {dip.accepted}" if dip.accepted else ""
    colour = "dim" if dip.accepted else "yellow" if dip.only_if_slow else "red"
    return [_names([dip.workload.owner]), len(dip.workload.replicas), dip.fewest_ready, text(impact, colour)]


def _remarks(result: Preflight) -> Iterator[str]:
    if lone := [each.workload.owner for each in result.dips if each.stops and each.is_lone]:
        yield f"These have one replica, and are down while it restarts: {_names(lone)}."
    never: dict[str, list[OwnerRef]] = {}
    for each in result.dips:
        for message in dict.fromkeys(
            why.message for why in each.stuck if each.workload.replicas[0].controller
        ):
            never.setdefault(message, []).append(each.workload.owner)
    for message, owners in list(never.items())[: layout.MOST_REMARKS]:
        yield f"An evicted pod of {_names(owners)} stays Pending: {message}."
    if result.evacuated:
        yield f"podspread evacuates these past their budgets: {_names(result.evacuated)}."
    found: list[Remark] = [*result.stacked, *result.flags, *result.autoscaler_holds]
    for what, opening in _REMARKS.items():
        if owners := [each.owner for each in found if each.what == what]:
            yield f"{opening} {_names(owners)}."


def _names(owners: Iterable[OwnerRef]) -> str:
    return some([f"{each.namespace}/{each.name}" for each in dict.fromkeys(owners)], most=_MOST_NAMES)
