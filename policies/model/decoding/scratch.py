"""Tells an emptyDir that is scratch from one that may hold data, by its name and where it is written.

A volume that nothing shows to be scratch counts as data.
"""

import re
from collections.abc import Collection


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z]+", text.lower()))


_MESH_VOLUME = re.compile(r"(istio|linkerd|consul-connect|envoy)-.*|workload-(socket|certs)")
_ALWAYS_SCRATCH = frozenset({"/tmp", "/var/tmp", "/run", "/var/run", "/var/cache"})
_DATA = _words(
    "data datadir pgdata db database storage store upload uploads backup backups "
    # What has been accepted, and not yet passed on.
    "wal journal queue spool buffer buffers"
)
_SCRATCH = _words(
    "tmp temp tmpdir temporary scratch empty emptydir run pid sock socket sockets cache caches log logs "
    # What a pod makes anew whenever it starts.
    "etc conf config configs cert certs tls ssl secrets token keyring bin plugins static workdir working"
)


def may_hold_data(name: str, written_at: Collection[str] | None) -> bool:
    """`written_at` has the paths at which running containers can write to it. None if they are not known."""
    if _MESH_VOLUME.fullmatch(name):
        return False
    if written_at is None:
        return not _sounds_like_scratch(name)
    return not all(_is_scratch(name, path.rstrip("/")) for path in written_at)


def _is_scratch(name: str, path: str) -> bool:
    if path in _ALWAYS_SCRATCH:
        return True
    if _DATA & _words(f"{name} {path}"):
        return False
    # Programs keep their state under /var/lib, whatever the volume is called.
    return _sounds_like_scratch(path) or (_sounds_like_scratch(name) and not path.startswith("/var/lib/"))


def _sounds_like_scratch(text: str) -> bool:
    return bool((words := _words(text)) & _SCRATCH and not words & _DATA)
