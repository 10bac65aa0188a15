"""An API server in memory, behind the product's own `Api`. Tests in tests/e2e hold it to the real one."""

import copy
import itertools
import json
from collections import defaultdict
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import unquote

import jsonpatch

from podspread.policies import names
from podspread.webhook.cluster.connection.transport import Reply, Request
from podspread.webhook.cluster.errors import ApiError


@dataclass
class Fault:
    when: Callable[[Request], bool]
    effect: Callable[[Request], None]  # It may change the cluster, let time pass, or raise.
    after: bool = False  # It strikes when the request has taken effect.
    hits: list[Request] = field(default_factory=list)


def status(code, **said):
    """The effect of a fault that answers with an error."""

    def effect(request):
        raise ApiError(str(request), status=code, **said)

    return effect


def plural(kind):
    return kind.lower() + "s"


def key_of(obj):
    return plural(obj["kind"]), obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def is_ready(pod):
    conditions = pod.get("status", {}).get("conditions", [])
    holds = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
    return holds and "deletionTimestamp" not in pod["metadata"]


def is_out(pod):
    return names.LEAVING in pod["metadata"].get("annotations", {})


def selects(selector, obj):
    return selector.get("matchLabels", {}).items() <= obj["metadata"].get("labels", {}).items()


class FakeApi:
    def __init__(self, now):
        self.now = now
        self.version = 0
        self.stored = {}
        self._listed = defaultdict(dict)  # The same objects by resource and namespace, or None for all.
        self.watchers = []  # Each is called with the object, and whether it was deleted.
        self.requests, self.evicted = [], []
        self.withdrawn = []  # Evicted too, but while a surged pod served in their place.
        self.custom = {}  # The plural that each custom API version serves. No other is discovered.
        self.webhook_reached = lambda namespace: True
        self._faults, self._serial = [], itertools.count(1)

    @property
    def timestamp(self):
        return datetime.fromtimestamp(self.now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    # As the tests and the stand-in controllers use it

    def all(self, kind, namespace=None):
        return self._all(plural(kind), namespace)

    def get(self, kind, name, namespace=""):
        return self.stored.get((plural(kind), namespace, name))

    def create(self, obj):
        made = {"uid": f"{next(self._serial):08}-uid", "creationTimestamp": self.timestamp}
        return self.save(obj | {"metadata": made | obj["metadata"]})

    def save(self, obj):
        self.version += 1
        obj = copy.deepcopy(obj)
        obj["metadata"]["resourceVersion"] = str(self.version)
        key = key_of(obj)
        self.stored[key] = self._listed[key[:2]][key] = self._listed[key[0], None][key] = obj
        for watcher in self.watchers:
            watcher(obj, False)
        return obj

    def patch(self, obj, patch):
        """A merge patch on the latest version. One that changes nothing is not written."""
        latest = self.stored[key_of(obj)]
        return latest if (merged := _merged(latest, patch)) == latest else self.save(merged)

    def remove(self, obj):
        self.version += 1
        gone = self.stored.pop(key := key_of(obj))
        del self._listed[key[:2]][key], self._listed[key[0], None][key]
        for watcher in self.watchers:
            watcher(gone, True)

    def terminate(self, pod):
        """Deletes a pod with its grace period. One without a node goes at once."""
        if not pod["spec"].get("nodeName"):
            self.remove(pod)
        elif "deletionTimestamp" not in pod["metadata"]:
            self.patch(pod, {"metadata": {"deletionTimestamp": self.timestamp}})

    def evict(self, pod, *, dry_run=False):
        budgets = self.all("PodDisruptionBudget", pod["metadata"]["namespace"])
        budgets = [each for each in budgets if selects(each["spec"]["selector"], pod) and is_ready(pod)]
        if len(budgets) > 1:
            raise ApiError("evict", status=500, message="This pod has more than one PodDisruptionBudget")
        if budgets and self.disruptions_allowed(budgets[0]) <= 0:
            raise ApiError("evict", status=429, causes=("DisruptionBudget",))
        if not dry_run:
            self.terminate(pod)

    def disruptions_allowed(self, budget):
        return self.budget_status(budget)["disruptionsAllowed"]

    def budget_status(self, budget):
        spec, namespace = budget["spec"], budget["metadata"]["namespace"]
        healthy = sum(is_ready(pod) and selects(spec["selector"], pod) for pod in self.all("Pod", namespace))
        owners = self.all("Deployment", namespace)
        expected = sum(
            it["spec"]["replicas"] for it in owners if selects(spec["selector"], it["spec"]["template"])
        )
        desired = expected - spec["maxUnavailable"] if "maxUnavailable" in spec else spec["minAvailable"]
        desired = expected if desired == "100%" else desired
        return {
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "disruptionsAllowed": max(0, healthy - desired),
        }

    @contextmanager
    def fault(self, when, effect, *, after=False):
        self._faults.append(fault := Fault(when, effect, after))
        try:
            yield fault
        finally:
            self._faults.remove(fault)

    # As the product uses it, in place of a Transport

    def send(self, request, *, timeout):
        self.requests.append(request)
        self._strike(request, after=False)
        reply = self._serve(request)
        self._strike(request, after=True)
        return reply if isinstance(reply, Reply) else Reply(json.dumps(reply).encode(), ())

    def _strike(self, request, *, after):
        for fault in list(self._faults):
            if fault.after == after and fault.when(request):
                fault.hits.append(request)
                fault.effect(request)

    def _all(self, resource, namespace):
        return list(self._listed[resource, namespace].values())

    def _serve(self, request):
        parts = [unquote(part) for part in request.path.split("/")][
            3 if request.path.startswith("/api/") else 4 :
        ]
        if not parts:
            return self._discovery(request)
        namespace = ""
        if parts[0] == "namespaces" and len(parts) > 2:
            namespace, parts = parts[1], parts[2:]
        resource, name, subresource = (*parts, "", "")[:3]
        body = json.loads(request.body) if request.body else {}
        if request.method == "GET" and not name:
            items = [each for each in self._all(resource, namespace or None) if _listed(each, request.query)]
            return {"metadata": {"resourceVersion": str(self.version)}, "items": items}
        found = self.stored.get((resource, namespace, name))
        if not name or (not found and "apply" in request.content_type):
            return self.create(_merged(body, {"metadata": {"namespace": namespace}}))
        if not found:
            raise ApiError(str(request), status=404)
        if subresource == "eviction":
            return self._eviction(found, body, dry_run=bool(request.query.get("dryRun")))
        if request.method == "DELETE":
            return self._delete(found, body)
        return found if request.method == "GET" else self._write(request, found, body)

    def _discovery(self, request):
        if not (resource := self.custom.get(request.path.removeprefix("/apis/"))):
            raise ApiError(str(request), status=404)
        return {"resources": [{"name": resource}]}

    def _delete(self, found, options):
        if not options.get("preconditions", {}).items() <= found["metadata"].items():
            raise ApiError("delete", status=409)
        self.remove(found)
        return found

    def _write(self, request, found, body):
        if isinstance(body, list):
            try:
                new = jsonpatch.apply_patch(found, body)
            except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
                raise ApiError(str(request), status=422, message=str(error)) from None
        else:
            new = body if request.method == "PUT" else _merged(found, body)
        if new["metadata"]["resourceVersion"] != found["metadata"]["resourceVersion"]:
            raise ApiError(str(request), status=409)
        return new if request.query.get("dryRun") else self.save(new)

    def _eviction(self, pod, body, *, dry_run):
        if not body["deleteOptions"].get("preconditions", {}).items() <= pod["metadata"].items():
            raise ApiError("evict", status=409)
        reached = dry_run and self.webhook_reached(pod["metadata"]["namespace"])
        warnings = (names.PROBE_ANSWER,) if reached else ()
        try:
            self.evict(pod, dry_run=dry_run)
        except ApiError as error:
            error.warnings = warnings
            raise
        if not dry_run:
            (self.withdrawn if self._is_stood_in_for(pod) else self.evicted).append(pod)
        return Reply(b"{}", warnings)

    def _is_stood_in_for(self, pod):
        others = self.all("Pod", pod["metadata"]["namespace"])
        return not is_out(pod) and any(
            is_out(it) and "deletionTimestamp" not in it["metadata"] for it in others
        )


def _listed(obj, query):
    labels = dict(each.split("=") for each in query.get("labelSelector", "").split(",") if "=" in each)
    fields = dict(each.split("=") for each in query.get("fieldSelector", "").split(",") if "=" in each)
    actual = {
        "metadata.name": obj["metadata"]["name"],
        "spec.nodeName": obj.get("spec", {}).get("nodeName"),
        "involvedObject.uid": obj.get("involvedObject", {}).get("uid"),
    }
    return selects({"matchLabels": labels}, obj) and all(
        fields.get(key, it) == it for key, it in actual.items()
    )


def _merged(old, patch):
    if not isinstance(patch, dict):
        return patch
    old = old if isinstance(old, dict) else {}
    new = old | {key: _merged(old.get(key), value) for key, value in patch.items()}
    return {key: value for key, value in new.items() if value is not None}
