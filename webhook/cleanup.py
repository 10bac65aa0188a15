"""Removes what would outlive an uninstall: the objects made at run time, and our marks on pods."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import msgspec

from podspread.policies import names
from podspread.policies.kinds import POD, Kind
from podspread.policies.model.decoding.decode_pod import controller_of
from podspread.policies.moves.facts import Ending, Result
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.record import Phase
from podspread.policies.planner.upkeep.deletion_costs import has_our_cost
from podspread.webhook.cluster.api import Api, ApiError, ClusterError, read_as
from podspread.webhook.cluster.errors import suppress_status
from podspread.webhook.cluster.kinds import CONFIG_MAP, LEASE, REPORT_KINDS, SECRET, WEBHOOK_CONFIGURATION
from podspread.webhook.cluster.objects import Object, PodDetails
from podspread.webhook.cluster.ownership import MANAGED_BY, is_ours
from podspread.webhook.cluster.pods.eviction import evict
from podspread.webhook.cluster.pods.patching import UNFINISHED, get_pod
from podspread.webhook.cluster.pods.surged_pods import undo
from podspread.webhook.cluster.release.ledger_store import LedgerStore
from podspread.webhook.cluster.release.report_store import ReportStore
from podspread.webhook.installation import COMPONENT_LABEL, Installation

_GATES = (names.STEERING_GATE, names.AFFINITY_GATE)
_ATTEMPTS = 5
_UPGRADE_TAKES = 300
_REQUESTS_LAND_WITHIN = 2  # For a patch that the reconciler was about to send.


class StillInstalledError(ClusterError):
    """Cleaning up now would break a release that is in use."""


class ReportLine(msgspec.Struct, frozen=True):
    """What became of one object."""

    message: str
    failed: bool = False


class _Pod(PodDetails):
    def __str__(self) -> str:
        return f"Pod {self.metadata.namespace}/{self.metadata.name}"

    @property
    def our_gates(self) -> list[str]:
        return [gate.name for gate in self.spec.scheduling_gates if gate.name in _GATES]

    @property
    def our_annotations(self) -> list[str]:
        found = self.metadata.annotations
        ours = [key for key in (names.TOUCHED, names.OWN_DELETION_COST) if key in found]
        return [*ours, names.DELETION_COST] if has_our_cost(found) else ours

    @property
    def marked(self) -> bool:
        return not self.metadata.deletion_timestamp and bool(self.our_gates or self.our_annotations)

    @property
    def may_be_surged(self) -> bool:
        annotations = self.metadata.annotations
        return names.LEAVING in annotations or (names.APPLIED in annotations and not self.spec.node_name)


def find_installation(api: Api) -> Installation:
    """The release whose reconciler has written a Lease, which outlives it. Failing that, the usual one."""
    found = []
    with suppress_status(403):
        leases = (read_as(Object, it).metadata for it in api.list(LEASE, labels=f"{MANAGED_BY}=podspread"))
        found = [Installation(lease.namespace, lease.name) for lease in leases]
    if len(found) > 1:
        choices = ", ".join(f"{each.namespace}/{each.name}" for each in found[:10])
        raise ClusterError(f"several releases have left objects ({choices}); give --namespace and --name")
    return found[0] if found else Installation()


def wait_until_uninstalled(api: Api, installation: Installation, *, seconds: float) -> None:
    """A running replica would put back whatever we remove. One stuck on a lost node is not waited for."""
    if found := api.get(WEBHOOK_CONFIGURATION, installation.webhook_configuration):
        # Helm deletes this first, so with it in place no uninstall is under way.
        _refuse_if_anothers(read_as(dict[str, Any], found), installation)
        _refuse_if_running(_replicas(api, installation))
    deadline = time.monotonic() + seconds
    while (replicas := _replicas(api, installation)) and time.monotonic() < deadline:
        time.sleep(0.5)
    _refuse_if_running(replicas)


def delete_objects(api: Api, installation: Installation, *, secrets: Sequence[str]) -> Iterator[ReportLine]:
    objects = [
        (WEBHOOK_CONFIGURATION, installation.webhook_configuration),
        (CONFIG_MAP, installation.state),
        (CONFIG_MAP, installation.history),
        (LEASE, installation.lease),
        *((SECRET, name) for name in secrets),
    ]
    for kind, name in objects:
        yield from _attempt(f"{kind.name} {name}", partial(_delete, api, kind, name, installation.namespace))


def delete_reports(api: Api, installation: Installation) -> Iterator[ReportLine]:
    """A line for each kind that had reports, and one for each refusal."""
    store = ReportStore(api, installation)
    for kind in REPORT_KINDS:
        deleted = 0
        try:
            for namespace in store.versions(kind) if api.serves(kind) else ():
                try:
                    deleted += store.delete(kind, namespace)
                except ApiError as error:
                    yield _failure(f"{kind.name} {namespace}/{installation.name}", error)
        except ApiError as error:
            yield _failure(f"{kind.name} {installation.name}", error)
        if deleted:
            yield ReportLine(f"{kind.name} {installation.name}: deleted in {deleted:,} of the namespaces")


def release_pods(api: Api) -> Iterator[ReportLine]:
    """Gated pods go first, as they are waiting. Surges go last, as undoing one sets a deletion cost."""
    marked, surged = [], []
    for json in api.list(POD):
        if (pod := read_as(_Pod, json)).marked:
            marked.append(pod)
        if pod.may_be_surged:
            surged.append(pod)
    for pod in sorted(marked, key=lambda pod: not pod.our_gates):
        yield from _attempt(str(pod), partial(_with_retries, _release, api, pod))
    yield from _undo_surges(api, surged)


def end_surges(api: Api, installation: Installation) -> Iterator[ReportLine]:
    """While the release runs: ends its surges, and keeps it from starting more until an upgrade is over."""
    store = LedgerStore(api, installation)
    store.load()
    if not store.problem:  # With a state that it cannot read, the reconciler starts no move anyway.
        store.change(partial(_with_surges_ended, now=time.time()), allowed=lambda: True)
    time.sleep(_REQUESTS_LAND_WITHIN)
    listed = (read_as(_Pod, json) for json in api.list(POD, labels=names.TEMPLATE_HASH))
    yield from _undo_surges(api, [pod for pod in listed if pod.may_be_surged])


def _with_surges_ended(ledger: Ledger, *, now: float) -> Ledger:
    ending = Ending(Result.ROLLED_BACK, "podspread cleanup --surges-only ended the surge")
    for move in ledger.surges():
        if move.phase is not Phase.RECORDED:
            ledger = ledger.with_finished(move, ending, now)
    return ledger.without_surges(until=now + _UPGRADE_TAKES)


def _undo_surges(api: Api, pods: list[_Pod]) -> Iterator[ReportLine]:
    """Old pods go first, since a ReplicaSet that gets one back deletes its pinned replacement by itself."""
    for pod in sorted(pods, key=lambda pod: names.LEAVING not in pod.metadata.annotations):
        yield from _attempt(str(pod), partial(_with_retries, _undo, api, pod))


def _undo(api: Api, pod: _Pod) -> str | None:
    fresh = get_pod(api, pod.metadata.namespace, pod.metadata.name, uid=pod.metadata.uid)
    return undo(api, fresh) if fresh else None


def _refuse_if_anothers(configuration: dict[str, Any], installation: Installation) -> None:
    """The webhook configuration has no namespace, so a mistaken one would not protect it."""
    for entry in configuration.get("webhooks", ()):
        if not entry["name"].endswith(".podspread.dev"):
            raise StillInstalledError(
                f"the webhook configuration {installation.name} is not podspread's; check --name"
            )
        namespace = entry["clientConfig"].get("service", {}).get("namespace", installation.namespace)
        if namespace != installation.namespace:
            raise StillInstalledError(
                f"{installation.name} is installed in namespace {namespace}, not {installation.namespace}; "
                f"pass --namespace {namespace}"
            )


def _refuse_if_running(replicas: list[_Pod]) -> None:
    if running := [pod for pod in replicas if not pod.metadata.deletion_timestamp]:
        raise StillInstalledError(
            f"{running[0]} is still running; uninstall the release first, or pass --pods-only"
        )


def _replicas(api: Api, installation: Installation) -> list[_Pod]:
    found = api.list(
        POD,
        namespace=installation.namespace,
        labels=f"{installation.selector},{COMPONENT_LABEL} in (webhook,reconciler)",
        fields=UNFINISHED,
    )
    return [read_as(_Pod, pod) for pod in found]


def _attempt(subject: str, action: Callable[[], str | None]) -> Iterator[ReportLine]:
    """One refusal must not keep the other objects from being cleaned."""
    try:
        if done := action():
            yield ReportLine(f"{subject}: {done}")
    except ApiError as error:
        if error.status != 404:
            yield _failure(subject, error)


def _failure(subject: str, error: ApiError) -> ReportLine:
    """Raises the error if every other request would meet it too."""
    if error.status == 401:
        raise error
    return ReportLine(f"{subject}: {error}", failed=True)


def _delete(api: Api, kind: Kind, name: str, namespace: str) -> str | None:
    if not (found := api.metadata(kind, name, namespace=namespace)):
        return None
    # `wait_until_uninstalled` has checked the webhook configuration, which Helm made.
    if kind != WEBHOOK_CONFIGURATION and not is_ours(found):
        return f"kept, as it lacks the label {MANAGED_BY}=podspread and so is someone else's"
    uid = read_as(Object, found).metadata.uid
    return "deleted" if api.delete(kind, name, namespace=namespace, uid=uid) else None


def _with_retries(change: Callable[[Api, _Pod], str | None], api: Api, pod: _Pod) -> str | None:
    """After a conflict, reads the pod again."""
    for _ in range(_ATTEMPTS - 1):
        with suppress_status(404, 409):
            return change(api, pod)
        if not (found := api.get(POD, pod.metadata.name, namespace=pod.metadata.namespace)):
            return None
        pod = read_as(_Pod, found)
    return change(api, pod)


def _release(api: Api, pod: _Pod) -> str | None:
    if not pod.marked:
        return None
    # Behind the affinity gate, the author's required terms are only preferred. A new pod has them back.
    weakened = names.AFFINITY_GATE in pod.our_gates
    if weakened and controller_of(pod.metadata):
        ours = pod.metadata  # It has not started, so it passes every PodDisruptionBudget.
        evict(api, ours.namespace, ours.name, uid=ours.uid, resource_version=ours.resource_version)
        return "removed before it ran, so that its owner creates it again with its required affinity"
    api.patch(POD, pod.metadata.name, _without_our_marks(pod), namespace=pod.metadata.namespace)
    if weakened:
        return "released with its pod affinity only preferred, as it has no owner; recreate it to require it"
    return f"removed {', '.join(pod.our_gates + pod.our_annotations)}"


def _without_our_marks(pod: _Pod) -> dict[str, Any]:
    metadata = {
        "resourceVersion": pod.metadata.resource_version,
        "annotations": dict.fromkeys(pod.our_annotations),
    }
    others = [gate for gate in pod.spec.scheduling_gates if gate.name not in _GATES]
    return {"metadata": metadata, "spec": {"schedulingGates": others or None}}
