"""What a loss takes from the whole cluster: its control plane, its DNS, and webhooks that fail closed."""

from collections.abc import Iterable, Iterator, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from podspread.policies import names
from podspread.policies.drills.losses import Loss
from podspread.policies.reasons import listed
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.control_plane import Part
from podspread.policies.simulation.remedies.fix import Fix
from podspread.policies.simulation.settle import Aftermath
from podspread.policies.simulation.settled import Recovery
from podspread.policies.simulation.webhooks.admission import WebhookRefusal
from podspread.policies.simulation.webhooks.outage import WebhookOutage
from podspread.policies.simulation.webhooks.webhook import Answer, Webhook
from podspread.policies.workloads.declarations import accepted_risk
from podspread.policies.workloads.dns import dns_pods
from podspread.policies.workloads.health import Peers
from podspread.policies.workloads.workload import Workload, owner_of

_MOST_NAMED = 3
_SPREAD = "so that no one loss takes them all"


class ClusterReason(StrEnum):
    """Worst first."""

    CONTROL_PLANE_DOWN = "ControlPlaneDown"
    DNS_DOWN = "DnsDown"
    WEBHOOK_DOWN = "WebhookDown"


class ClusterFinding(NamedTuple):
    reason: ClusterReason
    name: str
    message: str
    advice: str
    passing: bool = False  # It is a webhook that surely comes back, and so fails no check.
    accepted: bool = False  # The owners of all its workloads accept the risk, so it fails none either.
    workloads: tuple[Workload, ...] = ()  # Those that serve the DNS or the webhook, and lose pods.
    locked_by: tuple[WebhookRefusal, ...] = ()  # What keeps a webhook's own pods from coming back.
    fix: Fix | None = None  # For the configuration that `locked_by` names.

    def to_dict(self) -> dict[str, Any]:
        return {
            "reason": self.reason.value,
            "name": self.name,
            "message": self.message,
            "advice": self.advice,
            "fix": self.fix.patch if self.fix else None,
        }


class ClusterJudge:
    def __init__(self, snapshot: Snapshot, peers: Mapping[Workload, Peers]) -> None:
        ready = [it for it in dns_pods(snapshot) if it.ready_since is not None and snapshot.node(it.node)]
        self._dns_nodes = snapshot.nodes.named(pod.node for pod in ready)
        self._dns_owners = {owner_of(pod, snapshot) for pod in ready}
        self._dns_peers = {it for each, it in peers.items() if each.owner in self._dns_owners}
        self._snapshot = snapshot

    def findings(self, loss: Loss, aftermath: Aftermath) -> list[ClusterFinding]:
        """Worst first."""
        settled, control_plane, outage = aftermath
        found = [_control_plane_down(each, loss) for each in control_plane]
        if self._dns_nodes & loss.nodes and (down := self._dns_down(loss, settled.recoveries)):
            dns = [each for each in settled.recoveries if each.owner in self._dns_owners]
            found.append(self._served_by(down, dns))
        if outage.lost:
            webhooks = (self._served_by(*each) for each in _webhooks_down(outage, settled.recoveries, loss))
            found += sorted(webhooks, key=lambda it: (it.passing, it.name))
        return found

    def _served_by(self, finding: ClusterFinding, own: list[Workload]) -> ClusterFinding:
        finding = finding._replace(workloads=tuple(own))
        reasons = [accepted_risk(each.owner, each.replicas, self._snapshot) for each in own]
        if not (reasons and all(reasons)):
            return finding
        return finding._replace(message=f"{finding.message} (accepted risk: {reasons[0]})", accepted=True)

    def _dns_down(self, loss: Loss, recoveries: Mapping[Workload, Recovery]) -> ClusterFinding | None:
        lost = loss.nodes
        has_pods, peers = bool(self._dns_nodes - lost), self._dns_peers
        if has_pods and not (peers and all(each.quorum and each.stop_without(lost) for each in peers)):
            return None
        name = listed(f"{each.namespace}/{each.name}" for each in self._dns_owners)
        own = [recovery for workload, recovery in recoveries.items() if workload.owner in self._dns_owners]
        advice = _to_outlast(f"the pods of {name}", loss)
        if has_pods:
            message = "cluster DNS has too few Ready pods for its quorum"
        elif any(each.placed and not each.contended for each in own):
            message = "cluster DNS has no Ready pod until one is rescheduled"
        else:
            returns = "may not" if any(each.contended for each in own) else "does not"
            message = f"cluster DNS has no Ready pod, and {returns} come back: {_obstacle(own)}"
            advice += _to_unstick(own)
        return ClusterFinding(ClusterReason.DNS_DOWN, name, message, advice)


def _to_outlast(pods: str, loss: Loss) -> str:
    if loss.is_spot:
        return f"Keep some of {pods} off spot, with their policy's spot.minOnDemand or {names.MIN_ON_DEMAND}."
    return f"Spread {pods}, {_SPREAD}."


def _control_plane_down(part: Part, loss: Loss) -> ClusterFinding:
    if part.needed > 1:
        left = f"{part.name} keeps {len(part.working)} of {part.members} members and needs {part.needed}"
        advice = "Run an odd number of members, with fewer than half in any one place."
    else:
        left, advice = f"no member of {part.name} is left", f"Run three control plane nodes, {_SPREAD}."
    if loss.is_spot:
        advice = "Run the control plane on on-demand nodes."
    return ClusterFinding(
        ClusterReason.CONTROL_PLANE_DOWN, part.name, f"{left}, so no lost pod is replaced", advice
    )


def _webhooks_down(
    outage: WebhookOutage, recoveries: Mapping[Workload, Recovery], loss: Loss
) -> Iterator[tuple[ClusterFinding, list[Workload]]]:
    """Each with the workloads that serve it."""
    for backend in outage.lost:
        own = sorted(outage.workloads_of(backend) & recoveries.keys(), key=lambda each: each.owner)
        stays_down = outage.down.get(backend, Answer.NO)
        quorum = outage.quorum_of(backend)
        lacks = "too few Ready pods for its quorum" if quorum else "no Ready pod"
        if not stays_down:
            fate = f"it comes back once {'they are' if quorum else 'one is'} rescheduled"
        else:
            never = "never comes" if stays_down is Answer.YES else "may never come"
            fate = (
                f"it {never} back, as its own pods are stuck: {_obstacle(recoveries[each] for each in own)}"
            )
        for webhook in backend.webhooks:
            message = f"it fails closed, with {lacks}, and {_blocks(webhook, outage)}; {fate}"
            locks = tuple(_locks(webhook, own, outage)) if stays_down else ()
            stuck = [recoveries[each] for each in own if stays_down]
            spread = _to_outlast(f"the pods behind {backend}", loss)
            facts = webhook.name, message, _advice(webhook, spread, locks, stuck), not stays_down
            yield ClusterFinding(ClusterReason.WEBHOOK_DOWN, *facts, locked_by=locks), own


def _blocks(webhook: Webhook, outage: WebhookOutage) -> str:
    by_verb: dict[str, list[str]] = {"blocks": [], "may block": []}
    for workload, refusal in outage.blocked.get(webhook, {}).items():
        by_verb["blocks" if refusal.sure else "may block"].append(
            f"{workload.owner.namespace}/{workload.owner.name}"
        )
    parts = (
        f"{verb} the pods of {listed(whose, most=_MOST_NAMED)}" for verb, whose in by_verb.items() if whose
    )
    return ", and ".join(parts) or "blocks no pod that is due to be replaced"


def _locks(webhook: Webhook, own: list[Workload], outage: WebhookOutage) -> Iterator[WebhookRefusal]:
    """The refusals of its own pods by webhooks that stay down: itself first, then others."""
    holders = (each for it in outage.down for each in it.webhooks)
    for holder in sorted(holders, key=lambda each: each is not webhook):
        yield from filter(None, map(outage.blocked.get(holder, {}).get, own))


def _advice(webhook: Webhook, spread: str, locks: tuple[WebhookRefusal, ...], own: list[Recovery]) -> str:
    if not locks:
        return spread + _to_unstick(own)
    which = "it" if locks[0].webhook is webhook else locks[0].webhook.name
    return f"Its own pods must pass {which}. {locks[0].cause()}. {locks[0].exemption()}. {spread}"


def _to_unstick(recoveries: list[Recovery]) -> str:
    """A sentence to append, if any of the pods is stuck."""
    return next((f" {each.stuck[0].advice}" for each in recoveries if each.stuck), "")


def _obstacle(recoveries: Iterable[Recovery]) -> str:
    recoveries = list(recoveries)
    otherwise = "the outcome is contended" if recoveries else "nothing starts one on another node"
    return next((each.stuck[0].message for each in recoveries if each.stuck), otherwise)
