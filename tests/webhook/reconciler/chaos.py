"""Seeded trouble for a reconciler that surges, with the promises that must hold throughout.

To try more seeds than the tests do: `python -m tests.webhook.reconciler.chaos 0 500 2>/dev/null`.
"""

import json
import math
import sys
from collections import Counter
from contextlib import suppress
from random import Random

from podspread.policies import names
from podspread.webhook.cluster.errors import ApiError, ClusterError
from tests.policies.scenes import TIGHT, Scene, config, ready
from tests.sandbox import objects
from tests.sandbox.objects import ZONE
from tests.webhook.reconciler.fake_api import is_ready, status
from tests.webhook.reconciler.fake_cluster import HOME, controller_of, is_live
from tests.webhook.reconciler.surging import check_tidy, leaving
from tests.webhook.reconciler.world import HOUR, MINUTE, World, crash, is_eviction

_SPREAD = TIGHT | {"zone": {"topologyKey": ZONE, "domains": ["a", "b", "c"]}}
_SURGE = {"method": "surgeOnly", "settle": "5s", "moveTimeout": "1m", "roomTimeout": "2m"}
_EVERYTHING = config(spread=_SPREAD, rebalance=_SURGE | {"requestRoom": True, "evacuate": True})
_CONFIGS = (
    _EVERYTHING,
    config(spread=_SPREAD, rebalance=_SURGE | {"requestRoom": True, "manageDeletionCost": True}),
    config(spread=_SPREAD, rebalance=_SURGE),
    config(spread=_SPREAD, mode="mutate"),
    config(spread=_SPREAD, mode="observe"),
)
_TIME_TO_UNDO = 30  # Seconds in which nothing hinders the reconciler.
_TROUBLES = []


def trouble(function):
    _TROUBLES.append(function)
    return function


def lose_the_connection(request):
    raise ClusterError("connection reset")


def is_pinned_without_node(pod):
    applied = pod["metadata"].get("annotations", {}).get(names.APPLIED, "")
    return '"pinned":true' in applied and not pod["spec"].get("nodeName")


class Chaos:
    """One Deployment, and trouble that strikes between the reconciler's turns and between its requests."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        scene = Scene()
        for name in ["a1", *random.sample(["a2", "b1", "b2", "c1"], random.randint(0, 4))]:
            scene.node(name, cpu=4)
            scene.pod(f"filler-{name}", name, cpu=0 if name == "a1" else random.choice([0, 3, 4]))
        scene.deployment("web", {"a1": random.randint(1, 5)})
        if budget := random.choice([None, {"maxUnavailable": 0}, {"maxUnavailable": 1}]):
            scene.add(objects.budget("web", "shop", **budget))
        self.world = World(scene, _EVERYTHING)
        self.cluster = self.world.cluster
        self.cluster.scale(self.deployment["spec"]["replicas"])  # This gives the owners a generation.
        self._start_up_takes = self.cluster.ready_after["shop"] = random.choice([1, 5])
        self._later = []  # Pairs of a time and what happens then.
        self._faults = {}  # By the number of the request, and whether it has taken effect.
        self._api_fails, self._hindered_until = None, 0
        self._draining, self._bought, self._autoscales = set(), set(), random.random() < 0.7
        self._wrong_since, self._spare_when_listed, self._took_down = {}, 0, None

    @property
    def deployment(self):
        return self.cluster.get("Deployment", "web", "shop")

    def run(self):
        cluster = self.cluster
        with (
            cluster.fault(lambda request: True, self._before_request),
            cluster.fault(lambda request: True, self._after_request, after=True),
        ):
            for _ in range(12):
                self._pass(30, or_until=lambda: leaving(self.world))
                self.random.choice(_TROUBLES)(self)
                self._pass(self.random.choice([0, 0.25, 0.5, 1, 3, 10, 40]))
            self._faults.clear()
            self._pass(max((at for at, _ in self._later), default=cluster.now) - cluster.now + 1)
            self._check_the_end()

    def _pass(self, seconds, *, or_until=lambda: False):
        def done():
            self._meanwhile()
            return self.cluster.now >= end or or_until()

        end = self.cluster.now + seconds
        self.world.run(seconds + MINUTE, until=done)

    def _meanwhile(self):
        due = [each for each in self._later if each[0] <= self.cluster.now]
        self._later = [each for each in self._later if each not in due]
        for _, action in due:
            action()
        self._roll()
        self._drain()
        self._autoscale()
        self._check_pods()

    # The promises

    def _check_pods(self):
        cluster = self.cluster
        out = [pod for pod in leaving(self.world) if is_live(pod)]
        moving = {move.uid for move in cluster.ledger.moves.values() if cluster.now <= move.deadline}
        wrong = {
            "a pod is out of its ReplicaSet with no move": any(
                it["metadata"]["uid"] not in moving for it in out
            ),
            "a pod is pinned while no old pod serves for it": (
                sum(map(is_pinned_without_node, cluster.pods())) > sum(map(is_ready, out))
            ),
            "two pods are out of their ReplicaSet": len(out) > 1,
        }
        self._wrong_since = {it: self._wrong_since.get(it, cluster.now) for it in wrong if wrong[it]}
        for what, since in self._wrong_since.items():
            assert cluster.now < max(since, self._hindered_until) + _TIME_TO_UNDO, what

    def _check_eviction(self, request):
        """Nobody can know what has changed since the reconciler last listed the pods."""
        pod = self.cluster.get("Pod", request.path.split("/")[-2], "shop")
        if pod and is_ready(pod) and max(self._spare(), self._spare_when_listed) < 1:
            self._took_down = pod["metadata"]["name"]

    def _spare(self):
        return sum(map(is_ready, self.cluster.pods())) - self.deployment["spec"]["replicas"]

    def _check_the_end(self):
        """Left in peace, the moves stop. Then nothing of them remains."""
        cluster = self.cluster
        cluster.create(self._node("a9", cpu=16))
        self.world.restart(_CONFIGS[2])
        self._pass(10 * MINUTE)
        evictions = self.world.evictions()
        self.world.run(25 * HOUR)
        assert not self._took_down, f"evicting pod {self._took_down} took a replica down"
        assert self.world.evictions() - evictions <= self.deployment["spec"]["replicas"], "the moves go on"
        check_tidy(self.world, fewest_ready=cluster.fewest_ready["shop", "web"])
        assert cluster.events("MoveFailed") == []

    # Faults of the API server and the reconciler

    def _before_request(self, request):
        self._faults.pop((len(self.cluster.requests), False), lambda request: None)(request)
        if self._api_fails and self._api_fails(request):
            raise ApiError(str(request), status=503)
        if is_eviction(request):
            self._check_eviction(request)
        elif request.path.endswith("/shop/pods"):
            self._spare_when_listed = self._spare()

    def _after_request(self, request):
        self._faults.pop((len(self.cluster.requests), True), lambda request: None)(request)

    def _at_some_request(self, effect):
        number = len(self.cluster.requests) + self.random.randint(1, 25)
        self._faults[number, self.random.random() < 0.5] = effect

    def _for_a_while(self, undo, *, hinders=False):
        until = self.cluster.now + self.random.choice([2, 20, 100])
        self._later.append((until, undo))
        self._hindered_until = max(self._hindered_until, until if hinders else 0)

    @trouble
    def crash_at_a_request(self):
        self._at_some_request(crash)

    @trouble
    def fail_one_request(self):
        self._at_some_request(
            self.random.choice([lose_the_connection, status(500), status(409), status(403)])
        )

    @trouble
    def change_the_cluster_between_two_requests(self):
        change = self.random.choice([Chaos.scale, Chaos.roll_out, Chaos.kill_a_pod, Chaos.cordon])
        self._at_some_request(lambda request: (change(self), self.cluster.tick()))

    @trouble
    def fail_many_requests(self):
        path, method = self.random.choice([("", ""), ("configmaps", ""), ("", "PATCH"), ("eviction", "")])
        self._api_fails = lambda request: path in request.path and method in request.method
        self._for_a_while(lambda: setattr(self, "_api_fails", None), hinders=True)

    @trouble
    def stall_the_watches(self):
        (process := self.world.process).stall_watches()
        self._for_a_while(lambda: (process.stall_watches(), process.resume_watches()), hinders=True)

    @trouble
    def lose_the_leader(self):
        self.world.process.leading = False
        self._for_a_while(self.world.restart, hinders=True)

    @trouble
    def upgrade(self):
        self.world.restart(self.random.choice([_EVERYTHING, *_CONFIGS]))

    @trouble
    def delete_the_ledger(self):
        if ledger := self.cluster.get("ConfigMap", "podspread-state", HOME):
            self.cluster.remove(ledger)

    @trouble
    def pause(self):
        self.cluster.pause(namespace := self.random.choice([HOME, "shop"]))
        self._for_a_while(lambda: self.cluster.pause(namespace, False))

    # Changes to the workload

    @trouble
    def scale(self):
        self._edit(self.deployment, replicas=self.random.randint(0, 6))
        self._roll()

    @trouble
    def roll_out(self):
        number = len(self._revisions())
        new = json.loads(json.dumps(self._revisions()[-1]).replace(f'h{number}"', f'h{number + 1}"'))
        del new["metadata"]["uid"]
        self._edit(self.cluster.create(new), replicas=0)
        self._edit(self.deployment, revision=number + 1)

    @trouble
    def kill_a_pod(self):
        if pods := self.cluster.pods():
            self.random.choice([self.cluster.remove, self.cluster.terminate])(self.random.choice(pods))

    @trouble
    def fail_a_readiness_probe(self):
        def recover():
            if self.cluster.get("Pod", pod["metadata"]["name"], "shop"):
                self.cluster.set_ready(pod, True)

        if pods := list(filter(is_ready, self.cluster.pods())):
            self.cluster.set_ready(pod := self.random.choice(pods), False)
            self._for_a_while(recover)

    @trouble
    def keep_new_pods_unready(self):
        self.cluster.ready_after["shop"] = self.random.choice([15, math.inf])
        self._for_a_while(lambda: self.cluster.ready_after.update(shop=self._start_up_takes))

    @trouble
    def fill_the_quota(self):
        self.cluster.quota_full.add("shop")
        self._for_a_while(self.cluster.quota_full.clear)

    @trouble
    def ignore_steering(self):
        self.cluster.ignores_preferences = True
        self._for_a_while(lambda: setattr(self.cluster, "ignores_preferences", False))

    def _revisions(self):
        return self.cluster.all("ReplicaSet")

    def _edit(self, owner, **spec):
        if not spec.items() <= owner["spec"].items():
            generation = owner["metadata"]["generation"] + 1
            changes = {"metadata": {"generation": generation}, "status": {"observedGeneration": generation}}
            self.cluster.patch(owner, changes | {"spec": spec})

    def _roll(self):
        """The Deployment controller, with a maxSurge of 1 and a maxUnavailable of 0."""
        *older, newest = self._revisions()
        wanted, old = self.deployment["spec"]["replicas"], sum(it["spec"]["replicas"] for it in older)
        self._edit(newest, replicas=max(0, min(wanted, wanted + 1 - old)))
        name = newest["metadata"]["name"]
        available = sum(is_ready(it) and controller_of(it)["name"] == name for it in self.cluster.pods())
        if old and old + available > wanted:
            oldest = next(it for it in older if it["spec"]["replicas"])
            self._edit(oldest, replicas=oldest["spec"]["replicas"] - 1)

    # Changes to the nodes

    @trouble
    def cordon(self, *, drain=False):
        def uncordon():
            self._draining.discard(name)
            if node := self.cluster.get("Node", name):
                self.cluster.patch(node, {"spec": {"unschedulable": None}})

        name = self.random.choice(self.cluster.all("Node"))["metadata"]["name"]
        self.cluster.cordon(name)
        self._draining |= {name} if drain else set()
        self._for_a_while(uncordon)

    @trouble
    def drain(self):
        self.cordon(drain=True)

    @trouble
    def remove_a_node(self):
        if nodes := self.cluster.all("Node")[1:]:
            self.cluster.remove(node := self.random.choice(nodes))
            for pod in self.cluster.pods():
                if pod["spec"].get("nodeName") == node["metadata"]["name"]:
                    self.cluster.remove(pod)

    def _drain(self):
        for pod in self.cluster.pods():
            if pod["spec"].get("nodeName") in self._draining:
                with suppress(ApiError):
                    self.cluster.evict(pod)

    def _autoscale(self):
        """There are node groups in zones a and b, but none in c."""
        for pod in filter(is_pinned_without_node, self.cluster.pods() if self._autoscales else ()):
            zones = json.dumps(objects.required_node_terms(pod))
            if (uid := pod["metadata"]["uid"]) not in self._bought and '["c"]' not in zones:
                self._bought.add(uid)
                name = ("b1" if '["b"]' in zones else "a1") + str(len(self._bought))
                self._for_a_while(lambda name=name: self.cluster.create(self._node(name, cpu=1)))

    def _node(self, name, **options):
        node = objects.node(name, **options)
        node["status"]["conditions"] = ready()
        return node


if __name__ == "__main__":
    events = Counter()
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        chaos = Chaos(seed)
        try:
            chaos.run()
        except AssertionError as error:
            print(f"seed {seed}: {error!r}")
        events.update(each["reason"] for each in chaos.cluster.all("Event"))
    print(dict(events))
