"""The API server's audit log, which shows what podspread did without relying on its own reports."""

import json
import os
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

WRITES = ["create", "update", "patch", "delete", "deletecollection"]

_ACCOUNTS = ["system:serviceaccounts"]  # The control plane's own parts act as "admin".
POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "Request", "resources": [{"group": "", "resources": ["pods/eviction"]}]},
        {
            "level": "Metadata",
            "userGroups": _ACCOUNTS,
            "resources": [{"group": "", "resources": ["secrets"]}],
        },
        {"level": "Request", "userGroups": _ACCOUNTS},
    ],
}


@dataclass(frozen=True, kw_only=True)
class Request:
    user: str
    verb: str
    resource: str  # Such as "pods" or "pods/eviction".
    namespace: str
    name: str
    status: int
    dry_run: bool
    uri: str
    time: datetime
    body: dict | list | None


class AuditLog:
    """Every eviction and every request of a ServiceAccount, since this was created or last reset."""

    def __init__(self, path: Path):
        self._path = path
        self.reset()

    def reset(self) -> None:
        """Forget everything up to now."""
        self._offset = self._path.read_bytes().rfind(b"\n") + 1
        self._requests: list[Request] = []

    def requests(self, *, user="") -> list[Request]:
        """`user` is any part of the name, such as "reconciler"."""
        self._read_on()
        return [request for request in self._requests if user in request.user]

    def writes(self, *, user="") -> list[Request]:
        return [it for it in self.requests(user=user) if it.verb in WRITES and not it.dry_run]

    def eviction_attempts(self, namespace="") -> list[Request]:
        return [
            it for it in self.writes() if it.resource == "pods/eviction" and namespace in ("", it.namespace)
        ]

    def evictions(self, namespace="") -> list[Request]:
        """The evictions that the API server granted."""
        return [request for request in self.eviction_attempts(namespace) if request.status < 300]

    def forbidden(self) -> list[Request]:
        return [request for request in self.requests() if request.status == 403]

    def _read_on(self) -> None:
        with self._path.open("rb") as log:
            log.seek(self._offset)
            # In one read: line by line, the rest of a line that is being written would pass for another.
            lines = [line for line in log.read().splitlines(keepends=True) if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        self._requests += [_request(event) for event in map(json.loads, lines) if _counts(event)]


def drop_unfinished_line(path: Path) -> None:
    """A server that is killed may leave one, and the next server would continue it."""
    os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


def _counts(event: dict) -> bool:
    # A watch is logged when it starts and again when it ends.
    return event["stage"] == ("ResponseStarted" if event["verb"] == "watch" else "ResponseComplete")


def _request(event: dict) -> Request:
    target, body = event.get("objectRef", {}), event.get("requestObject")
    options = body.get("deleteOptions", body) if isinstance(body, dict) else {}
    return Request(
        user=event["user"].get("username", ""),
        verb=event["verb"],
        resource="/".join(filter(None, [target.get("resource"), target.get("subresource")])),
        namespace=target.get("namespace", ""),
        name=target.get("name", ""),
        status=event.get("responseStatus", {}).get("code", 0),
        dry_run="dryRun=" in event["requestURI"] or bool(options.get("dryRun")),
        uri=event["requestURI"],
        time=datetime.fromisoformat(event["requestReceivedTimestamp"]),
        body=body,
    )
