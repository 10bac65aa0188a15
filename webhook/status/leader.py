"""Whether a reconciler leads, and drills."""

from podspread.policies.config.duration import format_duration
from podspread.policies.config.schema import Config
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.release.lease import LeaseSpec, Timing, read_drilled_at, read_lease
from podspread.webhook.installation import Installation
from podspread.webhook.runtime import Runtime
from podspread.webhook.status.health import Health
from podspread.webhook.status.pods import are_dry_runs, check_pods, look_at
from podspread.webhook.status.taken_names import check_config_map_names, check_lease_name

_LOOKS = 5  # A second apart, which spans two renewals.
_DRILLS_MAY_LAG = 20 * 60


def check_leader(api: Api, installation: Installation, health: Health, runtime: Runtime) -> bool:
    """Returns whether a reconciler is meant to lead."""
    pods = check_pods(api, installation, "reconciler", health)
    health.reconcilers_since = min((each.pod.created for each in pods), default=None)
    if are_dry_runs(pods):
        health.notes.append("the reconciler runs with --dry-run, so it holds no Lease and moves nothing")
        return False
    check_config_map_names(api, installation, health)
    with health.checking("whether a reconciler leads", needs=f"get leases in {installation.namespace}"):
        lease = read_lease(api, installation)
        if held := lease if _is_fresh(lease, runtime.now()) else _renewal(api, installation, lease, runtime):
            health.leader = held.holder_identity.rpartition("_")[0] or held.holder_identity
            health.drilled_at = read_drilled_at(api, installation)
        else:
            check_lease_name(api, installation, health)
            age = max(runtime.now() - lease.renewed_at, 0) if lease.renewed_at else None
            since = "yet" if age is None else f"for {format_duration(age if age < 120 else age // 60 * 60)}"
            health.problem(f"no reconciler has led {since}", look_at(installation, "reconciler"))
    return True


def check_drills(config: Config, installation: Installation, health: Health, now: float) -> None:
    """Call it after `check_leader`. Drills are as late here as they are for PodspreadDrillsStopped.

    New pods get time for their first drill. A new leader does not, as it may be crashing in every drill.
    """
    settings, since = config.reconciler.drill, max(health.drilled_at or 0, health.reconcilers_since or 0)
    if settings.enabled and health.leader and since and now - since > 2 * settings.interval + _DRILLS_MAY_LAG:
        age = format_duration((now - since) // 60 * 60)
        health.problem(f"no drill has finished for {age}", look_at(installation, "reconciler"))


def _is_fresh(lease: LeaseSpec, now: float) -> bool:
    duration = lease.lease_duration_seconds or Timing().duration
    return bool(lease.holder_identity) and abs(now - lease.renewed_at) < duration


def _renewal(api: Api, installation: Installation, before: LeaseSpec, runtime: Runtime) -> LeaseSpec | None:
    """Our clock may differ from the leader's, or a standby may be taking over."""
    for _ in range(_LOOKS):
        runtime.sleep(1)
        if (lease := read_lease(api, installation)).holder_identity and lease != before:
            return lease
    return None
