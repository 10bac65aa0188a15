"""Following one kind of object: a paged list, then watches from where the last one ended."""

import math
import random
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

import msgspec

from podspread.policies.backoff import Backoff
from podspread.policies.kinds import Kind
from podspread.webhook.cluster.api import Api, ApiError, ClusterError, Json, read_as
from podspread.webhook.cluster.connection.transport import Request, Stream, refusal
from podspread.webhook.cluster.errors import StreamCut
from podspread.webhook.cluster.objects import identity_of
from podspread.webhook.logs import log

T = TypeVar("T")

_DISCOVERY_INTERVAL = 60.0
_SHORTEST_GOOD_WATCH = 1.0
_CATCH_UP_SECONDS = 2


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Watch(Generic[T]):
    """Lists and watches one kind on its own thread, and passes every object and change to the callbacks.

    `listed` replaces all that was known: it is called at the start and again after a failure.
    After a 429 or a broken connection the watch resumes where it was, since a list costs the server more.
    An object that `decode` refuses is logged and skipped. A kind that is not served is listed as empty.

    The server is asked to end each watch after about `period` seconds. One that outlasts that has
    hung, which nothing else would reveal on a quiet cluster.
    """

    def __init__(
        self,
        api: Api,
        kind: Kind,
        *,
        decode: Callable[[Json], T],
        listed: Callable[[list[T]], None],
        changed: Callable[[T], None],
        deleted: Callable[[T], None],
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        period: int = 30,
    ) -> None:
        self._api, self._kind, self._period = api, kind, period
        self._scope = {"namespace": namespace, "labels": labels, "fields": fields}
        self._decode, self._listed = decode, listed
        self._handlers = {"ADDED": changed, "MODIFIED": changed, "DELETED": deleted}
        self._pauses = Backoff().pauses()
        self._stopping = threading.Event()
        self._stream: Stream | None = None
        self._version = ""  # The resourceVersion up to which the callbacks have been told everything.
        self._current_until = -math.inf
        self.synced = threading.Event()

    @property
    def current(self) -> bool:
        """False after a failure, a hung watch or a pause of this process, until the watch has recovered."""
        return time.monotonic() < self._current_until

    @property
    def overdue(self) -> float:
        """For how many seconds it has not been current. Infinite before the first list."""
        return max(0.0, time.monotonic() - self._current_until)

    def start(self) -> None:
        threading.Thread(target=self._run, name=f"watch {self._kind.plural}", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        if stream := self._stream:
            stream.interrupt()

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._list_and_follow()
            except Exception as error:  # A new list also recovers from an error in a callback.
                self._back_off(error)
        self._mark_stale()

    def _back_off(self, error: Exception) -> None:
        self._mark_stale()
        self._report(error)
        asked = error.retry_after if isinstance(error, ClusterError) else 0
        self._stopping.wait(max(next(self._pauses), asked))

    def _list_and_follow(self) -> None:
        kind = self._api.served_version(self._kind)
        if (version := self._list(kind)) is None:
            self._wait_until_served()
            return
        self._version, catching_up = version, False
        while not self._stopping.is_set():
            try:
                self._follow(kind, catching_up=catching_up)
                catching_up = False
            except (ApiError, StreamCut) as error:
                if isinstance(error, ApiError) and error.status != 429:
                    raise
                self._back_off(error)
                catching_up = True

    def _list(self, kind: Kind) -> str | None:
        objects: list[T] = []
        version = None
        for page in self._api.pages(kind, **self._scope):
            objects.extend(self._decoded(page.drain()))
            version = page.metadata.version
        self._listed(objects)
        self._mark_current_for(self._period)
        self.synced.set()
        return version

    def _wait_until_served(self) -> None:
        while True:
            self._mark_current_for(_DISCOVERY_INTERVAL + self._period)
            if self._stopping.wait(_DISCOVERY_INTERVAL) or any(map(self._api.serves, self._kind.versions())):
                return

    def _follow(self, kind: Kind, *, catching_up: bool) -> None:
        """Nothing marks the end of the missed events, so a short watch delivers them while we are stale."""
        seconds = _CATCH_UP_SECONDS if catching_up else random.randint(self._period, self._period * 4 // 3)
        started = time.monotonic()
        self._stream = self._api.watch(kind, since=self._version, seconds=seconds, **self._scope)
        if self._stopping.is_set():
            self._stream.interrupt()
        if not catching_up:
            self._mark_current_for(seconds)
        for line in self._stream.lines():
            self._version = self._deliver(read_as(_Event, line))
        if time.monotonic() - started < _SHORTEST_GOOD_WATCH:
            self._stopping.wait(next(self._pauses))
        else:
            self._pauses = Backoff().pauses()

    def _deliver(self, event: _Event) -> str:
        if event.type == "ERROR":
            raise refusal(Request("WATCH", self._kind.plural), bytes(event.object))
        if handle := self._handlers.get(event.type):
            for decoded in self._decoded([event.object]):
                handle(decoded)
        return identity_of(event.object).resource_version

    def _decoded(self, objects: Iterable[Json]) -> Iterator[T]:
        for raw in objects:
            try:
                yield self._decode(raw)
            except Exception as error:  # One malformed object must not stop the watch.
                which = identity_of(raw)
                where = {"kind": self._kind.name, "namespace": which.namespace, "name": which.name}
                log("object skipped", level="warning", error=str(error), **where)

    def _mark_current_for(self, seconds: float) -> None:
        """Adds a margin, in which the next request can be answered."""
        self._current_until = time.monotonic() + seconds + 5

    def _mark_stale(self) -> None:
        self._current_until = min(self._current_until, time.monotonic())

    def _report(self, error: Exception) -> None:
        if self._stopping.is_set():
            return
        if isinstance(error, ApiError) and error.status == 410:
            log("watch expired", kind=self._kind.name)
        elif isinstance(error, ClusterError):
            log("watch failed", level="warning", kind=self._kind.name, error=str(error))
        else:
            log("watch failed", level="error", kind=self._kind.name, traceback=traceback.format_exc())


class Watches:
    """Watches that start and stop together."""

    def __init__(self, *watches: Watch[Any]) -> None:
        self._watches = watches

    def start(self) -> None:
        for watch in self._watches:
            watch.start()

    def stop(self) -> None:
        for watch in self._watches:
            watch.stop()

    @property
    def synced(self) -> bool:
        """There are some, and each has listed its kind."""
        return bool(self._watches) and all(watch.synced.is_set() for watch in self._watches)

    @property
    def current(self) -> bool:
        """There are some, and none has failed or fallen silent. One may still lag."""
        return bool(self._watches) and all(watch.current for watch in self._watches)

    @property
    def overdue(self) -> float:
        return max((watch.overdue for watch in self._watches), default=math.inf)


def check_access(api: Api, kinds: Iterable[Kind]) -> None:
    """Raises ClusterError if one of the kinds cannot be listed."""
    for kind in kinds:
        next(api.pages(api.served_version(kind)), None)


def watch_one(
    api: Api,
    kind: Kind,
    name: str,
    *,
    namespace: str = "",
    decode: Callable[[Json], T],
    seen: Callable[[T | None], None],
) -> Watch[T]:
    """A watch on one object, as RBAC's resourceNames allow. `seen` gets None while there is none."""
    return Watch(
        api,
        kind,
        decode=decode,
        listed=lambda found: seen(found[0] if found else None),
        changed=seen,
        deleted=lambda _: seen(None),
        namespace=namespace,
        fields=f"metadata.name={name}",
    )
