"""Keeps the ledger in one ConfigMap, which is changed only by compare-and-swap."""

import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from podspread.policies.errors import InputError
from podspread.policies.moves.ledger import Ledger, MoveRecord
from podspread.webhook.cluster.api import Api, Json, read_as
from podspread.webhook.cluster.errors import ApiError, ClusterError
from podspread.webhook.cluster.kinds import CONFIG_MAP
from podspread.webhook.cluster.watch import Watch, watch_one
from podspread.webhook.installation import STATE_KEY, Installation

_ATTEMPTS = 5


class _ConfigMap(msgspec.Struct, frozen=True):
    metadata: dict[str, Any] = {}
    data: dict[str, str] = {}

    @property
    def version(self) -> str:
        return str(self.metadata.get("resourceVersion", ""))


class LedgerStore:
    """Safe to share between threads. A state that we cannot read is never written over."""

    def __init__(self, api: Api, installation: Installation) -> None:
        self._api, self._installation = api, installation
        self._lock = threading.Lock()
        self._stored = _ConfigMap()
        self._versions: deque[str] = deque(maxlen=100)  # Read or written by us, to ignore their watch events.
        self._heard = Ledger()  # From the watch, so it may be older or newer than `ledger`.
        self.ledger = Ledger()
        self.problem = ""  # Why `ledger` is not what is stored.
        self.outdated = True  # Someone else has written since we read.

    def watch(self, changed: Callable[[], None]) -> Watch[bytes]:
        def seen(json: bytes | None) -> None:
            self.heard(json)
            changed()

        name, namespace = self._installation.state, self._installation.namespace
        return watch_one(self._api, CONFIG_MAP, name, namespace=namespace, decode=bytes, seen=seen)

    def heard(self, json: Json | None) -> None:
        """Takes the ConfigMap from a watch event. None means that there is none."""
        found = _decode(json) if json else None
        with suppress(InputError):
            self._heard = Ledger.loads(found.data.get(STATE_KEY, "") if found else "")
        with self._lock:
            self.outdated |= found is None or found.version not in self._versions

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
            raise ClusterError(f"ConfigMap {self._installation.state} keeps being changed by someone else")

    def _read(self) -> None:
        found = self._api.get(CONFIG_MAP, self._installation.state, namespace=self._installation.namespace)
        self._take(_decode(found) if found else _ConfigMap())

    def _write(self, ledger: Ledger) -> bool:
        self.outdated = True  # Until the answer says how it went.
        name, namespace = self._installation.state, self._installation.namespace
        if not self._stored.version:
            self._take(_decode(self._api.ensure(CONFIG_MAP, name, namespace=namespace)))
            return False
        body = {
            "apiVersion": CONFIG_MAP.api_version,
            "kind": CONFIG_MAP.name,
            "metadata": self._stored.metadata,
            "data": self._stored.data | {STATE_KEY: ledger.dumps()},
        }
        try:
            self._take(_decode(self._api.update(CONFIG_MAP, body)))
        except ApiError as error:
            if error.status not in (404, 409):
                raise
        return not self.outdated

    def _take(self, stored: _ConfigMap) -> None:
        self._stored = stored
        self._versions.append(stored.version)
        try:
            self.ledger, self.problem = Ledger.loads(stored.data.get(STATE_KEY, "")), ""
        except InputError as error:
            where = f"{self._installation.namespace}/{self._installation.state}"
            self.ledger, self.problem = Ledger(), f"ConfigMap {where}: {error}. Delete it to start afresh"
        self.outdated = False


def _decode(json: Json) -> _ConfigMap:
    return read_as(_ConfigMap, json)
