"""Keeps the ledger in one ConfigMap, which is changed only by compare-and-swap."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from podspread.policies.errors import InputError
from podspread.policies.moves.ledger import Ledger
from podspread.policies.moves.record import MoveRecord
from podspread.webhook.cluster.api import Api, Json, read_as
from podspread.webhook.cluster.errors import ClusterError, suppress_status
from podspread.webhook.cluster.kinds import CONFIG_MAP
from podspread.webhook.cluster.objects import ConfigMap, Metadata
from podspread.webhook.cluster.ownership import NotOurs, is_ours
from podspread.webhook.cluster.watch import Watch, watch_one
from podspread.webhook.installation import STATE_KEY, Installation

_ATTEMPTS = 5


class LedgerStore:
    """Safe to share between threads. A state that we cannot read, or did not make, is never written over."""

    def __init__(self, api: Api, installation: Installation) -> None:
        self._api, self._namespace, self._name = api, installation.namespace, installation.state
        self._lock = threading.Lock()
        self._stored: Json | None = None
        self._versions: deque[str] = deque(maxlen=100)  # Read or written by us, to ignore their watch events.
        self._heard = Ledger()  # From the watch, so it may be older or newer than `ledger`.
        self.ledger = Ledger()
        self.problem = ""  # Why `ledger` is not what is stored.
        self.outdated = True  # Someone else has written since we read.

    def watch(self, changed: Callable[[], None]) -> Watch[bytes]:
        def seen(json: bytes | None) -> None:
            self.heard(json)
            changed()

        return watch_one(
            self._api, CONFIG_MAP, self._name, namespace=self._namespace, decode=bytes, seen=seen
        )

    def heard(self, json: Json | None) -> None:
        """Takes the ConfigMap from a watch event. None means that there is none."""
        found = read_as(ConfigMap, json) if json else None
        with suppress(InputError):
            self._heard = Ledger.loads(found.data.get(STATE_KEY, "") if found else "")
        with self._lock:
            self.outdated |= found is None or found.metadata.resource_version not in self._versions

    def move(self, identifier: str) -> MoveRecord | None:
        """Never waits, and knows another replica's move as soon as the watch does."""
        return self.ledger.moves.get(identifier) or self._heard.moves.get(identifier)

    def load(self) -> None:
        with self._lock:
            self._read()

    def change(self, change: Callable[[Ledger], Ledger], *, allowed: Callable[[], bool]) -> Ledger:
        """`change` may be called again, on a newer ledger. `allowed` is asked before each write."""
        with self._lock:
            for _ in range(_ATTEMPTS):
                if self.outdated:
                    self._read()
                if self.problem:
                    raise ClusterError(self.problem)
                if (new := change(self.ledger)) == self.ledger:
                    return new
                if not allowed():
                    raise ClusterError("this replica no longer leads")
                if self._write(new):
                    return self.ledger
            raise ClusterError(f"ConfigMap {self._name} keeps being changed by someone else")

    def _read(self) -> None:
        self._take(self._api.get(CONFIG_MAP, self._name, namespace=self._namespace))

    def _write(self, ledger: Ledger) -> bool:
        self.outdated = True  # Until the answer says how it went.
        if not self._stored:
            self._take(self._api.ensure(CONFIG_MAP, self._name, namespace=self._namespace))
            return False
        body = read_as(dict[str, Any], self._stored)
        body.setdefault("data", {})[STATE_KEY] = ledger.dumps()
        with suppress_status(404, 409):
            self._take(self._api.update(CONFIG_MAP, body))
        return not self.outdated

    def _take(self, stored: Json | None) -> None:
        found = read_as(ConfigMap, stored) if stored else ConfigMap(Metadata())
        self._stored = stored
        self._versions.append(found.metadata.resource_version)
        try:
            self.ledger, self.problem = Ledger.loads(found.data.get(STATE_KEY, "")), ""
        except InputError as error:
            where = f"{self._namespace}/{self._name}"
            self.ledger, self.problem = Ledger(), f"ConfigMap {where}: {error}. Delete it to start afresh"
        if stored and not is_ours(stored):
            self.ledger, self.problem = Ledger(), str(NotOurs(CONFIG_MAP, stored)).removesuffix(".")
        self.outdated = False
