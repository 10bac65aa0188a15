"""What keeps moves from starting or ending: pauses, halts and back-offs."""

from contextlib import suppress

from podspread.policies import kinds, names
from podspread.policies.config.schema import Config, Mode
from podspread.policies.errors import InputError
from podspread.policies.model import Namespace, Owner
from podspread.policies.model.decoding.decode import decode
from podspread.policies.model.pause import pause_in
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.record import MoveRecord
from podspread.policies.reasons import clock_time
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.errors import ClusterError
from podspread.webhook.installation import Installation
from podspread.webhook.status.health import Health, first_few
from podspread.webhook.status.pods import look_at

_OVERDUE_AFTER = 300  # Allows for clocks that differ, and for a change of leader.


def check_emergency_stop(api: Api, installation: Installation, health: Health) -> None:
    home = installation.namespace
    with health.checking("whether all moves are paused", needs=f"get namespace {home}"):
        json = api.get(kinds.NAMESPACE, home)
        if not (json and isinstance(found := decode(kinds.NAMESPACE, json), Namespace) and found.paused):
            return
        cause = f"as namespace {home} has the annotation {found.paused}"
        if found.paused.stops_evacuation:
            health.problem(
                f"all moves are paused, {cause}",
                f"To resume: kubectl annotate namespace {home} {names.PAUSED}-",
            )
        else:
            health.notes.append(f"all rebalancing is paused and evacuation goes on, {cause}")


def note_pauses(api: Api, installation: Installation, health: Health, namespace: str | None) -> None:
    """These are their owners' choice. Workloads are many, so only those of one namespace are read."""
    try:
        listed = api.list(kinds.NAMESPACE, fields=f"metadata.name={namespace}" if namespace else "")
        found = [decode(kinds.NAMESPACE, json) for json in listed]
        for kind in (kinds.DEPLOYMENT, kinds.STATEFUL_SET) if namespace else ():
            for json in api.list(kind, namespace=namespace or ""):
                with suppress(InputError):
                    found.append(decode(kind, json))
    except (ClusterError, InputError):
        health.notes.append("paused namespaces and workloads are left out, as they could not be listed")
        return
    namespaces = (it for it in found if isinstance(it, Namespace) and it.name != installation.namespace)
    pauses = {f"namespace {it.name}": it.paused for it in namespaces}
    pauses |= {str(it.ref): pause_in(it.annotations) for it in found if isinstance(it, Owner)}
    _note_some(health, "paused", [who for who, it in pauses.items() if it and it.stops_evacuation])
    _note_some(
        health, "rebalancing paused", [who for who, it in pauses.items() if it and not it.stops_evacuation]
    )


def check_ledger(
    ledger: Ledger, config: Config, installation: Installation, health: Health, now: float
) -> None:
    if now < ledger.halted_until:
        health.problem(
            f"moves failed in several namespaces, so all are halted until {clock_time(ledger.halted_until)}",
            "See whether new pods can start at all. podspread tries again by itself.",
        )
    for move in ledger.moves.values():
        if is_overdue(move, now):
            health.problem(
                f"the move of pod {move.workload.namespace}/{move.pod} should have ended by "
                f"{clock_time(move.deadline)}",
                look_at(installation, "reconciler"),
            )
    if ledger.outage_at and now < (until := ledger.outage_at + config.reconciler.outage_hold):
        health.notes.append(f"after a zone's outage, no move starts until {clock_time(until)}")
    if now < ledger.no_surge_until and config.surges:
        health.notes.append(f"for an upgrade, no surge starts until {clock_time(ledger.no_surge_until)}")
    if config.mode is Mode.ENFORCE and any(now > move.time + _OVERDUE_AFTER for move in ledger.finished):
        health.notes.append(
            f"the reconciler is not writing ConfigMap {installation.history}, so only the last 100 moves "
            "are kept; it needs the right to get, create and patch that"
        )


def is_overdue(move: MoveRecord, now: float) -> bool:
    return now > move.deadline + _OVERDUE_AFTER


def note_back_offs(ledger: Ledger, health: Health, namespace: str | None, now: float) -> None:
    waiting = (each.workload for each in ledger.last_moves.values() if now < each.until)
    _note_some(health, "backing off", [str(it) for it in waiting if namespace in (None, it.namespace)])


def _note_some(health: Health, state: str, subjects: list[str]) -> None:
    if subjects:
        health.notes.append(f"{state}: {first_few(subjects)}")
