"""A small Kubernetes client on plain dicts. It shares no code with podspread, so it shares no bug."""

import json
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import urllib3

Unreachable = urllib3.exceptions.HTTPError

MERGE_PATCH = "application/merge-patch+json"
JSON_PATCH = "application/json-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"


class ApiError(Exception):
    def __init__(self, request: str, response: urllib3.BaseHTTPResponse):
        self.status, self.message = response.status, response.data.decode()
        self.warnings = response.headers.getlist("Warning")
        with suppress(ValueError, KeyError):
            self.message = json.loads(self.message)["message"]
        super().__init__(f"{request} answered {self.status}: {self.message}")


class Client:
    """`kind` is a name such as "Pod", or "DaemonSet.apps.kruise.io" where two groups share one."""

    def __init__(self, server: str, *, token: str, certificate: Path):
        self.server = server
        self.created: list[dict] = []  # References to what `create` made, for whoever cleans up.
        self._authorization = {"Authorization": f"Bearer {token}"}
        self._pool = urllib3.PoolManager(ca_certs=str(certificate), maxsize=32, retries=False, timeout=60)
        self.kinds: dict[str, tuple[str, str, bool]] = {}

    def get(self, kind, name, namespace="") -> dict | None:
        return self._unless_missing("GET", self.path(kind, name, namespace))

    def list(self, kind, namespace="", *, labels="", fields=""):
        """The objects of one namespace or of all, with `apiVersion` and `kind` filled in."""
        found = self.call("GET", self.path(kind, "", namespace), labelSelector=labels, fieldSelector=fields)
        return [{"apiVersion": found["apiVersion"], "kind": kind.split(".")[0]} | it for it in found["items"]]

    def create(self, body: dict, *, dry_run=False) -> dict:
        """Create an object, and give it its `status` too where the API takes that separately."""
        kind, namespace = kind_of(body), body["metadata"].get("namespace") or "default"
        made = self.call("POST", self.path(kind, "", namespace), body, dryRun="All" if dry_run else "")
        if dry_run or "name" not in made["metadata"]:
            return made
        name = made["metadata"]["name"]
        self.created.append({"kind": kind, "name": name, "namespace": made["metadata"].get("namespace", "")})
        if body.get("status") and kind != "Node":
            return self.patch(kind, name, {"status": body["status"]}, namespace, subresource="status")
        return made

    def refusal(self, body: dict) -> str:
        """Why the API server would not create this now, or nothing if it would. Admission reads caches."""
        try:
            self.create(body, dry_run=True)
        except ApiError as error:
            return error.message
        return ""

    def update(self, body: dict) -> dict:
        metadata = body["metadata"]
        return self.call(
            "PUT", self.path(kind_of(body), metadata["name"], metadata.get("namespace", "")), body
        )

    def patch(self, kind, name, patch, namespace="", *, subresource="", strategic=False) -> dict:
        """Send a dict as a merge patch, or a list as a JSON Patch."""
        form = JSON_PATCH if isinstance(patch, list) else STRATEGIC_PATCH if strategic else MERGE_PATCH
        return self.call("PATCH", self.path(kind, name, namespace, subresource), patch, content_type=form)

    def delete(self, kind, name, namespace="", *, grace=None, uid=None) -> bool:
        options = {
            "gracePeriodSeconds": grace,
            "propagationPolicy": "Background",
            "preconditions": {"uid": uid},
        }
        return self._unless_missing("DELETE", self.path(kind, name, namespace), options) is not None

    def delete_all(self, kind, namespace="", *, labels="", fields="") -> None:
        """Delete at once, without a grace period."""
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        self.call(
            "DELETE", self.path(kind, "", namespace), options, labelSelector=labels, fieldSelector=fields
        )

    def call(self, method, path, body=None, **options) -> dict:
        return json.loads(self.request(method, path, body, **options).data)

    def request(self, method, path, body=None, *, content_type="application/json", stream=False, **query):
        """The whole response, for its headers (`response.headers.getlist("Warning")`) or as a stream."""
        query = urlencode({key: value for key, value in query.items() if value})
        response = self._pool.request(
            method,
            f"{self.server}{path}?{query}" if query else self.server + path,
            body=None if body is None else json.dumps(body),
            headers=self._authorization | {"Content-Type": content_type},
            preload_content=not stream,
        )
        if response.status >= 400:
            raise ApiError(f"{method} {path}", response)
        return response

    def path(self, kind, name="", namespace="", subresource="") -> str:
        if not self.serves(kind):
            raise LookupError(f"the API server serves no kind {kind!r}")
        root, plural, namespaced = self.kinds[kind]
        scope = f"namespaces/{namespace}" if namespaced and namespace else ""
        return "/".join(filter(None, [root, scope, plural, name, subresource]))

    def serves(self, kind) -> bool:
        if kind not in self.kinds:
            self._discover()
        return kind in self.kinds

    def _discover(self) -> None:
        self._learn("", "/api/v1")
        for group in self.call("GET", "/apis")["groups"]:
            for version in group["versions"]:  # The preferred one is first.
                with suppress(ApiError):  # A custom group may go while we look.
                    self._learn(group["name"], f"/apis/{version['groupVersion']}")

    def _learn(self, group: str, root: str) -> None:
        for resource in self.call("GET", root)["resources"]:
            if "/" not in resource["name"]:
                for kind in (resource["kind"], f"{resource['kind']}.{group}"):
                    self.kinds.setdefault(kind, (root, resource["name"], resource["namespaced"]))

    def _unless_missing(self, method, path, body=None) -> dict | None:
        try:
            return self.call(method, path, body)
        except ApiError as error:
            if error.status != 404:
                raise
            return None


def kind_of(body: dict) -> str:
    group = body["apiVersion"].rpartition("/")[0]
    return f"{body['kind']}.{group}" if group else body["kind"]
