"""Reading a whole cluster once, with no more than the right to list."""

import gc
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from podspread.policies import kinds
from podspread.policies.kinds import Kind
from podspread.policies.model.decoding.decode import decode
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.webhook.cluster.api import PAGE_SIZE, Api, Json
from podspread.webhook.cluster.errors import ApiError, ClusterError
from podspread.webhook.cluster.pods.patching import UNFINISHED

Progress = Callable[[Kind, int], None]  # How many objects of the kind have been read so far.

_ESSENTIAL = (kinds.NODE, kinds.POD)


def read_cluster(
    api: Api,
    also: Iterable[Kind],
    *,
    programs: bool = False,
    contents: bool = False,
    progress: Progress | None = None,
) -> Snapshot:
    """The snapshot's own kinds, and `also` these. A kind that cannot be listed is marked as such."""
    snapshot = Snapshot()
    wanted = kinds.distinct((*snapshot.kinds, *also))
    unlisted: dict[str, str] = {}
    with without_collection():
        for kind, items in listings(api, wanted, unlisted, progress=progress):
            for item in items:
                snapshot.put(obj := decode(kind, item))
                if programs:
                    snapshot.programs.read(obj, item)
                if contents:
                    snapshot.contents.read(obj, item)
    snapshot.know_only((kind.qualified for kind in wanted), unlisted=unlisted)
    return snapshot


def listings(
    api: Api, wanted: Iterable[Kind], unlisted: dict[str, str], *, progress: Progress | None = None
) -> Iterator[tuple[Kind, Iterator[Json]]]:
    """Each kind with its objects, in the first of its versions that has any.

    If a listing fails, even halfway, it ends there, and `unlisted` gets its `Kind.group` and the cause.
    """
    found: set[str] = set()

    def objects(kind: Kind) -> Iterator[Json]:
        with _noting_failure(api, kind, unlisted):
            for count, item in enumerate(api.list(kind, fields=UNFINISHED if kind == kinds.POD else "")):
                if count % PAGE_SIZE == 0:
                    found.add(kind.qualified)
                    if progress:
                        progress(kind, count)
                yield item
        if kind == kinds.NAMESPACE and kind.qualified not in (*found, *unlisted):
            raise ClusterError("the server has no namespaces, so it is not a Kubernetes API server")

    for kind in wanted:
        served = None
        with _noting_failure(api, kind, unlisted):
            served = api.served_version(kind)
        if served and kind.qualified not in found:
            yield served, objects(served)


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


@contextmanager
def _noting_failure(api: Api, kind: Kind, unlisted: dict[str, str]) -> Iterator[None]:
    """A dump keeps the cause, so that names neither the account nor the server."""
    try:
        yield
    except ClusterError as error:
        status = error.status if isinstance(error, ApiError) else None
        if isinstance(error, ApiError) and status == 403 and kind in _ESSENTIAL:
            raise ClusterError(
                f"this account may not list {kind.plural} across the cluster ({error.message}). "
                "Ask for that right, or for a file from `podspread dump`."
            ) from None
        if status == 401 or kind in _ESSENTIAL:
            raise
        if status != 403:
            unlisted[kind.qualified] = f"the API server answered {status}" if status else "the request failed"
        elif _may_be_served(api, kind):  # RBAC also refuses a kind that the cluster does not have.
            unlisted[kind.qualified] = "the account lacks the right"


def _may_be_served(api: Api, kind: Kind) -> bool:
    try:
        return api.serves(kind)
    except ClusterError:
        return True
