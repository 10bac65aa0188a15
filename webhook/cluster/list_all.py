"""Reading a whole cluster once, with no more than the right to list."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice

from podspread.policies import kinds
from podspread.policies.kinds import Kind
from podspread.policies.model.decoding.decode import decode
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook.cluster.api import PAGE_SIZE, Api, Json
from podspread.webhook.cluster.errors import ApiError, ClusterError
from podspread.webhook.cluster.pods.patching import UNFINISHED

Progress = Callable[[Kind, int], None]  # How many objects of the kind have been read so far.

_ESSENTIAL = frozenset(kinds.CORE) - {kinds.REPLICATION_CONTROLLER}


def read_cluster(
    api: Api, also: Iterable[Kind], *, programs: bool = False, progress: Progress | None = None
) -> Snapshot:
    """The snapshot's own kinds, and `also` these. An optional kind that RBAC forbids is marked as unknown."""
    snapshot = Snapshot()
    complete, wanted = [], dict.fromkeys((*snapshot.kinds, *also))
    with without_collection():
        for kind, items in listings(api, wanted, progress=progress):
            complete.append(kind.qualified)
            for item in items:
                snapshot.put(obj := decode(kind, item))
                if programs:
                    snapshot.programs.read(obj, item)
    snapshot.know_only(complete)
    return snapshot


def listings(
    api: Api, wanted: Iterable[Kind], *, progress: Progress | None = None
) -> Iterator[tuple[Kind, Iterator[Json]]]:
    """Each kind that we may list, with its objects: in the first of its versions that has any."""
    found: set[str] = set()
    for kind in map(api.served_version, wanted):
        if kind.qualified in found:
            continue
        items = api.list(kind, fields=UNFINISHED if kind == kinds.POD else "")
        if (first := _first_of(kind, items)) is None:
            continue
        if first:
            found.add(kind.qualified)
        elif kind == kinds.NAMESPACE:
            raise ClusterError("the server has no namespaces, so it is not a Kubernetes API server")
        yield kind, _reported(kind, chain(first, items), progress) if progress else chain(first, items)


@contextmanager
def without_collection() -> Iterator[None]:
    """Pauses the garbage collector. Loading makes no cycles, but would trigger many full collections."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _first_of(kind: Kind, items: Iterator[Json]) -> list[Json] | None:
    try:
        return list(islice(items, 1))
    except ApiError as error:
        if error.status != 403:
            raise
        if kind in _ESSENTIAL:
            raise ClusterError(
                f"this account may not list {kind.plural} across the cluster ({error.message}). "
                "Ask for that right, or for a file from `podspread dump`."
            ) from None
        return None


def _reported(kind: Kind, items: Iterator[Json], progress: Progress) -> Iterator[Json]:
    for count, item in enumerate(items):
        if count % PAGE_SIZE == 0:
            progress(kind, count)
        yield item
