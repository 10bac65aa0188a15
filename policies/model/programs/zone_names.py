"""Hides the names of zones, which are all that tells apart the sets of a service that has one in each."""

import re

_CLOUD_ZONE = r"[a-z]+-[a-z]+-?[0-9]-?[a-z]"  # us-east-1a, europe-west1-b
_CALLED_A_ZONE = rf"(?:(?:zone|rack|az)[-_=: ]{{0,3}}){{1,2}}(?:{_CLOUD_ZONE}|[a-z]|[0-9]+)"  # ZONE=zone-a
_ZONE = re.compile(rf"(?=[a-z])(?<![a-z])(?:{_CALLED_A_ZONE}|{_CLOUD_ZONE})(?![a-z0-9])", re.I)


def without_zones(text: str) -> str:
    """Gives the same for `ingester-zone-a` as for `ingester-zone-b`, and for `ZONE=a` as for `ZONE=b`."""
    return _ZONE.sub("zone", text)
