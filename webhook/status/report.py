"""Runs the checks that apply to an installation, and gives the result as `status -o json` prints it."""

from datetime import UTC, datetime
from typing import Any

from podspread.policies.config.load import load_config
from podspread.policies.config.schema import Config
from podspread.policies.errors import InputError
from podspread.policies.moves import history
from podspread.policies.moves.history import FinishedMove
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.record import MoveRecord
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.release.find_release import Installed, stored_text
from podspread.webhook.cluster.release.report_store import ReportStore
from podspread.webhook.installation import HISTORY_KEY, Installation
from podspread.webhook.runtime import Runtime
from podspread.webhook.status.choice import Choice
from podspread.webhook.status.health import Health
from podspread.webhook.status.holds import check_emergency_stop, check_ledger, note_back_offs, note_pauses
from podspread.webhook.status.leader import check_drills, check_leader
from podspread.webhook.status.surged_pods import check_surged_pods
from podspread.webhook.status.webhook import check_webhook

_LAST_SECOND = 253_402_300_799  # Of the year 9999.
_SAME_VERSION = "If the release is newer than this command, use its version of podspread."


def status_of(
    api: Api, installed: Installed, runtime: Runtime, *, choice: Choice, since: float | None
) -> dict[str, Any]:
    """`since` is in seconds before now."""
    installation, health, now = Installation(installed.namespace, installed.name), Health(), runtime.now()
    namespace = choice.namespace
    config, ledger = _config(installed, health), _ledger(installed, installation, health)
    # After the ledger was read, since a move leaves that only once the history has it.
    finished = history.merged(_history(api, installation, health), (ledger or Ledger()).finished)
    check_webhook(api, installation, health, namespace=namespace, now=now)
    if config and not config.reconciler.enabled:
        health.notes.append("the reconciler is not enabled, so no pod is moved")
    reconciles = not config or (
        config.reconciler.enabled and check_leader(api, installation, health, runtime)
    )
    if reconciles:
        check_emergency_stop(api, installation, health)
        note_pauses(api, installation, health, namespace)
    if reconciles and config:
        check_drills(config, installation, health, now)
    if reconciles and config and ledger:
        check_ledger(ledger, config, installation, health, now)
        note_back_offs(ledger, health, namespace, now)
    reports = _reports(api, installation, config, health) if reconciles else "Off"
    if ledger and _has_surged(config, ledger, finished):
        check_surged_pods(api, installation, health, namespace, runtime)
    moves = sorted(ledger.moves.values() if ledger and reconciles else (), key=lambda move: move.started)
    opened, ended = [_open(move) for move in moves], [_finished(move) for move in finished]
    if nothing := choice.why_nothing([*ended, *opened]):
        health.notes.append(nothing)
    recent = [_finished(move) for move in finished if since is None or move.time >= now - since]
    return {
        "installation": str(installed),
        "problems": [problem._asdict() for problem in dict.fromkeys(health.problems)],
        "notes": health.notes,
        "mode": config and config.mode.value,
        "policies": {name: it.mode.value for name, it in config.policies.items()} if config else {},
        "webhookReached": health.webhook_reached,
        "certificateExpires": _time(health.certificate_expires) if health.certificate_expires else None,
        "leader": health.leader,
        "lastDrill": _time(health.drilled_at) if health.drilled_at else None,
        "reports": reports,
        "open": list(filter(choice.includes, opened)),
        "history": list(filter(choice.includes, recent)),
    }


def _config(installed: Installed, health: Health) -> Config | None:
    try:
        return load_config(installed.config)
    except InputError as error:
        health.problem(f"the installed configuration is unreadable: {error}", _SAME_VERSION)
        return None


def _ledger(installed: Installed, installation: Installation, health: Health) -> Ledger | None:
    try:
        return Ledger.loads(installed.ledger)
    except InputError as error:
        advice = f"{_SAME_VERSION} Otherwise all moves are halted until you delete the ConfigMap."
        health.problem(f"ConfigMap {installation.namespace}/{installation.state}: {error}", advice)
        return None


def _history(api: Api, installation: Installation, health: Health) -> list[FinishedMove]:
    namespace, name = installation.namespace, installation.history
    with health.checking("which moves were made", needs=f"list configmaps in {namespace}"):
        try:
            return history.loads(stored_text(api, namespace, name, HISTORY_KEY))
        except InputError as error:
            advice = f"{_SAME_VERSION} Otherwise delete the ConfigMap. Moves go on meanwhile."
            health.problem(f"ConfigMap {namespace}/{name}: {error}", advice)
    return []


def _reports(api: Api, installation: Installation, config: Config | None, health: Health) -> str | None:
    """The kind in which the teams' reports are written, or why there are none."""
    if config and not config.reconciler.writes_reports:
        return "Off"
    if config:
        with health.checking("whether reports can be written", needs="discover the cluster's APIs"):
            return next((kind.name for kind in ReportStore(api, installation).served()), "NotServed")
    return None


def _has_surged(config: Config | None, ledger: Ledger, finished: list[FinishedMove]) -> bool:
    """Finding surged pods takes a list of all pods. One may linger after surge was turned off."""
    methods = {move.method for move in ledger.moves.values()} | {move.method for move in finished}
    return bool(config and config.surges) or "surge" in methods or bool(ledger.no_surge_until)


def _open(move: MoveRecord) -> dict[str, Any]:
    return {
        "time": _time(move.started),
        "namespace": move.workload.namespace,
        "kind": move.workload.bare_kind,
        "name": move.workload.name,
        "pod": move.pod,
        "replacement": move.replacement or None,
        "from": move.source,
        "to": move.target or None,
        "method": move.method,
        "phase": move.phase.value,
        "why": move.why,
        "deadline": _time(move.deadline),
    }


def _finished(move: FinishedMove) -> dict[str, Any]:
    return {
        "time": _time(move.time),
        "namespace": move.namespace,
        "kind": move.kind,
        "name": move.name,
        "pod": move.pod,
        "replacement": move.replacement or None,
        "from": move.source,
        "to": move.target or None,
        "method": move.method,
        "result": move.result,
        "why": move.why,
        "message": move.message,
    }


def _time(seconds: float) -> str:
    return datetime.fromtimestamp(min(max(seconds, 0), _LAST_SECOND), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
