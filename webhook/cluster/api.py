"""The verbs of the Kubernetes API, on raw JSON."""

import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any
from urllib.parse import quote

import msgspec

from podspread.policies.backoff import Backoff
from podspread.policies.kinds import Kind
from podspread.webhook.cluster.connection.transport import Reply, Request, Stream, Transport
from podspread.webhook.cluster.errors import ApiError, ClusterError, suppress_status
from podspread.webhook.cluster.objects import Identity, Json, ListMetadata, read_as
from podspread.webhook.cluster.ownership import OUR_LABELS

__all__ = ["Api", "ApiError", "ClusterError", "Json", "Reply", "connect", "read_as"]

Body = Mapping[str, Any]

PAGE_SIZE = 500
_ONLY_METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
_ONLY_ITEMS_METADATA = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_TIMEOUT = 15.0  # The API server may spend 11 s on one eviction.
_PAGE_TIMEOUT = 65.0  # It gives up on any request but a watch after a minute.
_THROTTLED_RETRIES = 4
_MANAGER = {"fieldManager": "podspread"}


class Page(msgspec.Struct):
    metadata: ListMetadata
    items: Sequence[msgspec.Raw] | None

    def drain(self) -> Iterator[bytes]:
        """Yields copies of the items and empties the page, so that keeping one item does not keep all."""
        items, self.items = self.items or (), None
        return map(bytes, items)


class _Resources(msgspec.Struct):
    resources: Sequence[Identity]


def connect(*, kubeconfig: str | None = None, context: str | None = None) -> "Api":
    """Find the cluster as kubectl would. No request is sent yet."""
    from podspread.webhook.cluster.connection.credentials import Credentials

    return Api(Transport(Credentials(kubeconfig=kubeconfig, context=context)))


class Api:
    """Safe to share between threads. Every method may raise ClusterError, and none waits for ever."""

    def __init__(self, transport: Transport, *, timeout: float | None = None) -> None:
        self._transport = transport
        self._timeout = timeout

    @property
    def address(self) -> str:
        return self._transport.address

    def within(self, seconds: float) -> "Api":
        """The same connection, with this timeout on every request."""
        return Api(self._transport, timeout=seconds)

    def serves(self, kind: Kind) -> bool:
        found = self._read_patiently(Request("GET", _group_path(kind)))
        return found is not None and any(
            resource.name == kind.plural for resource in read_as(_Resources, found).resources
        )

    def served_version(self, kind: Kind) -> Kind:
        """The kind in the first of its versions that the cluster serves, or unchanged if there is none."""
        return next(filter(self.serves, kind.versions()), kind) if kind.older_versions else kind

    def get(self, kind: Kind, name: str, *, namespace: str = "") -> bytes | None:
        return self._unless_missing(Request("GET", _path(kind, namespace, name)))

    def metadata(self, kind: Kind, name: str, *, namespace: str = "") -> bytes | None:
        """Like `get`, but the server sends nothing else of the object."""
        return self._unless_missing(Request("GET", _path(kind, namespace, name), accept=_ONLY_METADATA))

    def metadata_in_all_namespaces(self, kind: Kind, name: str) -> Iterator[bytes]:
        """Of the objects with this name. The server answers from its cache, and so does not scan etcd."""
        query = {"fieldSelector": f"metadata.name={name}", "resourceVersion": "0"}
        page = self._page(Request("GET", _path(kind, ""), query, accept=_ONLY_ITEMS_METADATA))
        return page.drain() if page else iter(())

    def list(self, kind: Kind, *, namespace: str = "", labels: str = "", fields: str = "") -> Iterator[Json]:
        """Every object once, without apiVersion and kind. Empty if the kind is not served."""
        token = ""
        while True:
            try:
                for page in self.pages(kind, namespace=namespace, labels=labels, fields=fields, token=token):
                    yield from page.drain()
                return
            except ApiError as error:
                # The list expired. Items were yielded already, so continue with the token in the error.
                if not (token := error.continue_token):
                    raise

    def pages(
        self, kind: Kind, *, namespace: str = "", labels: str = "", fields: str = "", token: str = ""
    ) -> Iterator[Page]:
        """One consistent list, or ApiError 410 if that expires. Yields nothing if the kind is not served."""
        query = {"limit": str(PAGE_SIZE), "labelSelector": labels, "fieldSelector": fields}
        while page := self._page(Request("GET", _path(kind, namespace), {**query, "continue": token})):
            yield page
            if not (token := page.metadata.token):
                return

    def watch(
        self, kind: Kind, *, since: str, seconds: int, namespace: str = "", labels: str = "", fields: str = ""
    ) -> Stream:
        """Events, one a line, until the server ends the watch after `seconds`."""
        query: dict[str, str | int] = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": since,
            "timeoutSeconds": seconds,
            "labelSelector": labels,
            "fieldSelector": fields,
        }
        request = Request("GET", _path(kind, namespace), query)
        return self._transport.stream(request, timeout=seconds + (self._timeout or _TIMEOUT))

    def create(self, kind: Kind, body: Body, *, namespace: str = "") -> bytes:
        return self._send(Request("POST", _path(kind, namespace), _MANAGER, _encode(kind, body))).body

    def post(
        self,
        kind: Kind,
        name: str,
        subresource: str,
        body: Body,
        *,
        namespace: str = "",
        dry_run: bool = False,
    ) -> Reply:
        """Create a subresource, such as a pod's eviction. The reply has the warnings of admission."""
        query = {"dryRun": "All" if dry_run else ""}
        path = _path(kind, namespace, name, subresource)
        return self._send(Request("POST", path, query, msgspec.json.encode(body)))

    def apply(self, kind: Kind, body: Body, *, namespace: str = "") -> bytes:
        """Server-side apply: the only way to create an object that RBAC can restrict to one name."""
        path = _path(kind, namespace, body["metadata"]["name"])
        request = Request("PATCH", path, _MANAGER, _encode(kind, body), "application/apply-patch+yaml")
        return self._send(request).body

    def ensure(self, kind: Kind, name: str, *, namespace: str = "") -> bytes:
        """Get an object, or create it empty. One that was there may be someone else's: see `ownership`."""
        empty = {"metadata": {"name": name, "labels": OUR_LABELS}}
        return self.get(kind, name, namespace=namespace) or self.apply(kind, empty, namespace=namespace)

    def update(self, kind: Kind, body: Body) -> bytes:
        """Replace an object. ApiError 409 if it has changed since the resourceVersion in `body`."""
        path = _path(kind, body["metadata"].get("namespace", ""), body["metadata"]["name"])
        return self._send(Request("PUT", path, _MANAGER, _encode(kind, body))).body

    def patch(
        self,
        kind: Kind,
        name: str,
        patch: Sequence[Mapping[str, Any]] | Mapping[str, Any],
        *,
        namespace: str = "",
        subresource: str = "",
        dry_run: bool = False,
    ) -> bytes:
        """A list is a JSON Patch, and a mapping a merge patch."""
        dialect = f"application/{'merge' if isinstance(patch, Mapping) else 'json'}-patch+json"
        path = _path(kind, namespace, name, subresource)
        query = {**_MANAGER, "dryRun": "All" if dry_run else ""}
        return self._send(Request("PATCH", path, query, msgspec.json.encode(patch), dialect)).body

    def delete(self, kind: Kind, name: str, *, namespace: str = "", uid: str | None = None) -> bool:
        """Whether there was such an object. ApiError 409 if it has another uid."""
        options = msgspec.json.encode({"preconditions": {"uid": uid}}) if uid else None
        return self._unless_missing(Request("DELETE", _path(kind, namespace, name), body=options)) is not None

    def _page(self, request: Request) -> Page | None:
        body = self._read_patiently(request, timeout=_PAGE_TIMEOUT)
        return None if body is None else read_as(Page, body)

    def _read_patiently(self, request: Request, *, timeout: float = _TIMEOUT) -> bytes | None:
        """Tries a few more times while the server is throttling, but waits no longer than the timeout."""
        for pause in islice(Backoff(first=1).pauses(), _THROTTLED_RETRIES):
            try:
                return self._unless_missing(request, timeout=timeout)
            except ApiError as error:
                throttled = error.status == 429 or error.retry_after
                if not throttled or error.retry_after > (self._timeout or _PAGE_TIMEOUT):
                    raise
                time.sleep(max(pause, error.retry_after))
        return self._unless_missing(request, timeout=timeout)

    def _unless_missing(self, request: Request, *, timeout: float = _TIMEOUT) -> bytes | None:
        with suppress_status(404):
            return self._send(request, timeout=timeout).body
        return None

    def _send(self, request: Request, *, timeout: float = _TIMEOUT) -> Reply:
        return self._transport.send(request, timeout=self._timeout or timeout)


def _group_path(kind: Kind) -> str:
    return f"/{'apis' if '/' in kind.api_version else 'api'}/{kind.api_version}"


def _path(kind: Kind, namespace: str, *rest: str) -> str:
    scope = ("namespaces", namespace) if namespace and kind.namespaced else ()
    parts = (quote(part, safe="") for part in (*scope, kind.plural, *rest) if part)
    return "/".join((_group_path(kind), *parts))


def _encode(kind: Kind, body: Body) -> bytes:
    return msgspec.json.encode({"apiVersion": kind.api_version, "kind": kind.name, **body})
