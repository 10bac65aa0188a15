"""Stand-ins for the ReplicaSet controller, the scheduler and the kubelet. Admission is the product's own."""

import copy
import itertools
import json
import math
from collections import Counter
from contextlib import suppress
from datetime import datetime

import jsonpatch

from podspread.policies import Snapshot, names
from podspread.policies.errors import InputError
from podspread.policies.model.decoding.decode import read_pod
from podspread.policies.moves.ledger import Ledger
from podspread.policies.mutation.admit import admit, read_candidate
from podspread.policies.mutation.changes import Facts
from podspread.webhook.admission.evictions import RecentEvictions
from podspread.webhook.admission.review import Request
from podspread.webhook.admission.steering import OpenMoves
from podspread.webhook.cluster.errors import ApiError
from tests.policies.scenes import LONG_AGO, NOW, ago, reference
from tests.sandbox import objects
from tests.webhook.reconciler.fake_api import FakeApi, is_ready, selects

HOME = "podspread"
QUOTA_FULL = "exceeded quota: team, requested: pods=1, used: pods=4, limited: pods=4"


def controller_of(obj):
    return next(iter(obj["metadata"].get("ownerReferences", [])), {})


def is_live(pod):
    return "deletionTimestamp" not in pod["metadata"]


def seconds(timestamp):
    return datetime.fromisoformat(timestamp).timestamp()


class FakeCluster(FakeApi):
    """Its scheduler is as unhelpful as can be: a pod that is not steered goes to the first node that fits."""

    def __init__(self, scene, config):
        super().__init__(NOW)
        self.config = config
        self.ready_after = {}  # By namespace. A second by default.
        self.quota_full = set()  # The namespaces in which no pod can be created.
        self.ignores_preferences = False
        self.lease_is_fresh = True  # As the webhook sees it.
        self.fewest_ready, self.most_live = {}, {}  # By namespace and app.
        self._open_moves, self._bound_at, self._names = OpenMoves(), {}, itertools.count()
        self._scheduled_at = None
        self.recent_evictions = RecentEvictions(lambda: self.now)
        for each in (objects.namespace(HOME), _webhook_pod(), *scene.objects):
            self.create(each | {"metadata": {"creationTimestamp": ago(LONG_AGO)} | each["metadata"]})
        for pod in self.all("Pod"):
            owner = self.get("ReplicaSet", controller_of(pod).get("name"), pod["metadata"]["namespace"])
            if owner:
                self.patch(pod, {"metadata": {"ownerReferences": _reference(owner)}})
        self.tick()
        self._count()
        self.watchers.append(lambda obj, deleted: obj["kind"] == "Pod" and self._count())

    @property
    def ledger(self):
        stored = self.get("ConfigMap", "podspread-state", HOME) or {}
        return Ledger.loads(stored.get("data", {}).get("state.json", ""))

    def pods(self, app="web", namespace="shop"):
        return [pod for pod in self.all("Pod", namespace) if pod["metadata"]["labels"].get("app") == app]

    def by_node(self, app="web", namespace="shop"):
        return Counter(pod["spec"].get("nodeName", "") for pod in self.pods(app, namespace) if is_live(pod))

    def events(self, reason):
        return [each for each in self.all("Event") if each["reason"] == reason]

    def annotate(self, obj, annotations):
        self.patch(obj, {"metadata": {"annotations": annotations}})

    def pause(self, namespace=HOME, paused=True):
        self.annotate(self.get("Namespace", namespace), {names.PAUSED: "true" if paused else None})

    def set_ready(self, obj, ready):
        condition = {"type": "Ready", "status": str(ready), "lastTransitionTime": self.timestamp}
        self.patch(obj, {"status": {"conditions": [condition]}})

    def cordon(self, node):
        self.patch(self.get("Node", node), {"spec": {"unschedulable": True}})

    def evict(self, pod, *, dry_run=False):
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        self.recent_evictions.note(
            Request("uid", sub_resource="eviction", namespace=namespace, name=name, dry_run=dry_run)
        )
        super().evict(pod, dry_run=dry_run)

    def drain(self, node):
        """Tries once to evict each of the node's pods. Returns whether it has none left."""
        pods = [pod for pod in self.all("Pod") if pod["spec"].get("nodeName") == node]
        for pod in filter(is_live, pods):
            with suppress(ApiError):
                self.evict(pod)
        return not pods

    def scale(self, replicas, name="web", namespace="shop"):
        for owner in (
            self.get("Deployment", name, namespace),
            self.get("ReplicaSet", f"{name}-h1", namespace),
        ):
            generation = owner["metadata"].get("generation", 0) + 1
            changes = {"metadata": {"generation": generation}, "status": {"observedGeneration": generation}}
            self.patch(owner, changes | {"spec": {"replicas": replicas}})

    def tick(self):
        """Every controller acts once on the cluster as it is now."""
        for owner in self.all("ReplicaSet"):
            self._sync_replica_set(owner)
        if self._scheduled_at != self.version:
            for pod in self.all("Pod"):
                if not (pod["spec"].get("nodeName") or pod["spec"].get("schedulingGates")):
                    self._schedule(pod)
            self._scheduled_at = self.version
        for pod in self.all("Pod"):
            self._run(pod)
        for budget in self.all("PodDisruptionBudget"):
            self.patch(budget, {"status": self.budget_status(budget)})

    def _sync_replica_set(self, owner):
        name, namespace = owner["metadata"]["name"], owner["metadata"]["namespace"]
        own = [
            pod
            for pod in self.all("Pod", namespace)
            if controller_of(pod).get("name") == name and is_live(pod)
        ]
        assert all(
            selects({"matchLabels": owner["spec"]["template"]["metadata"]["labels"]}, it) for it in own
        )
        for pod in sorted(own, key=lambda pod: _deletion_order(pod, own))[
            : max(0, len(own) - owner["spec"]["replicas"])
        ]:
            self.terminate(pod)
        failing = namespace in self.quota_full and len(own) < owner["spec"]["replicas"]
        failure = (
            [{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": QUOTA_FULL}]
            if failing
            else None
        )
        self.patch(owner, {"status": {"conditions": failure}})
        for _ in range(0 if namespace in self.quota_full else owner["spec"]["replicas"] - len(own)):
            pod = {"apiVersion": "v1", "kind": "Pod"} | copy.deepcopy(owner["spec"]["template"])
            pod["metadata"] |= {"name": f"{name}-new{next(self._names)}", "namespace": namespace}
            pod["metadata"]["ownerReferences"] = _reference(owner)
            self.create(self._admitted(pod) | {"status": {"phase": "Pending"}})

    def _admitted(self, pod):
        namespace = pod["metadata"]["namespace"]
        if not self.webhook_reached(namespace):
            return pod
        try:
            self._open_moves.update(self.ledger)
        except InputError:
            self._open_moves.update(None)
        candidate = read_candidate(json.dumps(pod).encode())
        move = self._open_moves.claim(candidate.pod, now=self.now)
        mutation = admit(
            candidate,
            self.config,
            namespace_policy=self.get("Namespace", namespace)["metadata"]["labels"].get(names.POLICY),
            facts=Facts(None, lambda *_: None, gates_lifted=self.lease_is_fresh),
            steering=move and move.steering,
        )
        return jsonpatch.apply_patch(pod, mutation.patch)

    def _schedule(self, pod):
        snapshot = Snapshot.from_objects([*self.all("Node"), *self.all("Pod")])
        if not (nodes := snapshot.feasible_nodes(pod)):
            condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
            self.patch(pod, {"status": {"conditions": [condition]}})
            return
        scores = Counter()
        for each in (
            () if self.ignores_preferences else read_pod(json.dumps(pod).encode()).spec.node_preferences
        ):
            scores.update({node.name: each.weight for node in snapshot.nodes.matching([each.preference])})
        self.patch(
            pod, {"spec": {"nodeName": max(nodes, key=scores.__getitem__)}, "status": {"conditions": []}}
        )
        self._bound_at[pod["metadata"]["uid"]] = self.now

    def _run(self, pod):
        metadata = pod["metadata"]
        if not is_live(pod):
            if self.now >= seconds(metadata["deletionTimestamp"]) + pod["spec"].get(
                "terminationGracePeriodSeconds", 1
            ):
                self.remove(pod)
        elif self.now >= self._bound_at.get(metadata["uid"], math.inf) + self.ready_after.get(
            metadata["namespace"], 1
        ):
            del self._bound_at[metadata["uid"]]
            self.patch(pod, {"status": {"phase": "Running"}})
            self.set_ready(pod, True)

    def _count(self):
        ready, live = Counter(), Counter()
        for pod in self.all("Pod"):
            key = pod["metadata"]["namespace"], pod["metadata"]["labels"].get("app")
            ready[key] += is_ready(pod)
            live[key] += is_live(pod)
        for key in {*ready, *self.fewest_ready}:
            self.fewest_ready[key] = min(ready[key], self.fewest_ready.get(key, math.inf))
            self.most_live[key] = max(live[key], self.most_live.get(key, 0))


def _reference(owner):
    return [reference(owner)[0] | {"uid": owner["metadata"]["uid"], "blockOwnerDeletion": True}]


def _deletion_order(pod, siblings):
    """As the ReplicaSet controller chooses."""
    node = pod["spec"].get("nodeName")
    cost = int(pod["metadata"].get("annotations", {}).get(names.DELETION_COST, 0))
    together = sum(each["spec"].get("nodeName") == node for each in siblings)
    return bool(node), is_ready(pod), cost, -together, -seconds(pod["metadata"]["creationTimestamp"])


def _webhook_pod():
    labels = {"podspread.dev/installation": "podspread", "app.kubernetes.io/component": "webhook"}
    pod = objects.pod("webhook", HOME, labels=labels, nodeName="elsewhere")
    pod["spec"]["containers"][0]["ports"] = [{"name": "metrics", "containerPort": 8080}]
    return pod | {"status": {"podIP": "127.0.0.9", "conditions": [objects.condition("Ready", True)]}}
