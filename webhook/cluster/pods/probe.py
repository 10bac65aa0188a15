"""The probe of `podspread status`: a dry-run eviction, which each webhook that it reaches answers."""

import re
from typing import NamedTuple

from podspread.policies import names
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.errors import ApiError
from podspread.webhook.cluster.pods.eviction import dry_run_warnings

PROBED_POD = "podspread-status"  # It need not exist, and RBAC can grant the probe for this name alone.

_SERVED = re.compile(r"podspread: (\S+) serves a certificate valid from (-?\d{1,12}) to (\d{1,12})")
_TIMEOUT = 45  # The API server may wait 30 s for a webhook.


class Served(NamedTuple):
    """Which release answered, and the dates of its certificate. It travels as an admission warning."""

    host: str
    since: int  # Seconds since the epoch.
    until: int

    def __str__(self) -> str:
        return f"podspread: {self.host} serves a certificate valid from {self.since} to {self.until}"


def probe(api: Api, namespace: str) -> dict[str, Served]:
    """The answers, by host. ApiError if the request did not get as far as admission."""
    try:
        warnings = dry_run_warnings(api.within(_TIMEOUT), namespace, PROBED_POD)
    except ApiError as error:
        warnings = error.warnings
        if names.PROBE_ANSWER not in warnings and not (error.status == 404 and PROBED_POD in error.message):
            raise
    found = (match.groups() for match in map(_SERVED.fullmatch, warnings) if match)
    return {host: Served(host, int(since), int(until)) for host, since, until in found}
