"""A settled cluster as a list of objects, for the pure planner."""

import copy
import json
from datetime import UTC, datetime

from podspread import policies
from podspread.policies.planner import make_plan
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC).timestamp()  # A Monday.
LONG_AGO = 7 * 24 * 3600
TIGHT = {"zone": {"topologyKey": ZONE}, "host": {"topologyKey": HOSTNAME}}


def ago(seconds) -> str:
    return datetime.fromtimestamp(NOW - seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def ready(holds=True, since=LONG_AGO) -> list[dict]:
    return [{"type": "Ready", "status": str(holds), "lastTransitionTime": ago(since)}]


def config(top=None, **policy):
    """Zone and host with no extra skew, as policy `default`. It evicts first, unless told otherwise."""
    policy["rebalance"] = {"method": "evict"} | policy.get("rebalance", {})
    return policies.load_config(
        json.dumps({"policies": {"default": {"spread": TIGHT} | policy}} | (top or {}))
    )


def reference(owner: dict) -> list[dict]:
    named = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": owner["metadata"]["name"]}
    return [named | {"controller": True}]


class Scene:
    def __init__(self, *nodes: str):
        self.objects = [objects.namespace("shop", policy="default")]
        for name in nodes:
            self.node(name)

    def add(self, made: dict) -> dict:
        self.objects.append(made)
        return made

    def find(self, kind: str, name: str) -> dict:
        return next(it for it in self.objects if (it["kind"], it["metadata"]["name"]) == (kind, name))

    def pods(self, app: str) -> list[dict]:
        return [
            it for it in self.objects if it["kind"] == "Pod" and it["metadata"]["labels"].get("app") == app
        ]

    def node(self, name: str, **options) -> dict:
        node = objects.node(name, **options)
        node["metadata"]["creationTimestamp"] = ago(LONG_AGO)
        node["status"]["conditions"] = ready()
        return self.add(node)

    def cordon(self, name: str, *, since: float, dated_by=("taint",)) -> dict:
        node, taint = self.find("Node", name), objects.taint("node.kubernetes.io/unschedulable")
        node["spec"]["unschedulable"] = True
        node["spec"]["taints"].append(taint | ({"timeAdded": ago(since)} if "taint" in dated_by else {}))
        if "manager" in dated_by:
            node["metadata"]["managedFields"] = [
                {"manager": "old", "time": ago(LONG_AGO), "fieldsV1": {"f:spec": {"f:podCIDR": {}}}},
                {"manager": "kubectl", "time": ago(since), "fieldsV1": {"f:spec": {"f:unschedulable": {}}}},
                {"manager": "kubelet", "time": ago(0), "fieldsV1": {"f:status": {}}},
            ]
        return node

    def pod(self, name: str, node: str, namespace="shop", **options) -> dict:
        return self._run(objects.template(name, **options), name, namespace, node, [])

    def deployment(self, name: str, placed: dict[str, int], namespace="shop", **options) -> dict:
        made = self.add(objects.deployment(name, namespace, replicas=sum(placed.values()), **options))
        made["spec"]["strategy"] = {"type": "RollingUpdate"}
        self.revision(made, "h1", placed)
        return made

    def revision(self, owner: dict, suffix: str, placed: dict[str, int]) -> dict:
        revision = copy.deepcopy(owner) | {"apiVersion": "apps/v1", "kind": "ReplicaSet"}
        name = f"{owner['metadata']['name']}-{suffix}"
        revision["metadata"] |= {"name": name, "ownerReferences": reference(owner)}
        revision["spec"]["replicas"] = sum(placed.values())
        revision["spec"]["template"]["metadata"]["labels"]["pod-template-hash"] = suffix
        revision["spec"]["selector"]["matchLabels"]["pod-template-hash"] = suffix
        return self.controller(revision, placed)

    def stateful_set(self, name: str, placed: dict[str, int], **options) -> dict:
        made = objects.stateful_set(name, "shop", replicas=sum(placed.values()), **options)
        return self.controller(made, placed)

    def controller(self, owner: dict, placed: dict[str, int]) -> dict:
        name, namespace = owner["metadata"]["name"], owner["metadata"]["namespace"]
        for ordinal, node in enumerate(node for node, count in placed.items() for _ in range(count)):
            self._run(owner["spec"]["template"], f"{name}-{ordinal}", namespace, node, reference(owner))
        return self.add(owner)

    def budget(self, name: str, app: str, allowed: int) -> dict:
        return self.add(objects.budget(name, "shop", app=app) | {"status": {"disruptionsAllowed": allowed}})

    def snapshot(self):
        return policies.Snapshot.from_objects(self.objects)

    def plan(self, configuration=None, **options) -> dict[str, dict]:
        """By the workloads' names."""
        plan = make_plan(self.snapshot(), configuration or config(), now=NOW, **options).to_dict()
        assert not [each for each in plan["workloads"] if "failed with" in messages(each)]
        self.warnings = plan["warnings"]
        return {each["name"]: each for each in plan["workloads"]}

    def _run(self, template: dict, name: str, namespace: str, node: str, owners: list[dict]) -> dict:
        pod = {"apiVersion": "v1", "kind": "Pod"} | copy.deepcopy(template)
        pod["metadata"] |= {"name": name, "namespace": namespace, "uid": name, "ownerReferences": owners}
        pod["spec"]["nodeName"] = node
        pod["status"] = {"phase": "Running", "conditions": ready()} if node else {"phase": "Pending"}
        return self.add(pod)


def reasons(workload: dict) -> list[str]:
    return sorted(block["reason"] for block in workload["blocked"])


def planned(workload: dict, key=ZONE) -> dict[str, int]:
    return next(each["planned"] for each in workload["spread"] if each["topologyKey"] == key)


def messages(workload: dict) -> str:
    return "; ".join(block["message"] for block in workload["blocked"])
