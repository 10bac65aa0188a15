"""Gives a drill a snapshot of its own, which shares the cache's frozen objects and then stands still."""

from functools import partial
from typing import cast

from podspread.policies import kinds
from podspread.policies.config.schema import Config
from podspread.policies.model import Object, Owner, Pod
from podspread.policies.model.decoding.decode import decode
from podspread.policies.scheduler.snapshot import Snapshot
from podspread.policies.simulation.pauses import with_pauses
from podspread.webhook.cluster.api import Api
from podspread.webhook.cluster.mirror import Mirror
from podspread.webhook.cluster.watch import Watches
from podspread.webhook.reconciler.cache import ClusterCache, watched_kinds
from podspread.webhook.reconciler.drills.programs import ProgramCache


class DrillSource:
    """The kinds that only a drill reads are kept out of the cache, so that no move ever waits for them.

    Create it before the cache starts.
    """

    def __init__(self, cache: ClusterCache, config: Config) -> None:
        self._cache, self._cached = cache, watched_kinds(cache.snapshot, config)
        cached = {kind.qualified for kind in self._cached}
        self.mirrors = {kind: Mirror(_key) for kind in kinds.FOR_DRILL if kind.qualified not in cached}
        self.watches = Watches()
        self.programs = ProgramCache()
        cache.pod_decoded = self.programs.read

    def start(self, api: Api) -> None:
        watches = (mirror.watch(api, kind, partial(decode, kind)) for kind, mirror in self.mirrors.items())
        self.watches = Watches(*watches)
        self.watches.start()

    @property
    def current(self) -> bool:
        """Every kind has been listed, and no watch has failed or fallen silent."""
        return self._cache.current and self.watches.current

    def copy(self) -> Snapshot:
        """Holds the cache only while it lists the objects. Raises InputError."""
        with self._cache.locked():
            listed = {kind: self._cache.snapshot.stored(kind) for kind in self._cached}
            listed |= {kind: mirror.objects() for kind, mirror in self.mirrors.items()}
        snapshot = Snapshot()
        for objects in listed.values():
            _sort_as_listed(objects)
            for each in with_pauses(objects, self.give_way):
                snapshot.put(each)
        snapshot.programs = self.programs.of(cast(list[Pod], listed[kinds.POD]))
        return snapshot

    def give_way(self) -> None:
        """Waits while a turn decides. Threads share the interpreter, so a drill would halve its speed."""
        self._cache.wait_until_free()

    def forget_old_programs(self) -> None:
        if self._cache.current:  # While the pods are listed again, the cache lacks the new ones.
            with self._cache.locked():
                pods = list(self._cache.snapshot.pods)
            self.programs.keep_only(pods)


def _key(obj: Object) -> tuple[str, str]:
    named = obj.ref if isinstance(obj, Owner) else obj
    return getattr(named, "namespace", ""), named.name


def _sort_as_listed(objects: list[Object]) -> None:
    """Order breaks ties in a simulation. With the API's, a finding does not depend on who changed last."""
    objects.sort(key=lambda each: "/".join(_key(each)))
