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
from tests.webhook.reconciler.fake_api import is_out, is_ready, selects, status
from tests.webhook.reconciler.fake_cluster import HOME, controller_of, is_live
from tests.webhook.reconciler.surging import check_tidy, is_detach, leaving
from tests.webhook.reconciler.world import HOUR, MINUTE, World, crash, is_eviction

_SPREAD = TIGHT | {"zone": {"topologyKey": ZONE, "domains": ["a", "b", "c"]}}
_TIMES = {"settle": "5s", "moveTimeout": "1m", "roomTimeout": "2m"}
_SPOT = {"karpenter.sh/capacity-type": "spot"}
_NOTICE = "cloud.google.com/impending-node-termination"
_TIME_TO_UNDO = 30  # Seconds in which nothing hinders the reconciler.
_TROUBLES = []


def trouble(function):
    _TROUBLES.append(function)
    return function


def configs(rebalance, spot, *, balance):
    """With every kind of move, with fewer, with plain moves only, and two with none."""
    top, policy = {"reconciler": {"zoneBalance": {"enabled": balance}}}, {"spread": _SPREAD, "spot": spot}
    return (
        config(top, **policy, rebalance=rebalance | {"requestRoom": True, "evacuate": True}),
        config(top, **policy, rebalance=rebalance | {"requestRoom": True, "manageDeletionCost": True}),
        config(top, **policy, rebalance=rebalance),
        config(spread=_SPREAD, mode="mutate"),
        config(spread=_SPREAD, mode="observe"),
    )


def stacked_on_a1(random):
    scene = Scene()
    for name in ["a1", *random.sample(["a2", "b1", "b2", "c1"], random.randint(0, 4))]:
        scene.node(name, cpu=4, labels=_SPOT if name != "a1" and random.random() < 0.3 else {})
        scene.pod(f"filler-{name}", name, cpu=0 if name == "a1" else random.choice([0, 3, 4]))
    scene.deployment("web", {"a1": random.randint(1, 5)})
    return scene


def partly_on_spot(random):
    """Evenly spread, so that the other purposes get their turn. Pods that never move make zone a too full."""
    scene = Scene("a1")
    for name in ["a2", "a3", "b1", "b2", "b3", "c1", "c2", "c3"]:
        scene.node(name, cpu=4, labels={} if name[1] == "1" else _SPOT)
        scene.pod(f"filler-{name}", name, cpu=random.choice([0, 0, 0, 4]))
    evenly = [zone + kind for kind in random.choice(["12", "23"]) for zone in "abc"]
    scene.deployment("web", dict.fromkeys(evenly[: random.randint(1, 5)], 1))
    scene.add(objects.namespace("other", policy="default"))
    scene.deployment("fixed", {"a1": 12}, "other", cpu=0, annotations={names.DO_NOT_DISRUPT: "true"})
    return scene


def lose_the_connection(request):
    raise ClusterError("connection reset")


def has_failed(pod):
    return pod["status"].get("phase") == "Failed"


def is_pinned_without_node(pod):
    applied = pod["metadata"].get("annotations", {}).get(names.APPLIED, "")
    return '"pinned":true' in applied and not pod["spec"].get("nodeName")


class Chaos:
    """One Deployment, and trouble that strikes between the reconciler's turns and between its requests."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        uses_spot = seed % 2 == 1
        scene = partly_on_spot(random) if uses_spot else stacked_on_a1(random)
        self._floor = random.choice([0, 1, 2, "50%"]) if uses_spot else 0
        self._moves_back = uses_spot and random.random() < 0.6
        if budget := random.choice([None, {"maxUnavailable": 0}, {"maxUnavailable": 1}]):
            scene.add(objects.budget("web", "shop", **budget))
        # The default method would leave a workload alone whose budget allows nothing.
        self._configs = configs(
            _TIMES | {"method": "surgeOnly" if budget == {"maxUnavailable": 0} else "auto"},
            {"minOnDemand": self._floor, "moveBack": self._moves_back},
            balance=uses_spot and random.random() < 0.6,
        )
        self._budget_allows_one = budget == {"maxUnavailable": 1}
        self.world = World(scene, self._configs[0])
        self.cluster = self.world.cluster
        self.cluster.scale(self.deployment["spec"]["replicas"])  # This gives the owners a generation.
        self._start_up_takes = self.cluster.ready_after["shop"] = random.choice([1, 5])
        self._later = []  # Pairs of a time and what happens then.
        self._faults = {}  # By the number of the request, and whether it has taken effect.
        self._api_fails, self._hindered_until = None, 0
        self._draining, self._bought, self._autoscales = set(), set(), random.random() < 0.7
        self._denies = None  # Which requests a policy engine denies.
        self._cannot_surge_until, self._evicted_first = 0, False
        self._wrong_since, self._listed, self._harm = {}, (0, set()), []
        self.purposes = {}  # By the ids of the moves that were begun.
        self._before_surge = {}  # By the old pod's name, the pods that there were when it was taken out.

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
        out = [pod for pod in leaving(self.world) if is_live(pod) and not has_failed(pod)]
        moves = cluster.ledger.moves
        self.purposes |= {move.id: move.purpose for move in moves.values()}
        moving = {move.uid for move in moves.values() if cluster.now <= move.deadline}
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
        if not (pod and is_ready(pod)):
            return
        name, (spare, off_spot) = pod["metadata"]["name"], self._listed
        if max(self._spare(), spare) < 1 and not self._is_extra(pod):
            self._evicted_first = True
            if not (self._budget_allows_one and self.cluster.now < self._cannot_surge_until):
                self._harm.append(f"evicting pod {name} took a replica down")
        is_moved = is_out(pod) and any(move.pod == name for move in self.cluster.ledger.moves.values())
        if (
            is_moved
            and name in self._off_spot()
            and (self._off_spot() | off_spot) <= self._before_surge[name]
            and not (self._moves_back and max(len(self._off_spot()), len(off_spot)) > self._minimum())
        ):
            self._harm.append(f"pod {name} was needed off spot, and its replacement is not")

    def _is_extra(self, pod):
        """A replacement beside its old pod, in a ReplicaSet that a rollout has scaled down."""
        owner = self.cluster.get("ReplicaSet", controller_of(pod)["name"], "shop")
        revision = pod["metadata"]["labels"]["pod-template-hash"]
        hashes = [it["metadata"]["labels"]["pod-template-hash"] for it in self.cluster.pods() if is_ready(it)]
        serving = hashes.count(revision) + hashes.count(f"{revision}-leaving")
        return bool(owner) and f"{revision}-leaving" in hashes and serving > owner["spec"]["replicas"]

    def _minimum(self):
        replicas = self.deployment["spec"]["replicas"]
        return math.ceil(replicas / 2) if self._floor == "50%" else min(self._floor, replicas)

    def _off_spot(self):
        nodes = self.cluster.all("Node")
        safe = {it["metadata"]["name"] for it in nodes if not selects({"matchLabels": _SPOT}, it)}
        ready = filter(is_ready, self.cluster.pods())
        return {pod["metadata"]["name"] for pod in ready if pod["spec"]["nodeName"] in safe}

    def _spare(self):
        return sum(map(is_ready, self.cluster.pods())) - self.deployment["spec"]["replicas"]

    def _check_the_end(self):
        """Left in peace, the moves stop. Then nothing of them remains."""
        cluster = self.cluster
        cluster.create(self._node("a9", cpu=16))
        for name in (f"{zone}8{n}" for zone in "abc" for n in range(3) if self._floor):
            cluster.create(self._node(name, cpu=4))
        self.world.restart(self._configs[2])
        self._pass(10 * MINUTE)
        evictions = self.world.evictions()
        self.world.run(25 * HOUR)
        assert not self._harm, self._harm[0]
        assert self.world.evictions() - evictions <= self.deployment["spec"]["replicas"], "the moves go on"
        assert len(self._off_spot()) >= self._minimum(), "the floor is not met"
        self.world.restart(self._configs[3])  # Without the floor, which keeps deletion costs.
        self.world.run(MINUTE)
        check_tidy(self.world, fewest_ready=cluster.fewest_ready["shop", "web"])
        assert self._evicted_first or not cluster.events("MoveFailed")

    # Faults of the API server and the reconciler

    def _before_request(self, request):
        self._faults.pop((len(self.cluster.requests), False), lambda request: None)(request)
        if self._api_fails and self._api_fails(request):
            raise ApiError(str(request), status=503)
        if self._denies and self._denies(request):
            raise ApiError(str(request), status=403, message="admission webhook denied the request")
        if is_eviction(request):
            self._check_eviction(request)
        elif is_detach(request):
            pods = {pod["metadata"]["name"] for pod in self.cluster.pods()}
            self._before_surge[request.path.rpartition("/")[2]] = pods
        elif request.path.endswith("/shop/pods"):
            self._listed = self._spare(), self._off_spot()

    def _after_request(self, request):
        self._faults.pop((len(self.cluster.requests), True), lambda request: None)(request)

    def _at_some_request(self, effect):
        number = len(self.cluster.requests) + self.random.randint(1, 25)
        self._faults[number, self.random.random() < 0.5] = effect

    def _for_a_while(self, undo, *, hinders=False):
        until = self.cluster.now + self.random.choice([2, 20, 100])
        self._later.append((until, undo))
        self._hindered_until = max(self._hindered_until, until if hinders else 0)
        return until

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
        self.world.restart(self.random.choice([self._configs[0], *self._configs]))

    @trouble
    def delete_the_ledger(self):
        if ledger := self.cluster.get("ConfigMap", "podspread-state", HOME):
            self.cluster.remove(ledger)

    @trouble
    def pause(self):
        self.cluster.pause(namespace := self.random.choice([HOME, "shop"]))
        self._for_a_while(lambda: self.cluster.pause(namespace, False))

    # Other software

    @trouble
    def deny_changes_to_pods(self):
        self._denies = lambda request: request.method == "PATCH" and "/pods/" in request.path
        self._for_a_while(lambda: setattr(self, "_denies", None), hinders=True)

    @trouble
    def forbid_deletion_costs(self):
        self._denies = lambda request: names.OWN_DELETION_COST.encode() in (request.body or b"")
        self._for_a_while(lambda: setattr(self, "_denies", None))

    @trouble
    def annotate_the_deployment(self):
        def annotate():
            self._edit(self.deployment, synced=self.cluster.now)

        self._later += [(self.cluster.now + seconds, annotate) for seconds in range(0, 30, 3)]

    @trouble
    def select_by_the_hash(self):
        selector = self._revisions()[-1]["spec"]["template"]["metadata"]["labels"]
        service = self.cluster.create(
            objects.service(f"web{self.cluster.version}", "shop", selector=selector)
        )
        until = self._for_a_while(lambda: self.cluster.remove(service))
        self._cannot_surge_until = max(self._cannot_surge_until, until + 1, self._hindered_until + 1)

    @trouble
    def evict_a_sibling_again_and_again(self):
        def evict():
            if latest := self.cluster.get("Pod", pod["metadata"]["name"], "shop"):
                with suppress(ApiError):
                    self.cluster.evict(latest)

        if pods := [pod for pod in self.cluster.pods() if not is_out(pod)]:
            pod = self.random.choice(pods)
            self._later += [(self.cluster.now + turn / 4, evict) for turn in range(40)]

    # Changes to the workload

    @trouble
    def scale(self):
        self._edit(self.deployment, replicas=self.random.randint(0, 6))
        self._roll()

    @trouble
    def roll_out(self):
        number = int(self._revisions()[-1]["metadata"]["name"].removeprefix("web-h"))
        new = json.loads(json.dumps(self._revisions()[-1]).replace(f'h{number}"', f'h{number + 1}"'))
        del new["metadata"]["uid"]
        self._edit(self.cluster.create(new), replicas=0)
        self._edit(self.deployment, revision=number + 1)

    @trouble
    def keep_no_revision_history(self):
        self._edit(self.deployment, revisionHistoryLimit=0)
        self.roll_out()

    @trouble
    def fail_the_old_pod(self):
        """Once its move has ended, a failed pod is left to the pod garbage collector, as any other is."""

        def collect():
            if self.cluster.get("Pod", pod["metadata"]["name"], "shop"):
                self.cluster.remove(pod)

        if pod := next(iter(leaving(self.world)), None):
            self.cluster.patch(pod, {"status": {"phase": "Failed", "conditions": []}})
            self._for_a_while(collect)

    @trouble
    def crash_new_pods_just_after_they_turn_ready(self):
        def crash_new_pods():
            for pod in self.cluster.pods():
                if is_ready(pod) and pod["metadata"]["name"] not in spared:
                    self._turn_unready(pod)

        spared = {pod["metadata"]["name"] for pod in self.cluster.pods() if is_ready(pod)}
        self._later += [(self.cluster.now + seconds, crash_new_pods) for seconds in (3, 6, 9)]

    @trouble
    def keep_an_unready_sibling_from_disruption(self):
        def allow():
            if self.cluster.get("Pod", pod["metadata"]["name"], "shop"):
                self.cluster.annotate(pod, {names.DO_NOT_DISRUPT: None})

        if pods := [pod for pod in self.cluster.pods() if is_ready(pod) and not is_out(pod)]:
            self.cluster.annotate(pod := self.random.choice(pods), {names.DO_NOT_DISRUPT: "true"})
            self._turn_unready(pod)
            self._for_a_while(allow, hinders=True)  # Under a closed budget the old pod must stay out.
            self.pause()

    @trouble
    def kill_a_pod(self):
        if pods := self.cluster.pods():
            self.random.choice([self.cluster.remove, self.cluster.terminate])(self.random.choice(pods))

    @trouble
    def fail_a_readiness_probe(self):
        if pods := list(filter(is_ready, self.cluster.pods())):
            self._turn_unready(self.random.choice(pods))

    def _turn_unready(self, pod):
        def recover():
            if (latest := self.cluster.get("Pod", pod["metadata"]["name"], "shop")) and not has_failed(
                latest
            ):
                self.cluster.set_ready(pod, True)

        self.cluster.set_ready(pod, False)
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
        return self.cluster.all("ReplicaSet", "shop")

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
        if self.deployment["spec"].get("revisionHistoryLimit") == 0:
            in_use = {controller_of(pod)["name"] for pod in self.cluster.pods()}
            for each in older:
                if not (each["spec"]["replicas"] or each["metadata"]["name"] in in_use):
                    self.cluster.remove(each)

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
            self._remove(self.random.choice(nodes))

    @trouble
    def add_a_spot_node(self):
        name = f"{self.random.choice('abc')}s{self.cluster.version}"
        self.cluster.create(self._node(name, cpu=4, labels=_SPOT))

    @trouble
    def reclaim_spot_nodes(self):
        """With a notice or without."""

        def reclaim():
            for name in doomed:
                if node := self.cluster.get("Node", name):
                    self._remove(node)

        spot = [node for node in self.cluster.all("Node") if selects({"matchLabels": _SPOT}, node)]
        chosen = self.random.sample(spot, self.random.randint(0, len(spot)))
        doomed = [node["metadata"]["name"] for node in chosen]
        if self.random.random() < 0.5:
            reclaim()
            return
        for node in chosen:
            self.cluster.patch(node, {"spec": {"taints": [objects.taint(_NOTICE)]}})
        self._for_a_while(reclaim)

    def _remove(self, node):
        self.cluster.remove(node)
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
        events.update(chaos.purposes.values())
    print(dict(events))
