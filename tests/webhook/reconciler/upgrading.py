"""A node group that is upgraded as EKS does it, on the fake cluster.

Two spare nodes come in each zone, and all the old nodes are cordoned. These are then drained one at a time,
in random order, and each is replaced. Every workload has a budget that allows nothing.
"""

import itertools
import random

from tests.policies.scenes import Scene
from tests.sandbox import objects
from tests.webhook.reconciler.surging import surging
from tests.webhook.reconciler.test_room import add_node
from tests.webhook.reconciler.world import MINUTE

DRAIN_TIMEOUT = 15 * MINUTE
_RETRY, _NODE_START = 5, 2 * MINUTE
_START_UP = (10, 20, 30, 45, 60, 90)  # Seconds, by namespace.
_NAMESPACES = [f"team{index}" for index in range(24)]


class Upgrade:
    def __init__(self, *, nodes, pods_per_node, seed, **top):
        self._random = random.Random(seed)
        self._old = [f"{'abc'[index % 3]}{index}" for index in range(nodes)]
        self._replicas, self._serial = {}, itertools.count()
        self.world = surging(self._scene(pods_per_node), top, method="auto", evacuate=True)
        self.world.cluster.ready_after = dict(zip(_NAMESPACES, itertools.cycle(_START_UP)))

    def run(self):
        """Returns how long each drain took. Fails as soon as one runs out of time."""
        world, cluster, took = self.world, self.world.cluster, []
        for zone in "aabbcc":
            add_node(world, f"{zone}-new{next(self._serial)}")
        for name in self._old:
            cluster.cordon(name)
        for name in self._random.sample(self._old, len(self._old)):
            began = cluster.now
            while not cluster.drain(name):
                assert cluster.now < began + DRAIN_TIMEOUT, f"node {name} was not drained in time"
                self._pass(_RETRY)
            took.append(cluster.now - began)
            cluster.set_ready(cluster.get("Node", name), False)
            self._pass(_NODE_START)
            cluster.remove(cluster.get("Node", name))
            add_node(world, f"{name[0]}-new{next(self._serial)}")
        return took

    def went_down(self):
        return [key for key, count in self._replicas.items() if self.world.cluster.fewest_ready[key] < count]

    def _pass(self, seconds):
        """Every controller, ours too, acts only once in five seconds, which is slower than they are."""
        for _ in range(seconds // _RETRY):
            self.world.run(0.25)
            self.world.cluster.now += _RETRY - 0.25

    def _scene(self, pods_per_node):
        """The old nodes are three quarters full."""
        scene, room = Scene(*self._old), dict.fromkeys(self._old, pods_per_node)
        for namespace in _NAMESPACES:
            scene.add(objects.namespace(namespace, policy="default"))
        while free := [name for name, left in room.items() if left]:
            index = len(self._replicas)
            name, namespace = f"app{index}", _NAMESPACES[index % len(_NAMESPACES)]
            hosts = self._random.sample(free, min(len(free), self._random.choice((1, 1, 2, 3))))
            options = {"cpu": f"{12_000 // pods_per_node}m", "terminationGracePeriodSeconds": 30}
            scene.deployment(name, dict.fromkeys(hosts, 1), namespace, **options)
            scene.add(objects.budget(name, namespace, minAvailable=len(hosts)))
            self._replicas[namespace, name] = len(hosts)
            room.update({host: room[host] - 1 for host in hosts})
        return scene
