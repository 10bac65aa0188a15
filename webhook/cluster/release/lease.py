"""Leader election by Lease: holding it, and seeing whether anyone does.

Clocks of different machines are not compared. A Lease has run out when it has not changed for its
duration by the observer's own monotonic clock.
"""

import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from podspread.webhook.cluster.api import Api, ClusterError, Json, read_as
from podspread.webhook.cluster.kinds import LEASE
from podspread.webhook.cluster.objects import Object
from podspread.webhook.cluster.ownership import is_ours, ours
from podspread.webhook.cluster.watch import watch_one
from podspread.webhook.installation import Installation
from podspread.webhook.logs import log


class Timing(msgspec.Struct, frozen=True):
    """In seconds. The leader gives up well before another may take over."""

    duration: int = 15
    give_up_after: float = 10
    renew_every: float = 2
    timeout: float = 4


TIMING = Timing()
_DRILLED_AT = "podspread.dev/drilled-at"  # In whole seconds since the epoch.


class LeaseSpec(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True):
    holder_identity: str = ""
    lease_duration_seconds: int | None = None
    acquire_time: str | None = None
    renew_time: str | None = None
    lease_transitions: int = 0

    @property
    def renewed_at(self) -> float:
        """By the holder's clock. Zero if it never was."""
        return datetime.fromisoformat(self.renew_time).timestamp() if self.renew_time else 0


class _Lease(msgspec.Struct, frozen=True):
    metadata: dict[str, Any]
    spec: LeaseSpec = LeaseSpec()


class LeaseHolder:
    """Competes for the Lease on a thread of its own, and calls `changed` when it wins or loses."""

    def __init__(
        self, api: Api, installation: Installation, *, changed: Callable[[], None], timing: Timing = TIMING
    ) -> None:
        self._api, self._timing = api.within(timing.timeout), timing
        self._installation, self._changed = installation, changed
        self.identity = f"{os.environ.get('HOSTNAME') or socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self.drilled_at: Callable[[], float] = lambda: 0  # Goes out with each renewal, for `status`.
        self._held_until = -math.inf
        self._was_held = False
        self._last_seen, self._taken_until = LeaseSpec(), -math.inf
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name="lease", daemon=True)

    def held(self) -> bool:
        """Reads the clock at each call, so the answer is right even just after the process was paused."""
        return time.monotonic() < self._held_until and not self._stopping.is_set()

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Release the Lease, so that the next leader need not wait for it to run out."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(timeout=2 * self._timing.timeout)

    def _run(self) -> None:
        while not self._stopping.is_set():
            self._try(self._acquire_or_renew)
            self._notify_if_changed()
            self._stopping.wait(self._timing.renew_every)
        if self._held_until > -math.inf:
            self._try(self._release)

    def _try(self, step: Callable[[], None]) -> None:
        try:
            step()
        except ClusterError as error:
            log("lease not updated", level="warning", lease=self._installation.lease, error=str(error))

    def _acquire_or_renew(self) -> None:
        started = time.monotonic()
        found = self._api.ensure(LEASE, self._installation.lease, namespace=self._installation.namespace)
        lease = read_as(_Lease, ours(LEASE, found))
        if lease.spec.holder_identity not in ("", self.identity):
            self._held_until = -math.inf
        if not self._taken(lease.spec):
            self._write(lease, self._renewed(lease.spec))
            self._notify_if_changed()  # If the Lease ran out meanwhile, report the loss before the win.
            self._held_until = started + self._timing.give_up_after

    def _taken(self, spec: LeaseSpec) -> bool:
        if spec.holder_identity == self.identity:
            self._last_seen, self._taken_until = spec, -math.inf
        elif spec.holder_identity and spec != self._last_seen:
            duration = spec.lease_duration_seconds or self._timing.duration
            self._last_seen, self._taken_until = spec, time.monotonic() + duration
        elif not spec.holder_identity and spec.renew_time:
            self._taken_until = -math.inf  # Released. A deleted Lease, though, may still have a leader.
        return time.monotonic() < self._taken_until

    def _renewed(self, before: LeaseSpec) -> LeaseSpec:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        if before.holder_identity == self.identity:
            return msgspec.structs.replace(before, renew_time=now)
        return LeaseSpec(self.identity, self._timing.duration, now, now, before.lease_transitions + 1)

    def _release(self) -> None:
        found = self._api.get(LEASE, self._installation.lease, namespace=self._installation.namespace)
        if found and (lease := read_as(_Lease, found)).spec.holder_identity == self.identity:
            self._write(lease, msgspec.structs.replace(lease.spec, holder_identity=""))

    def _write(self, lease: _Lease, spec: LeaseSpec) -> None:
        annotations = dict(lease.metadata.get("annotations", {}))
        if at := self.drilled_at():  # Until our first drill, the last leader's time stays.
            annotations[_DRILLED_AT] = str(int(at))
        self._api.update(LEASE, {"metadata": lease.metadata | {"annotations": annotations}, "spec": spec})

    def _notify_if_changed(self) -> None:
        if (held := self.held()) != self._was_held:
            self._was_held = held
            log("leading" if held else "no longer leading", identity=self.identity)
            self._changed()


class LeaseObserver:
    """Knows, by watch, whether a live reconciler holds the Lease."""

    def __init__(self, api: Api, installation: Installation) -> None:
        self._spec: LeaseSpec | None = None
        self._fresh_until = -math.inf
        self.watch = watch_one(
            api, LEASE, installation.lease, namespace=installation.namespace, decode=_spec_of, seen=self._see
        )

    def fresh(self) -> bool:
        return time.monotonic() < self._fresh_until

    def _see(self, spec: LeaseSpec | None) -> None:
        before, self._spec = self._spec, spec
        if not spec or not spec.holder_identity:
            self._fresh_until = -math.inf
        elif not before or spec.renew_time != before.renew_time:
            # After a list we did not see the renewal happen, so use its timestamp until the next renewal.
            age = 0.0 if self.watch.current else abs(time.time() - spec.renewed_at)
            self._fresh_until = time.monotonic() + (spec.lease_duration_seconds or 0) - age


def read_lease(api: Api, installation: Installation) -> LeaseSpec:
    """Empty if there is no Lease."""
    found = api.get(LEASE, installation.lease, namespace=installation.namespace)
    return _spec_of(found) if found else LeaseSpec()


def read_drilled_at(api: Api, installation: Installation) -> float | None:
    """When a leader last finished a drill."""
    found = api.get(LEASE, installation.lease, namespace=installation.namespace)
    text = read_as(Object, found).metadata.annotations.get(_DRILLED_AT, "") if found else ""
    return float(text) if text.isdecimal() else None


def _spec_of(lease: Json) -> LeaseSpec:
    """Whoever holds someone else's Lease is no reconciler."""
    return read_as(_Lease, lease).spec if is_ours(lease) else LeaseSpec()
