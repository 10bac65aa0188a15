"""Seeded clusters in which the spread, the floor, the way back and the balance all have work to do."""

import copy
import json
import math
from dataclasses import dataclass, field
from random import Random

import jsonpatch

from podspread.policies import names
from podspread.policies.model import Requirement
from podspread.policies.model.steering import Pin, Places, Steering
from podspread.policies.mutation.admit import admit, read_candidate
from podspread.policies.mutation.changes import Facts
from tests import builders as make
from tests.policies.scenes import Scene, config
from tests.policies.spot_scenes import CAPACITY, SPOT, expression, preferring, requiring
from tests.sandbox import objects
from tests.sandbox.objects import HOSTNAME, ZONE

_SPOT_TAINT = objects.taint("example.com/spot", "true")


@dataclass(frozen=True)
class Node:
    name: str
    zone: str
    spot: bool
    cpus: int
    tainted: bool = False

    @property
    def is_new(self) -> bool:
        return "-new" in self.name


@dataclass(eq=False)
class Replica:
    """It stays the same replica when it is moved. Each takes one CPU."""

    name: str
    node: str
    pin: tuple[Requirement, ...] = ()
    was_moved: bool = False


@dataclass(eq=False)
class Workload:
    name: str
    family: str  # Those of one family are siblings, and have the same rules.
    stateful: bool
    budget: int | None  # The disruptions that it allows.
    minimum: int | str
    annotated: bool
    tolerates: bool
    rule: str  # Its author's.
    replicas: list[Replica] = field(default_factory=list)

    @property
    def floor(self) -> int:
        count, share = len(self.replicas), str(self.minimum).removesuffix("%")
        return min(
            count, self.minimum if isinstance(self.minimum, int) else math.ceil(count * int(share) / 100)
        )

    def allows(self, node: Node) -> bool:
        required = {"two zones": node.zone != "c", "on spot": node.spot, "off spot": not node.spot}
        return required.get(self.rule, True) and (self.tolerates or not node.tainted)

    def likes(self, node: Node) -> bool:
        return {"prefers spot": node.spot, "prefers a": node.zone == "a"}.get(self.rule, True)


_RULES = {
    "none": {},
    "two zones": requiring(expression("In", "a", "b", key=ZONE)),
    "on spot": {"nodeSelector": SPOT},
    "off spot": requiring(expression("NotIn", "spot")),
    "prefers spot": preferring(expression("In", "spot")),
    "prefers a": preferring(expression("In", "a", key=ZONE)),
    "apart": {},
}


class Cluster:
    """With `stateful=False` it has only Deployments."""

    def __init__(self, seed: int, *, stateful=True):
        random = Random(seed)
        self.move_back, self.request_room = random.random() < 0.75, random.random() < 0.25
        self.bounds = {ZONE: random.choice([1, 1, 2]), HOSTNAME: random.choice([1, 1, 2, 3])}
        self.tolerance, self._minimum = random.choice([2, 5, 10]), random.choice([0, 1, 2, "30%", "50%"])
        # No node ever fills up, so workloads do not compete.
        self.is_roomy = seed % 3 == 2 and not self.request_room
        sizes = [64, 64, 128] if self.is_roomy else [2, 4, 8, 16]
        self._on_demand_labels = random.choice([{}, {CAPACITY: "on-demand"}])
        self.taints_spot, self.nodes = random.random() < 0.3, {}
        for zone in "abc"[: random.choice([2, 3, 3, 3])]:
            for number in range(random.randint(1, 4)):
                spot = random.random() < 0.6
                name = f"{zone}{'s' if spot else 'o'}{number}"
                self.nodes[name] = Node(name, zone, spot, random.choice(sizes), spot and self.taints_spot)
        self._config = self.config()
        self.filled: dict[str, int] = {}  # By pods that no policy chooses.
        self.workloads: list[Workload] = []
        for number in range(random.randint(2, 7)):
            self._add_family(f"w{number}", random, stateful=stateful and random.random() < 0.2)
        for name in () if self.is_roomy else self.nodes:
            if random.random() < (0.6 if self.request_room else 0.2):
                self.filled[name] = self.free(name)

    def free(self, node: str) -> int:
        used = sum(replica.node == node for each in self.workloads for replica in each.replicas)
        return self.nodes[node].cpus - used - self.filled.get(node, 0)

    def family_of(self, workload: Workload) -> list[Workload]:
        return [each for each in self.workloads if each.family == workload.family]

    def config(self, *, balance=True):
        spread = {
            name: {"topologyKey": key, "extraSkew": self.bounds[key] - 1}
            for name, key in {"zone": ZONE, "host": HOSTNAME}.items()
        }
        reconciler = {
            "zoneBalance": {"enabled": balance, "tolerance": f"{self.tolerance}%"},
            "maxRoomRequestsPerHour": 100,
            "drill": {"enabled": False},
        }
        return config(
            {"reconciler": reconciler},
            spread=spread,
            siblingLabels=["family"],
            spot={"minOnDemand": self._minimum, "moveBack": self.move_back},
            rebalance={"method": "auto", "requestRoom": self.request_room},
        )

    def scene(self) -> Scene:
        """A replica that has been moved has been through admission."""
        scene = Scene()
        for node in self.nodes.values():
            scene.node(node.name, **self.options_of(node))
        for name, cpus in self.filled.items():
            scene.pod(f"filler-{name}", name, "elsewhere", cpu=cpus)
        for workload in self.workloads:
            self._write(workload, scene)
        return scene

    def options_of(self, node: Node) -> dict:
        labels, taints = SPOT if node.spot else self._on_demand_labels, [_SPOT_TAINT] * node.tainted
        return {"zone": node.zone, "labels": labels, "cpu": node.cpus, "taints": taints}

    def _add_family(self, family: str, random: Random, *, stateful: bool) -> None:
        rule = random.choice(["none"] * 6 + list(_RULES))
        tolerates, siblings = random.random() < 0.8, random.choice([1, 1, 1, 1, 2])
        for name in [family, f"{family}x"][: 1 if rule == "apart" else siblings]:
            annotated = random.random() < 0.3
            minimum = random.choice([0, 1, 3, "25%", "100%"]) if annotated else self._minimum
            budget = random.choice([1, 1, 1, 0, None] if stateful else [None] * 8 + [1, 0])
            workload = Workload(name, family, stateful, budget, minimum, annotated, tolerates, rule)
            self.workloads.append(workload)
            allowed = [name for name, node in self.nodes.items() if workload.allows(node)]
            some = random.sample(allowed, random.randint(min(1, len(allowed)), len(allowed)))
            for number in range(random.choice([1, 1, 2, 2, 3, 4, 5, 7])):
                taken = [each.node for each in workload.replicas if rule == "apart"]
                if open_nodes := [node for node in some if self.free(node) and node not in taken]:
                    pod = f"{name}-{number}" if stateful else f"{name}-h1-{number}"
                    workload.replicas.append(Replica(pod, random.choice(open_nodes)))
            if not workload.replicas:
                self.workloads.pop()

    def _write(self, workload: Workload, scene: Scene) -> None:
        options = copy.deepcopy(_RULES[workload.rule]) | {"cpu": 1, "labels": {"family": workload.family}}
        if workload.rule == "apart":
            options["affinity"] = make.affinity(apart=[make.term(workload.name, HOSTNAME)])
        if workload.tolerates:
            options["tolerations"] = [_SPOT_TAINT]
        placed = {"anywhere": len(workload.replicas)}
        if workload.stateful:
            owner = scene.stateful_set(workload.name, placed, **options)
        else:
            owner = scene.add(
                objects.deployment(workload.name, "shop", replicas=placed["anywhere"], **options)
            )
            owner["spec"]["strategy"] = {"type": "RollingUpdate"}
            scene.revision(owner, f"hash{workload.name}", placed)  # A pin selects by the hash alone.
        if workload.annotated:
            owner["metadata"]["annotations"] = {names.MIN_ON_DEMAND: str(workload.minimum)}
        for replica, pod in zip(workload.replicas, scene.pods(workload.name), strict=True):
            del pod["spec"]["nodeName"]
            if replica.was_moved:
                jsonpatch.apply_patch(pod, self._admission(pod, replica), in_place=True)
            pod["metadata"]["name"] = pod["metadata"]["uid"] = replica.name
            pod["spec"]["nodeName"] = replica.node
        if workload.budget is not None:
            budget = scene.budget(workload.name, workload.name, workload.budget)
            budget["spec"]["maxUnavailable"] = workload.budget

    def _admission(self, pod: dict, replica: Replica) -> list:
        pin = Pin(replica.pin) if replica.pin else None
        return admit(
            read_candidate(json.dumps(pod).encode()),
            self._config,
            namespace_policy="default",
            facts=Facts(None, lambda *_: None, gates_lifted=True),
            steering=Steering(move="m", places=Places((replica.node,)), pin=pin),
        ).patch
